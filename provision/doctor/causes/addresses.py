"""The address that each part announces for its node."""

import re
from collections.abc import Iterator
from ipaddress import IPv4Address, ip_interface

from provision.cni.networks import NETWORKS, bridge
from provision.doctor import steps
from provision.doctor.case import Case, Machine
from provision.doctor.cause import FaultStep, Layer, RepairContext, Sighting, cluster_cause, host_cause
from provision.doctor.steps import nat_address, wait_for_node, with_kubeadm_config
from provision.facts.etcd import ETCD
from provision.model.change import Change
from provision.model.paths import KUBELET_CONF, STATIC_PODS

_MOVE = "Put the lab address in kubeadm's files and ConfigMaps, and reissue the certificates that carry it."
_FOLLOW = ("node-ip-is-nat", "kubelet-cannot-reach-api", "ha-load-balancer-broken", "etcd-data-corrupt")
_REISSUE = """\
cd /etc/kubernetes/pki
rm apiserver.crt apiserver.key; kubeadm init phase certs apiserver --config $config
for name in server peer; do
    [ ! -e etcd/ca.key ] || { rm etcd/$name.crt etcd/$name.key; kubeadm init phase certs etcd-$name --config $config; }
done"""
_CONFIG_MAPS = (("kube-system", "kube-proxy"), ("kube-system", "kubeadm-config"), ("kube-public", "cluster-info"))
_FORMER_ADDRESS = IPv4Address("198.51.100.10")  # Reserved for examples, so no machine gets the cluster's traffic.


def _held(machine: Machine) -> str:
    return f"the machine has {', '.join(map(str, sorted(machine.addresses))) or 'no address'}"


def _why_not_move(machine: Machine) -> str:
    etcd = machine.vitals.static_pods.get("etcd")
    has_peers = len(machine.vitals.etcd_members) > 1 or (etcd and "," in etcd.flags.get("initial-cluster", ""))
    if has_peers or sum(other.is_control_plane for other in machine.case.members) > 1:
        return "With several control planes, give it the old address back, or remove it and join it again."
    cards = (link for link in machine.facts.links.values() if link.name.startswith(("eth", "en")))
    if bare := next((link.name for link in cards if not link.addresses), None):
        return f"{bare} has no address. Bring it up with the old one (in Vagrant: vagrant reload)."
    return ""


@host_cause("control-plane-ip-changed", Layer.HOST, _MOVE, explains=_FOLLOW, permanent=True)
def control_plane_ip_changed(machine: Machine) -> Iterator[Sighting]:
    """etcd and the API server are set to an address that the machine has lost, as after a new DHCP lease."""
    plane = machine.facts.kubernetes.control_plane
    if plane and plane.address and plane.address not in machine.addresses and "links" not in machine.facts.unknown:
        evidence = [_held(machine), *machine.said("cannot assign requested address")]
        place = f"`--advertise-address` in {STATIC_PODS}/kube-apiserver.yaml"
        summary = f"the control plane is set to {plane.address} ({place}), which it does not have"
        yield Sighting(summary, evidence, advice=_why_not_move(machine))


@control_plane_ip_changed.fault(on="control-plane")
def plant_control_plane_ip_changed(machine: Machine) -> Iterator[FaultStep]:
    """Leave the cluster set to an address that the control plane does not have. SSH keeps working."""
    assert machine.lab_address
    yield from move_config_maps(machine, machine.lab_address, _FORMER_ADDRESS)
    yield from move_files(machine, machine.lab_address, _FORMER_ADDRESS)


@host_cause("apiserver-advertises-nat", Layer.HOST, _MOVE, explains=_FOLLOW, permanent=True)
def apiserver_advertises_nat(machine: Machine) -> Iterator[Sighting]:
    """kubeadm init took the default route's address, which under NAT every machine has. Workers call themselves."""
    plane = machine.facts.kubernetes.control_plane
    if plane and plane.address in machine.case.shared_addresses:
        summary = f"the API server advertises {plane.address}, which other machines have too"
        yield Sighting(summary, [f"its own address is {machine.lab_address}"], advice=_why_not_move(machine))


@control_plane_ip_changed.repair()
@apiserver_advertises_nat.repair()
def move_control_plane(context: RepairContext) -> Iterator[Change]:
    machine, case, plane = context.machine, context.case, context.machine.facts.kubernetes.control_plane
    new = machine.lab_address
    if not (plane and plane.address and new):
        return
    yield from move_files(machine, plane.address, new)
    yield steps.on_the_api(case, steps.WAIT_FOR_THE_API, "wait for the API server")
    yield from move_config_maps(machine, plane.address, new)
    if plane.has_local_etcd:
        member = """$(etcd list {} | sed 's/.*"members":\\[{"ID":"\\([0-9]*\\)".*/\\1/')"""
        update = f'{{\\"ID\\": \\"{member}\\", \\"peerURLs\\": [\\"https://{new}:2380\\"]}}'
        is_alone = '[ "$(etcd list {} | grep -o peerURLs | wc -l)" = 1 ]'
        yield Change(f'{ETCD}\n{is_alone}\netcd update "{update}"', "tell etcd its new address")
    # These read the API server's address, or their node's, only when they start.
    query = f"k get node {machine.node_name} -o jsonpath={{.status.addresses}} | grep -qF '\"{new}\"'"
    agents = (network.agent.selector for network in NETWORKS.values() if network.agent.selector)
    deletions = (f"k delete pod -A --wait=false -l '{one}'" for one in ("k8s-app in (kube-proxy, kube-dns)", *agents))
    script = "\n".join([steps.until(query, 300, "the node to announce its new address"), *deletions])
    yield steps.on_the_api(case, script, "restart kube-proxy, CoreDNS and the pod network")


