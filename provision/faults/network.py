"""Faults of the pod network, firewalls and DNS."""

import json
import shlex
from collections.abc import Iterator
from ipaddress import IPv4Network

from provision.cni.paths import pod_path
from provision.diagnosis.case import Machine
from provision.faults.fault import Step, fault, written
from provision.faults.node import nat_address, new_pod, wait_for_node
from provision.model.change import Apply, Change, backup_script
from provision.model.host_facts import Link
from provision.model.paths import CNI_CONFIGS
from provision.repairs import steps
from provision.repairs.repair import OutOfReachError

_ON_A_BRIDGE = ("flannel", "bridge")
_KNOWN = (*_ON_A_BRIDGE, "calico")


def _config(machine: Machine) -> str:
    assert machine.cni_config
    return machine.cni_config.path


def _path(machine: Machine) -> Link:
    if path := pod_path(machine.facts):
        return path
    raise OutOfReachError(f"no pod has run on {machine.name} yet")


def _nat_link(machine: Machine) -> str:
    address = nat_address(machine)
    return next(link.name for link in machine.facts.links.values() if any(a.ip == address for a in link.addresses))


@fault("cni-not-installed", cni=_KNOWN)
def cni_not_installed(machine: Machine) -> Iterator[Step]:
    """Delete the pod network's config."""
    yield f"{backup_script(_config(machine))}\nrm {shlex.quote(_config(machine))}"


@fault("cni-config-invalid", cni=_KNOWN)
def cni_config_invalid(machine: Machine) -> Iterator[Step]:
    """Give the config a version that does not exist."""
    yield steps.edit(machine, [_config(machine)], 's/("cniVersion": *")[^"]*/\\19.9.9/', "")
    yield from new_pod(machine)


@fault("runtime-lost-cni-watch", cni=_KNOWN)
def runtime_lost_cni_watch(machine: Machine) -> Iterator[Step]:
    """Replace /etc/cni/net.d with a copy of itself, behind the runtime's back."""
    yield f"cd {CNI_CONFIGS}; mkdir ../kept; mv ./* ../kept"
    yield wait_for_node(machine, ".status.conditions", "cni plugin not initialized")
    yield f"cd {CNI_CONFIGS}/..; mv -T net.d net.d.$$; mv -T kept net.d"
    yield "sleep 16"  # A runtime that misses a file is told from a slow one only by time.


@fault("stale-cni-config", cni=_KNOWN)
def stale_cni_config(machine: Machine) -> Iterator[Step]:
    """Leave another pod network's config where it sorts first."""
    name, plugin = ("05-cilium", "cilium-cni") if machine.case.cni == "calico" else ("10-calico", "calico")
    config = {"cniVersion": "0.3.1", "name": "k8s-pod-network", "plugins": [{"type": plugin}]}
    yield written(f"{CNI_CONFIGS}/{name}.conflist", json.dumps(config))
    yield from new_pod(machine)


@fault("foreign-cni-config-shadows", cni=_KNOWN)
def foreign_cni_config_shadows(machine: Machine) -> Iterator[Step]:
    """Add a runtime's default bridge config, ahead of the pod network's."""
    ipam = {"type": "host-local", "subnet": "10.88.0.0/16", "routes": [{"dst": "0.0.0.0/0"}]}
    config = {"cniVersion": "0.3.1", "name": "default", "type": "bridge", "bridge": "cni9", "isGateway": True}
    yield written(f"{CNI_CONFIGS}/00-bridge.conf", json.dumps(config | {"ipam": ipam}))
    yield from new_pod(machine)


@fault("stale-cni0-bridge", cni=_ON_A_BRIDGE)
def stale_cni0_bridge(machine: Machine) -> Iterator[Step]:
    """Give cni0 another node's address."""
    other = list(machine.case.pod_ranges[0].subnets(new_prefix=24))[-1]
    yield f"ip link add cni0 up type bridge || ip address flush dev cni0; ip address add {other[1]}/24 dev cni0"
    yield from new_pod(machine)


