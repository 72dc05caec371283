"""Repairs of the pod network on one node, and of its agent."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from provision.cni import bridge
from provision.cni.configs import SET_ASIDE, CniConfig, cni_configs
from provision.cni.footprints import is_cni_link
from provision.cni.iptables import stale_rules
from provision.cni.paths import pod_path
from provision.decide.pod_network import cni_manifest
from provision.diagnosis.case import Machine
from provision.diagnosis.rules.cni_configs import pods_on
from provision.model.change import Change, Later, Run, WriteFile, backup_script
from provision.model.snapshot import Snapshot
from provision.repairs import steps
from provision.repairs.repair import Site, repair
from provision.repairs.spec import spec_of
from provision.tasks.bridge import bridge_network
from provision.tasks.pod_network import configure_network_manager

_CONFIG_MAPS = {"flannel": "kube-flannel-cfg", "calico": "calico-config"}
_CONFIG_VERSION = "0.3.1"  # Every plugin and runtime since 2017 knows it.
_DETECTION = {"kubernetes": "NodeInternalIP", "firstFound": None, "interface": None}
_OPERATOR_METHOD = json.dumps({"spec": {"calicoNetwork": {"nodeAddressAutodetectionV4": _DETECTION}}})
_UNMANAGED = "[Match]\nName=cni0 flannel* cali* vxlan.calico tunl0 cilium_* lxc*\n\n[Link]\nUnmanaged=yes\n"


def _set_aside(config: CniConfig) -> Change:
    script = f"mkdir -p {SET_ASIDE}\nmv --backup=numbered {shlex.quote(config.path)} {SET_ASIDE}/"
    return Change(script, f"move {config.path} to {SET_ASIDE}")


def _delete_link(machine: Machine, name: str) -> Change:
    link = shlex.quote(name)
    return Change(f"[ ! -e /sys/class/net/{link} ] || ip link delete {link}", f"delete {name}", on=machine.name)


def _write_config(machine: Machine) -> Iterator[Change]:
    """Flannel and Calico write theirs whenever their pod starts."""
    if machine.case.cni != "bridge":
        yield from steps.recreate(machine.case, steps.agent_pods(machine))
    elif machine.node and machine.node.pod_cidr and machine.lab_link:
        mtu = min(other.lab_link.mtu for other in machine.case.members if other.lab_link)
        yield WriteFile(bridge.CONFIG, bridge.config(machine.node.pod_cidr, mtu), backup=True)


def _write_config_if_missing(site: Site) -> Iterator[Change]:
    """After the cause's own config has been set aside."""
    if not any(c.owner == site.case.cni and c != site.cause.subject for c in cni_configs(site.machine.facts)):
        yield from _write_config(site.machine)


@repair("cni-not-installed", part_of_up=True)
def install_pod_network(site: Site) -> Iterator[Change]:
    case, wanted = site.case, site.inventory.cluster.cni
    if case.cni != "none":
        yield from _write_config(site.machine)
        return
    traces = (config.owner for machine in case.members for config in cni_configs(machine.facts))
    name = wanted.name or "custom" if wanted else next(filter(None, traces), "calico")
    cluster = replace(spec_of(case, site.inventory), cni=name, encapsulation="vxlan" if name == "calico" else None)
    if name == "bridge":
        machine = site.machine
        yield from bridge_network(machine.facts, cluster.node(machine.name), cluster, case.examination.snapshot)
    elif site.machine is case.lead and name in ("calico", "flannel", "custom"):

        def objects(_: Snapshot) -> str:
            manifest = cni_manifest(cluster, wanted)
            return json.dumps({"apiVersion": "v1", "kind": "List", "items": manifest.objects if manifest else []})

        script = "k apply --server-side --force-conflicts --field-manager=provision -f -"
        yield steps.on_the_api(case, script, f"install the pod network ({name})", Later("its manifest", objects))


@repair("cni-config-invalid", part_of_up=True)
def correct_config(site: Site) -> Iterator[Change]:
    case, config = site.case, site.cause.subject
    if config.owner != case.cni:
        yield _set_aside(config)
        return
    key = "cni-conf.json" if case.cni == "flannel" else "cni_network_config"
    template = case.details.settings.get(key, "")
    if template and not re.search(r'"cniVersion": *"(0\.[34]\.\d|1\.0\.0)"', template):
        without = re.sub(r'\s*"cniVersion": *"[^"]*",?', "", template)
        text = without.replace("{", f'{{\n  "cniVersion": "{_CONFIG_VERSION}",', 1)
        namespace, name = steps.agent_of(case).namespace, _CONFIG_MAPS[case.cni]
        yield steps.patch(case, namespace, f"configmap/{name}", {"data": {key: text}}, f"set cniVersion in {name}")
    yield Change(backup_script(config.path), f"keep a copy of {config.path}")
    yield from _write_config(site.machine)