@apiserver_advertises_nat.fault(on="control-plane", nodes=2)
def plant_apiserver_advertises_nat(machine: Machine) -> Iterator[FaultStep]:
    """Move the control plane to the NAT address, where kubeadm puts it by default."""
    assert machine.lab_address
    yield from move_config_maps(machine, machine.lab_address, nat_address(machine))
    yield from move_files(machine, machine.lab_address, nat_address(machine))


@cluster_cause("node-ip-is-nat", Layer.KUBELET, "Set the kubelet's --node-ip to the lab address.", permanent=True)
def node_ip_is_nat(case: Case) -> Iterator[Sighting]:
    """The kubelet announces the NAT address, or one that it has lost. Pods run, but `logs` and `exec` go astray."""
    for machine in case.members:
        address = machine.facts.kubernetes.node_ip or (machine.node.address if machine.node else None)
        if address in case.shared_addresses:
            summary = f"its kubelet announces {address}, which other machines have too"
            yield Sighting(summary, [f"its own address is {machine.lab_address}"], host=machine.name)
        elif address and address == machine.facts.kubernetes.node_ip and address not in machine.addresses:
            summary = f"its kubelet announces {address} ({machine.kubelet_setting('node-ip')}), which it does not have"
            yield Sighting(summary, [_held(machine)], host=machine.name)
    for node in case.nodes:  # For a node that cannot be logged in to, use the address that the API reports.
        owners = [m for m in case.members if node.address in m.addresses]
        if owners and case.host_of(node.name) not in case.machines:
            summary = f"its kubelet announces {node.address}, which other machines have too"
            yield Sighting(summary, [f"{owners[0].name} has it"], host=node.name)


@node_ip_is_nat.repair()
def set_node_ip(context: RepairContext) -> Iterator[Change]:
    machine = context.machine
    if address := machine.lab_address:
        yield steps.set_kubelet_flag(machine, "node-ip", address)
        yield steps.restart(machine, "kubelet")
        if machine.node and machine.node.address != address:
            query = f"k get node {machine.node_name} -o jsonpath={{.status.addresses}} | grep -qF '\"{address}\"'"
            yield steps.on_the_api(context.case, steps.until(query, 120, "the new address"), "wait for the new address")
            yield from steps.recreate(context.case, steps.agent_pods(machine))


@node_ip_is_nat.fault(nodes=2)
def plant_node_ip_is_nat(machine: Machine) -> Iterator[FaultStep]:
    """Make the kubelet announce the NAT address."""
    address = nat_address(machine)
    yield steps.set_kubelet_flag(machine, "node-ip", address)
    yield steps.restart(machine, "kubelet")
    yield wait_for_node(machine, ".status.addresses", f'"{address}"')


def misannounced(case: Case, annotation: str) -> Iterator[Sighting]:
    said = {n.name: ip_interface(text).ip for n in case.nodes if (text := n.announced.get(annotation))}
    for name, address in said.items() if len(case.nodes) > 1 else ():
        machine = case.machines.get(case.host_of(name))
        repeated = address in case.shared_addresses or list(said.values()).count(address) > 1
        if repeated or (machine and _is_private_to(machine, address)):
            own = [f"its lab address is {machine.lab_address}"] if machine else []
            summary = f"{case.cni.title()} tells other nodes an address at which they cannot reach it"
            yield Sighting(summary, [f"it announces {address}", *own], host=case.host_of(name))


def _is_private_to(machine: Machine, address: object) -> bool:
    """A second network that all the nodes are on would work as well as the first."""
    others = [other for other in machine.case.members if other is not machine]
    networks = [a.network for other in others for link in other.facts.links.values() for a in link.addresses]
    on_a_common_network = isinstance(address, IPv4Address) and any(address in network for network in networks)
    usable = address in machine.addresses and (on_a_common_network or not others)
    return address != machine.lab_address and not usable


def _replacing(old: IPv4Address, new: IPv4Address) -> str:
    return rf"s/\b{re.escape(str(old))}\b/{new}/g"


def move_files(plane: Machine, old: IPv4Address, new: IPv4Address) -> Iterator[Change]:
    """Under NAT the old address is each worker's own too, so there only what means the control plane is changed."""
    summary, facts = f"replace {old} with {new}", plane.facts
    yield with_kubeadm_config(plane, _REISSUE, f"reissue the certificates for {new}", new)
    own = [path for path in (*facts.files, *facts.digests) if re.match(r"/etc/kubernetes/.*\.(yaml|conf)$", path)]
    kubeconfigs = [path for path in plane.vitals.kubeconfigs if path.endswith("/.kube/config")]
    paths = dict.fromkeys([*own, *kubeconfigs, *plane.vitals.files, "/etc/hosts"])
    yield steps.edit(plane, paths, _replacing(old, new), f"{summary} in kubeadm's files")
    yield steps.restart_static_pods(plane)
    for machine in (machine for machine in plane.case.members if machine is not plane):
        hosts = [] if old in machine.addresses else ["/etc/hosts"]
        yield steps.edit(machine, [KUBELET_CONF, bridge.PROGRAM, *hosts], _replacing(old, new), summary)
        routing = [bridge.SERVICE] if machine.facts.service(bridge.SERVICE).active else []
        yield steps.restart(machine, "kubelet", *routing)


def move_config_maps(plane: Machine, old: IPv4Address, new: IPv4Address) -> Iterator[Change]:
    for namespace, name in _CONFIG_MAPS:
        summary = f"replace {old} with {new} in the ConfigMap {name}"
        yield steps.edit_config_map(plane.case, namespace, name, _replacing(old, new), summary)