@fault("stale-vxlan-device", cni=("flannel",))
def stale_vxlan_device(machine: Machine) -> Iterator[Step]:
    """Put Cilium's tunnel on Flannel's port."""
    yield (
        "trap 'pkill -CONT -x flanneld' EXIT; pkill -STOP -x flanneld\n"  # It would make its own again at once.
        "ip link delete flannel.1; ip link add cilium_vxlan up type vxlan external dstport 8472"
    )
    yield from steps.recreate(machine.case, steps.agent_pods(machine))


@fault("stale-calico-routes", cni=_ON_A_BRIDGE, nodes=2)
def stale_calico_routes(machine: Machine) -> Iterator[Step]:
    """Leave Calico's black-hole routes over other nodes' pods."""
    for node in machine.case.nodes:
        if node.pod_cidr and node.name != machine.node_name:
            yield f"ip route replace blackhole {node.pod_cidr.network_address}/26 proto bird"


@fault("flannel-cidr-mismatch", cni=("flannel",))
def flannel_cidr_mismatch(machine: Machine) -> Iterator[Step]:
    """Set Flannel to another range than the cluster's."""
    case = machine.case
    expression = f"s|{case.pod_ranges[0]}|198.18.0.0/16|"
    yield steps.edit_config_map(case, steps.agent_of(case).namespace, "kube-flannel-cfg", expression, "")
    yield steps.restart_agents(case)


@fault("pod-cidr-overlaps-host", on="worker")
def pod_cidr_overlaps_host(machine: Machine) -> Iterator[Step]:
    """Route the control plane's address to a pod bridge."""
    assert machine.case.lead
    yield f"ip link add cni8 up type bridge || true; ip route add {machine.case.lead.lab_address} dev cni8"


@fault("pod-cidr-overlaps-service", on="control-plane", cni=("calico",))
def pod_cidr_overlaps_service(machine: Machine) -> Iterator[Step]:
    """Give Calico a pool inside the Service range."""
    case, plane = machine.case, machine.case.control_plane
    assert plane and plane.service_cidr
    network = IPv4Network((plane.service_cidr.network_address, max(plane.service_cidr.prefixlen, 22)))
    spec = {"cidr": str(network), "blockSize": 26, "nodeSelector": "all()", **case.details.calico_pools[0].modes}
    pool = {"apiVersion": "crd.projectcalico.org/v1", "kind": "IPPool", "metadata": {"name": "added"}, "spec": spec}
    yield Apply([pool], "", on=machine.name, compare=False)


def _roll_out(machine: Machine, container: dict[str, object]) -> Iterator[Step]:
    yield steps.patch_agent(machine.case, container, "")
    yield steps.restart_agents(machine.case)


@fault("flannel-wrong-interface", cni=("flannel",), nodes=2)
def flannel_wrong_interface(machine: Machine) -> Iterator[Step]:
    """Let Flannel take the NAT card, as it does by default."""
    others = [word for word in steps.agent_of(machine.case).arguments if not word.startswith("--iface")]
    yield from _roll_out(machine, {"args": [*others, f"--iface={_nat_link(machine)}"]})
    yield wait_for_node(machine, ".metadata.annotations", f'public-ip":"{nat_address(machine)}"')


@fault("calico-wrong-autodetect", cni=("calico",), nodes=2)
def calico_wrong_autodetect(machine: Machine) -> Iterator[Step]:
    """Let Calico take the NAT card."""
    yield from _roll_out(
        machine, {"env": [{"name": "IP_AUTODETECTION_METHOD", "value": f"interface={_nat_link(machine)}"}]}
    )
    query = f"k get nodes -o yaml | grep -q 'IPv4Address: {nat_address(machine)}/'"
    yield steps.on_the_api(machine.case, steps.until(query, 120, "Calico to announce it"), "")


@fault("calico-probe-timeout", cni=("calico",))
def calico_probe_timeout(machine: Machine) -> Iterator[Step]:
    """Give calico-node's probes one second, and make one take two, as a slow machine does."""
    slow = {"timeoutSeconds": 1, "exec": {"command": ["sh", "-c", "sleep 2; /bin/calico-node -felix-ready"]}}
    yield from _roll_out(machine, {"readinessProbe": slow, "livenessProbe": {"timeoutSeconds": 1}})
    query = f"k get events -A -o wide | grep calico-node | grep 'kubelet, {machine.node_name}' | grep -q 'timed out'"
    yield steps.on_the_api(machine.case, steps.until(query, 120, "a probe to time out"), "")


