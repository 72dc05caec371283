"""The address that each part announces for its node."""

from collections.abc import Iterator
from ipaddress import IPv4Address, ip_interface

from provision.diagnosis.case import Case, Machine
from provision.diagnosis.rule import Cause, Layer, cluster_rule, host_rule

_MOVE = "Put the lab address in kubeadm's files and ConfigMaps, and reissue the certificates that carry it."
_FOLLOW = ("node-ip-is-nat", "kubelet-cannot-reach-api", "ha-load-balancer-broken", "etcd-data-corrupt")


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


@host_rule("control-plane-ip-changed", Layer.HOST, _MOVE, explains=_FOLLOW, lasting=True)
def control_plane_ip_changed(machine: Machine) -> Iterator[Cause]:
    """etcd and the API server are set to an address that the machine has lost, as after a new DHCP lease."""
    plane = machine.facts.kubernetes.control_plane
    if plane and plane.address and plane.address not in machine.addresses and "links" not in machine.facts.unknown:
        evidence = [_held(machine), *machine.said("cannot assign requested address")]
        summary = f"the control plane is set to {plane.address}, which it no longer has"
        yield Cause(summary, evidence, advice=_why_not_move(machine))


@host_rule("apiserver-advertises-nat", Layer.HOST, _MOVE, explains=_FOLLOW, lasting=True)
def apiserver_advertises_nat(machine: Machine) -> Iterator[Cause]:
    """kubeadm init took the default route's address, which under NAT every machine has. Workers call themselves."""
    plane = machine.facts.kubernetes.control_plane
    if plane and plane.address in machine.case.shared_addresses:
        summary = f"the API server advertises {plane.address}, which other machines have too"
        yield Cause(summary, [f"its own address is {machine.lab_address}"], advice=_why_not_move(machine))


@cluster_rule("node-ip-is-nat", Layer.KUBELET, "Set the kubelet's --node-ip to the lab address.", lasting=True)
def node_ip_is_nat(case: Case) -> Iterator[Cause]:
    """The kubelet announces the NAT address, or one that it has lost. Pods run, but `logs` and `exec` go astray."""
    for machine in case.members:
        address = machine.facts.kubernetes.node_ip or (machine.node.address if machine.node else None)
        if address in case.shared_addresses:
            summary = f"its kubelet announces {address}, which other machines have too"
            yield Cause(summary, [f"its own address is {machine.lab_address}"], host=machine.name)
        elif address and address == machine.facts.kubernetes.node_ip and address not in machine.addresses:
            summary = f"its kubelet announces {address}, which it no longer has"
            yield Cause(summary, [_held(machine)], host=machine.name)
    for node in case.nodes:  # Of a node that is none of the hosts, only the API can tell.
        owners = [m for m in case.members if node.address in m.addresses]
        if owners and case.host_of(node.name) not in case.machines:
            summary = f"its kubelet announces {node.address}, which other machines have too"
            yield Cause(summary, [f"{owners[0].name} has it"], host=node.name)


def _misannounced(case: Case, annotation: str) -> Iterator[Cause]:
    said = {n.name: ip_interface(text).ip for n in case.nodes if (text := n.announced.get(annotation))}
    for name, address in said.items() if len(case.nodes) > 1 else ():
        machine = case.machines.get(case.host_of(name))
        repeated = address in case.shared_addresses or list(said.values()).count(address) > 1
        if repeated or (machine and _is_private_to(machine, address)):
            own = [f"its lab address is {machine.lab_address}"] if machine else []
            summary = f"{case.cni.title()} tells other nodes an address at which they cannot reach it"
            yield Cause(summary, [f"it announces {address}", *own], host=case.host_of(name))


def _is_private_to(machine: Machine, address: object) -> bool:
    """A second network that all the nodes are on would work as well as the first."""
    others = [other for other in machine.case.members if other is not machine]
    networks = [a.network for other in others for link in other.facts.links.values() for a in link.addresses]
    on_a_common_network = isinstance(address, IPv4Address) and any(address in network for network in networks)
    usable = address in machine.addresses and (on_a_common_network or not others)
    return address != machine.lab_address and not usable


@cluster_rule(
    "flannel-wrong-interface",
    Layer.CNI,
    "Give Flannel --iface with the node's own address.",
    explains=("vtep-mac-mismatch",),
)
def flannel_wrong_interface(case: Case) -> Iterator[Cause]:
    """Flannel takes the card with the default route, which in Vagrant is the NAT one. Every pod is Running, and no
    traffic passes between nodes."""
    if case.cni == "flannel":
        yield from _misannounced(case, "public-ip")


@cluster_rule("calico-wrong-autodetect", Layer.CNI, "Set IP_AUTODETECTION_METHOD to kubernetes-internal-ip.")
def calico_wrong_autodetect(case: Case) -> Iterator[Cause]:
    """Calico picks a card by itself, and took one that other nodes cannot reach, or whose address they have too."""
    if case.cni != "calico" or not case.details.agent:
        return
    method = case.details.agent.environment.get("IP_AUTODETECTION_METHOD", "first-found")
    causes = {cause.host: cause for cause in _misannounced(case, "IPv4Address")}
    for machine in case.members:
        down = machine.pods_where(lambda pod: pod.workload == "daemonset/calico-node" and not pod.ready)
        refused = machine.said("already using the IPv4 address", "auto-detect an IPv4", by=(p.name for p in down))
        if refused and method != "kubernetes-internal-ip":
            summary = "Calico finds no address of this node's own"
            causes.setdefault(machine.name, Cause(summary, [f"it detects by {method}", *refused], host=machine.name))
    yield from causes.values()
