"""The way from one node's pods to another's."""

from collections.abc import Iterator

from provision.cni.footprints import is_cni_link, is_routed_pod_link, pod_path, unmanaged_links
from provision.cni.networks import INSTALLABLE, ON_A_BRIDGE, TUNNELS
from provision.doctor import steps
from provision.doctor.case import Case, Machine
from provision.doctor.cause import FaultStep, Layer, RepairContext, Sighting, cluster_cause, host_cause
from provision.doctor.steps import required_pod_path, written
from provision.model.change import Change, Run, WriteFile
from provision.model.host_facts import Link
from provision.tasks.cluster.pod_network import configure_network_manager


@host_cause(
    "network-manager-takes-cni-links",
    Layer.CNI,
    "Tell it to leave the pod network's links alone, then have them made again.",
    explains=("vtep-mac-mismatch", "firewall-blocks-node-ports"),
    permanent=True,
)
def network_manager_takes_cni_links(machine: Machine) -> Iterator[Sighting]:
    """NetworkManager or systemd-networkd configures a link of the pod network, and drops its address and routes."""
    routed = {route.link for route in machine.facts.routes}
    for name, manager in machine.vitals.managed_links.items():
        if (link := machine.facts.links.get(name)) and is_cni_link(machine.facts, name) and name != "tunl0":
            is_routed = is_routed_pod_link(name)
            if (name in (*TUNNELS, "cni0") and not link.addresses) or (is_routed and name not in routed):
                evidence = [f"{name} is managed, and has lost its {'route' if is_routed else 'address'}"]
                yield Sighting(f"{manager} has taken over {name}", evidence, subject=(manager, name))


@network_manager_takes_cni_links.repair(part_of_up=True)
def release_links(context: RepairContext) -> Iterator[Change]:
    machine, (manager, link) = context.machine, context.sighting.subject
    if manager == "NetworkManager":
        yield from configure_network_manager(machine.facts)
    else:
        patterns, users = unmanaged_links(machine.facts)
        names = f"Name={' '.join(patterns)}\n" + (f"Name=!{' '.join(users)}\n" if users else "")
        text = f"[Match]\n{names}\n[Link]\nUnmanaged=yes\n"
        yield WriteFile("/etc/systemd/network/00-provision-cni.network", text, backup=True)
        yield Run("networkctl", "reload")
    if not is_routed_pod_link(link):  # A new link is not managed, and gets its address from the pod network.
        yield steps.delete_link(machine, link)
    pods = steps.networked_pods(machine) if link == "cni0" else steps.agent_pods(machine)
    yield from steps.recreate(context.case, pods)


@network_manager_takes_cni_links.fault(cni=ON_A_BRIDGE)
def plant_network_manager_takes_cni_links(machine: Machine) -> Iterator[FaultStep]:
    """Let the host's network manager configure a link of the pod network."""
    link = required_pod_path(machine).name
    if machine.facts.service("NetworkManager").active:
        yield "rm -f /etc/NetworkManager/conf.d/provision.conf; nmcli general reload"
        yield f"nmcli device set {link} managed yes"
    else:
        yield written(
            "/etc/systemd/network/05-all.network", f"[Match]\nName={link}\n\n[Network]\nLinkLocalAddressing=no"
        )
        yield "rm -f /etc/systemd/network/00-provision-cni.network; networkctl reload"
    yield f"ip address flush dev {link}"


@cluster_cause("mtu-too-large", Layer.CNI, "Lower the pod network's MTU, and recreate the pods.")
def mtu_too_large(case: Case) -> Iterator[Sighting]:
    """Small packets pass between nodes and full-size ones are lost, so pings work while TLS and downloads hang."""
    passing = {
        m.name: max(s for s, ok in m.vitals.pings.items() if ok) for m in case.members if any(m.vitals.pings.values())
    }
    short = [m for m in case.members if m.name in passing and passing[m.name] < max(m.vitals.pings)]
    if not short:
        return
    fits = min(passing[machine.name] for machine in short)
    evidence = [
        f"from {m.name}, {passing[m.name]} bytes reach the next node and {max(m.vitals.pings)} do not" for m in short
    ]
    largest = max(max(machine.vitals.pings) for machine in short)
    narrow = {
        m.name: f"{m.lab_link.name} has an MTU of {m.lab_link.mtu}"
        for m in case.members
        if m.lab_link and (path := pod_path(m.facts)) and m.lab_link.mtu - _overhead(path) < largest
    }
    for name in narrow or _suspects(case, short):
        own = [narrow[name]] if name in narrow else []
        yield Sighting("full-size packets of pods are lost", [*own, *evidence], subject=fits, host=name)