@fault("calico-cni-token-expired", cni=("calico",))
def calico_cni_token_expired(machine: Machine) -> Iterator[Step]:
    """Spoil the token of Calico's plugin."""
    yield steps.edit(machine, [f"{CNI_CONFIGS}/calico-kubeconfig"], "s/token: .*/token: expired/", "")


@fault("firewall-blocks-node-ports", on="worker")
def firewall_blocks_node_ports(machine: Machine) -> Iterator[Step]:
    """Drop the pod network's tunnel, or else the kubelet's port."""
    tunnel = pod_path(machine.facts)
    what = f"udp --dport {tunnel.vxlan_port}" if tunnel and tunnel.vxlan_port else "tcp --dport 10250"
    yield f"iptables -w -t raw -I PREROUTING -p {what} -j DROP"


@fault("firewall-blocks-forwarding", cni=_KNOWN)
def firewall_blocks_forwarding(machine: Machine) -> Iterator[Step]:
    """Reject what pods send through the node."""
    _path(machine)
    table = "mangle" if machine.case.cni == "calico" else "filter"  # Calico keeps its own rule first in filter.
    yield f"iptables -w -t {table} -I FORWARD -s {machine.case.pod_ranges[0]} -j DROP"


@fault("kubelet-cannot-reach-api", on="worker")
def kubelet_cannot_reach_api(machine: Machine) -> Iterator[Step]:
    """Reject a worker's connections to the API server."""
    plane = machine.case.control_plane
    assert plane
    yield f"iptables -w -I OUTPUT -p tcp -d {plane.address} --dport {plane.port} -j REJECT"


@fault("iptables-backend-split")
def iptables_backend_split(machine: Machine) -> Iterator[Step]:
    """Leave an earlier kube-proxy's rules in the other iptables back end, where they reject DNS."""
    yield (
        "other=iptables-legacy; iptables --version | grep -q nf_tables || other=iptables-nft\n"
        "$other -N KUBE-SERVICES; $other -A KUBE-SERVICES -p udp --dport 53 -j DROP; $other -I FORWARD -j KUBE-SERVICES"
    )


@fault("mtu-too-large", cni=_KNOWN, nodes=2)
def mtu_too_large(machine: Machine) -> Iterator[Step]:
    """Lower the MTU of a node's card, under the pod network."""
    assert machine.lab_link
    yield f"ip link set {machine.lab_link.name} mtu {_path(machine).mtu - 50}"


@fault("network-manager-takes-cni-links", cni=("flannel", "bridge"))
def network_manager_takes_cni_links(machine: Machine) -> Iterator[Step]:
    """Let the host's network manager configure a link of the pod network."""
    link = _path(machine).name
    if machine.facts.service("NetworkManager").active:
        yield "rm -f /etc/NetworkManager/conf.d/provision.conf; nmcli general reload"
        yield f"nmcli device set {link} managed yes"
    else:
        yield written(
            "/etc/systemd/network/05-all.network", f"[Match]\nName={link}\n\n[Network]\nLinkLocalAddressing=no"
        )
        yield "rm -f /etc/systemd/network/00-provision-cni.network; networkctl reload"
    yield f"ip address flush dev {link}"


@fault("vtep-mac-mismatch", cni=("flannel",), nodes=2)
def vtep_mac_mismatch(machine: Machine) -> Iterator[Step]:
    """Change the MAC address of Flannel's tunnel."""
    yield "ip link set flannel.1 address 02:00:00:00:$(od -An -tx1 -N1 /dev/urandom | tr -d ' '):99"


@fault("coredns-loop")
def coredns_loop(machine: Machine) -> Iterator[Step]:
    """Hand CoreDNS a loopback resolver, on every node."""
    for member in machine.case.members:
        yield Change("echo nameserver 127.0.0.1 > /etc/resolv.local", "", on=member.name)
        yield steps.set_kubelet_setting(member, "resolvConf", "/etc/resolv.local")
        yield steps.restart(member, "kubelet")
    for member in machine.case.members:
        yield from new_pod(member)
