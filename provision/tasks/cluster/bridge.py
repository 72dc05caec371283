"""Set up the bridge network on a node."""

from collections.abc import Iterator
from ipaddress import IPv4Address, IPv4Network

from provision.cni import bridge
from provision.engine.task import task
from provision.model.change import Change, Later, NotYetError, ensure_file, now_or_later
from provision.model.host_facts import HostFacts
from provision.model.scripts import subshell, write
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, NodeSpec

_START_BY_HAND = f"systemctl enable {bridge.SERVICE}\nsystemctl restart {bridge.SERVICE}"
_READ_RANGES = 'until echo "$ranges" | grep -q "^[^#]*=.*/"; do read -r ranges; done'  # A comment may come first.
_PRINT_RANGES = "kubectl get nodes -o jsonpath='{range .items[*]}{.metadata.name}={.spec.podCIDR} {end}'"


@task
def bridge_network(host: HostFacts, node: NodeSpec, cluster: ClusterSpec, snapshot: Snapshot) -> Iterator[Change]:
    """Pods sit on a bridge, and each node has a route to every other node's pods."""
    if cluster.cni != "bridge":
        return

    def program(now: Snapshot) -> str:
        others = dict(share for name, share in _shares(cluster, now).items() if name != node.name)
        return bridge.program(cluster.pod_cidr, others)

    def config(now: Snapshot) -> str:
        return bridge.config(_share(node, now)[0], cluster.mtu)

    routes = now_or_later("each node's pod range", program, snapshot)
    # By hand, ranges that are still to come make it all one step.
    whole, covered = (_by_hand(node, cluster, snapshot), "") if isinstance(routes, Later) else (None, None)
    own = now_or_later(f"the pod range of {node.name}", config, snapshot)
    # As with any pod network, the host goes on changing by itself from here, so its facts are not read again.
    writes = [
        *ensure_file(host, bridge.PROGRAM, routes, mode=0o755, by_hand=whole, outdates="nothing"),
        *ensure_file(host, bridge.UNIT, bridge.UNIT_TEXT, by_hand=covered, outdates="nothing"),
    ]
    yield from writes
    service = host.service(bridge.SERVICE)
    has_rules = any("-j PROVISION-POSTROUTING" in saved for saved in host.network_state.iptables.values())
    if writes or not (service.enabled and service.active and has_rules):
        reload = ["systemctl daemon-reload"] if service.exists else []
        start = "\n".join([bridge.ENABLE, *reload, f"systemctl restart {bridge.SERVICE}"])
        by_hand = _START_BY_HAND if covered is None else covered
        yield Change(start, "start routing to the other nodes' pods", by_hand=by_hand, outdates="nothing")
    # Last, since pods start as soon as this file is there.
    yield from ensure_file(host, bridge.CONFIG, own, by_hand=covered, outdates="cluster")


def _by_hand(node: NodeSpec, cluster: ClusterSpec, snapshot: Snapshot) -> str:
    """Only the control plane may read every node's range, so it prints them for the others."""
    addresses = {name: address for name, (_, address) in _known_shares(snapshot).items()}
    addresses |= {member.name: member.node_ip for member in cluster.nodes}
    stand_ins = dict(zip(addresses, IPv4Network("240.0.0.0/8").subnets(new_prefix=24), strict=False))
    others = {stand_ins[name]: address for name, address in addresses.items() if name != node.name}
    fill = {str(stand_in): f"$(range_of {name})" for name, stand_in in stand_ins.items()}
    first = cluster.first_control_plane
    ask = f"echo 'Paste the pod ranges that {first.host} printed:'\n{_READ_RANGES}"
    lines = [
        f"ranges=$({_PRINT_RANGES})" if node is first else ask,
        """range_of() { printf '%s\\n' $ranges | sed -n "s/^$1=//p" | grep /; }""",
        f'for name in {" ".join(addresses)}; do range_of $name || {{ echo "$name has no range yet"; exit 1; }}; done',
        write(bridge.PROGRAM, bridge.program(cluster.pod_cidr, others), 0o755, fill),
        write(bridge.UNIT, bridge.UNIT_TEXT),
        _START_BY_HAND,
        write(bridge.CONFIG, bridge.config(stand_ins[node.name], cluster.mtu), fill=fill),
        'echo "Copy the next line for the other nodes:"; echo "$ranges"' if node is first else "",
    ]
    return subshell("\n".join(lines))


def _share(node: NodeSpec, snapshot: Snapshot) -> tuple[IPv4Network, IPv4Address]:
    seen = snapshot.cluster.nodes.get(node.name) if snapshot.cluster else None
    if not (seen and seen.pod_cidr):
        raise NotYetError
    return seen.pod_cidr, node.node_ip


def _shares(cluster: ClusterSpec, snapshot: Snapshot) -> dict[str, tuple[IPv4Network, IPv4Address]]:
    """Each node's pod range and address. Nodes that the inventory does not list keep their routes."""
    return _known_shares(snapshot) | {node.name: _share(node, snapshot) for node in cluster.nodes}


def _known_shares(snapshot: Snapshot) -> dict[str, tuple[IPv4Network, IPv4Address]]:
    seen = snapshot.cluster.nodes.values() if snapshot.cluster else ()
    return {node.name: (node.pod_cidr, node.address) for node in seen if node.pod_cidr and node.address}