@mtu_too_large.repair()
def lower_mtu(context: RepairContext) -> Iterator[Change]:
    case, mtu = context.case, context.sighting.subject
    network, agent = case.network, case.details.agent
    data, sign = network.mtu_settings(case.details.settings, mtu) or ({}, "")
    if not (network.own_config or (data and agent and not agent.has_operator)):
        return
    summary = f"lower the pods' MTU to {mtu}"
    if data:
        yield steps.patch_agent_settings(case, data, summary)
        yield steps.restart_agents(case)
    for machine in case.members:
        if network.own_config:
            yield steps.edit(machine, [network.own_config], f's/"mtu": [0-9]+/"mtu": {mtu}/', summary)
        lines = [steps.until(f"grep -qs {sign}", 180, "the new MTU")] if sign else []
        links = {"cni0", *([path.name] if (path := pod_path(machine.facts)) else [])} & set(machine.facts.links)
        lines += [f"ip link set {link} mtu {mtu}" for link in sorted(links)]
        yield Change("\n".join(lines), "set it on the pod network's links", on=machine.name)
    # kube-proxy's connection to the API server may date from before the path narrowed, and then hangs.
    stale = (pod for pod in case.pods if not pod.host_network or pod.workload == "daemonset/kube-proxy")
    yield from steps.recreate(case, stale)


@mtu_too_large.fault(cni=INSTALLABLE, nodes=2)
def plant_mtu_too_large(machine: Machine) -> Iterator[FaultStep]:
    """Lower the MTU of a node's card, under the pod network."""
    assert machine.lab_link
    yield f"ip link set {machine.lab_link.name} mtu {required_pod_path(machine).mtu - 50}"


def _overhead(path: Link) -> int:
    return TUNNELS[path.name].overhead if path.name in TUNNELS else 0


def _suspects(case: Case, failing: list[Machine]) -> list[str]:
    """Each node pings the next, so a narrow one fails together with the one before it."""
    ring = [machine for machine in case.members if machine.vitals.pings]
    names = {machine.name for machine in failing}
    both_ways = [m.name for position, m in enumerate(ring) if {m.name, ring[position - 1].name} <= names]
    return both_ways or sorted(names)


@host_cause(
    "vxlan-checksum-offload",
    Layer.CNI,
    "Turn tx-checksum-ip-generic off for the tunnel on every node, with a udev rule to keep it so.",
)
def vxlan_checksum_offload(machine: Machine) -> Iterator[Sighting]:
    """Some drivers, VMware's among them, give VXLAN packets a wrong checksum. Services and DNS fail across nodes."""
    case = machine.case
    dropped = {name: count for name, count in case.examination.new_checksum_errors.items() if name != machine.name}
    failed = case.failed("pod-to-pod", "service", "dns")
    for link in machine.vitals.kernel.offloading_links if failed and dropped else ():
        evidence = [f"{name} dropped {count} UDP packets for their checksum" for name, count in dropped.items()]
        yield Sighting(f"packets leave {link} with a wrong checksum", [*evidence, failed[0].detail], subject=link)


@vxlan_checksum_offload.repair()
def turn_offload_off(context: RepairContext) -> Iterator[Change]:
    link = context.sighting.subject
    command = ("ethtool", "-K", link, "tx-checksum-ip-generic", "off")
    rule = f'ACTION=="add", SUBSYSTEM=="net", KERNEL=="{link}", RUN+="/usr/sbin/{" ".join(command)}"\n'
    yield WriteFile("/etc/udev/rules.d/90-provision-offload.rules", rule, backup=True)
    yield Run(*command)