@repair("stale-cni-config", part_of_up=True)
def set_stale_config_aside(site: Site) -> Iterator[Change]:
    yield _set_aside(site.cause.subject)
    yield from _write_config_if_missing(site)
    yield from steps.recreate(site.case, steps.stuck_pods(site.machine))


@repair("foreign-cni-config-shadows", part_of_up=True)
def set_foreign_config_aside(site: Site) -> Iterator[Change]:
    machine, config = site.machine, site.cause.subject
    if config == machine.cni_config:
        yield _set_aside(config)
    for link in machine.facts.links.values():
        if link.kind == "bridge" and any(address.network in config.subnets for address in link.addresses):
            yield _delete_link(machine, link.name)
    yield from _write_config_if_missing(site)
    yield from steps.recreate(site.case, [*pods_on(machine, config), *steps.stuck_pods(machine)])


@repair("stale-cni0-bridge", part_of_up=True)
def delete_bridge(site: Site) -> Iterator[Change]:
    machine = site.machine
    subnet = machine.facts.files.get("/run/flannel/subnet.env", "")
    if site.case.cni == "bridge" or (
        machine.node and machine.node.pod_cidr and str(machine.node.pod_cidr[1]) not in subnet
    ):
        yield from _write_config(machine)
    yield _delete_link(machine, "cni0")
    yield from steps.recreate(site.case, steps.networked_pods(machine))


@repair("stale-vxlan-device", part_of_up=True)
def delete_old_tunnel(site: Site) -> Iterator[Change]:
    if is_cni_link(site.cause.subject):  # Any other tunnel is the user's.
        yield _delete_link(site.machine, site.cause.subject)
        yield from steps.recreate(site.case, steps.agent_pods(site.machine))


@repair("stale-calico-routes", part_of_up=True)
def remove_calico(site: Site) -> Iterator[Change]:
    machine = site.machine
    for route in site.cause.subject:
        selector = ("table", route.table, "exact", route.network, *(("via", route.via) if route.via else ()))
        yield Run("ip", "route", "flush", *selector, summary=f"delete the route {route.network}")
    if "vxlan.calico" in machine.facts.links:
        yield _delete_link(machine, "vxlan.calico")
    if "tunl0" in machine.facts.links:
        yield Run("ip", "address", "flush", "dev", "tunl0")
    for tool, saved in machine.facts.network_state.iptables.items():
        for stale in stale_rules(saved, ()):
            own = replace(
                stale,
                chains=tuple(chain for chain in stale.chains if chain.startswith("cali-")),
                rules=tuple(rule for rule in stale.rules if "cali" in rule),
            )
            if own.chains:
                yield Run(f"{tool}-restore", "--noflush", stdin=f"{own.removal}\n", summary="remove Calico's chains")


@repair("calico-cni-token-expired", part_of_up=True)
def restart_agent(site: Site) -> Iterator[Change]:
    yield from steps.recreate(site.case, steps.agent_pods(site.machine))


@repair("vtep-mac-mismatch", part_of_up=True)
def announce_mac_again(site: Site) -> Iterator[Change]:
    text = "[Match]\nOriginalName=flannel*\n\n[Link]\nMACAddressPolicy=none\n"
    yield WriteFile("/etc/systemd/network/10-provision-flannel.link", text, backup=True)
    yield from steps.recreate(site.case, steps.agent_pods(site.machine))


@repair("network-manager-takes-cni-links", part_of_up=True)
def release_links(site: Site) -> Iterator[Change]:
    machine, (manager, link) = site.machine, site.cause.subject
    if manager == "NetworkManager":
        yield from configure_network_manager(machine.facts)
    else:
        yield WriteFile("/etc/systemd/network/00-provision-cni.network", _UNMANAGED, backup=True)
        yield Run("networkctl", "reload")
    if not link.startswith("cali"):  # A new link is not managed, and gets its address from the pod network.
        yield _delete_link(machine, link)
    yield from steps.recreate(site.case, steps.networked_pods(machine) if link == "cni0" else steps.agent_pods(machine))


@repair("vxlan-checksum-offload")
def turn_offload_off(site: Site) -> Iterator[Change]:
    command = ("ethtool", "-K", site.cause.subject, "tx-checksum-ip-generic", "off")
    rule = f'ACTION=="add", SUBSYSTEM=="net", KERNEL=="{site.cause.subject}", RUN+="/usr/sbin/{" ".join(command)}"\n'
    yield WriteFile("/etc/udev/rules.d/90-provision-offload.rules", rule, backup=True)
    yield Run(*command)


@repair("flannel-wrong-interface")
def set_flannel_interface(site: Site) -> Iterator[Change]:
    others = [word for word in steps.agent_of(site.case).arguments if not word.startswith("--iface")]
    node_ip = {"name": "NODE_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}}
    container: dict[str, object] = {"args": [*others, "--iface=$(NODE_IP)"], "env": [node_ip]}
    yield steps.patch_agent(site.case, container, "give Flannel each node's own address")
    yield steps.restart_agents(site.case)


@repair("calico-wrong-autodetect")
def set_calico_detection(site: Site) -> Iterator[Change]:
    summary = "give Calico each node's own address"
    if steps.agent_of(site.case).has_operator:
        yield steps.kubectl(
            site.case, "patch", "installation/default", "--type=merge", "-p", _OPERATOR_METHOD, summary=summary
        )
        return
    yield steps.patch_agent(
        site.case, {"env": [{"name": "IP_AUTODETECTION_METHOD", "value": "kubernetes-internal-ip"}]}, summary
    )
    yield steps.restart_agents(site.case)


@repair("calico-probe-timeout")
def lengthen_probes(site: Site) -> Iterator[Change]:
    probes = {probe: {"timeoutSeconds": 10} for probe in steps.agent_of(site.case).probe_timeouts}
    yield steps.patch_agent(site.case, {**probes}, "give the probes of calico-node ten seconds")
    yield steps.restart_agents(site.case)


@repair("iptables-backend-split")
def use_one_back_end(site: Site) -> Iterator[Change]:
    case, stray = site.case, site.cause.subject
    agent = case.details.agent
    if agent and agent.environment.get("FELIX_IPTABLESBACKEND", "auto").lower() == stray.removeprefix("iptables-"):
        value = "NFT" if stray == "iptables-legacy" else "Legacy"
        yield steps.patch_agent(
            case, {"env": [{"name": "FELIX_IPTABLESBACKEND", "value": value}]}, f"set Calico to {value}"
        )
        yield steps.restart_agents(case)
    for stale in stale_rules(site.machine.facts.network_state.iptables[stray], ()):
        summary = f"remove the cluster's chains from the {stale.table} table of {stray}"
        yield Run(f"{stray}-restore", "--wait", "--noflush", stdin=f"{stale.removal}\n", summary=summary)


@repair("mtu-too-large")
def lower_mtu(site: Site) -> Iterator[Change]:
    case, mtu = site.case, site.cause.subject
    if case.cni == "flannel":
        old = re.sub(r',\s*"MTU": *\d+|"MTU": *\d+,', "", case.details.settings["net-conf.json"])
        text = re.sub(r'("Backend": *\{)', rf'\1"MTU": {mtu + 50}, ', old)  # It takes its own 50 bytes off that.
        data = {"net-conf.json": text}
    elif case.cni == "calico" and not steps.agent_of(case).has_operator:
        data = {"veth_mtu": str(mtu)}
    elif case.cni != "bridge":
        return
    summary = f"lower the pods' MTU to {mtu}"
    if case.cni != "bridge":
        yield steps.patch(
            case, steps.agent_of(case).namespace, f"configmap/{_CONFIG_MAPS[case.cni]}", {"data": data}, summary
        )
        yield steps.restart_agents(case)
    written = {
        "flannel": f"FLANNEL_MTU={mtu}$ /run/flannel/subnet.env",
        "calico": f"mtu.:.{mtu} /etc/cni/net.d/10-calico.conflist",
    }
    for machine in case.members:
        if case.cni == "bridge":
            yield steps.edit(machine, [bridge.CONFIG], f's/"mtu": [0-9]+/"mtu": {mtu}/', summary)
        lines = [steps.until(f"grep -qs {written[case.cni]}", 180, "the new MTU")] if case.cni in written else []
        links = {"cni0", *([path.name] if (path := pod_path(machine.facts)) else [])} & set(machine.facts.links)
        lines += [f"ip link set {link} mtu {mtu}" for link in sorted(links)]
        yield Change("\n".join(lines), "set it on the pod network's links", on=machine.name)
    yield from steps.recreate(case, (pod for pod in case.pods if not pod.host_network))
