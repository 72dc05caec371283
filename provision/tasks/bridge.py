"""Set up the bridge network on a node."""

from collections.abc import Iterator
from ipaddress import IPv4Address, IPv4Network

from provision.cni import bridge
from provision.engine.task import task
from provision.model.change import Change, NotYetError, now_or_later
from provision.model.host_facts import HostFacts
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, NodeSpec
from provision.tasks.files import ensure_file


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

    writes = [
        *ensure_file(host, bridge.PROGRAM, now_or_later("each node's pod range", program, snapshot), mode=0o755),
        *ensure_file(host, bridge.UNIT, bridge.UNIT_TEXT),
    ]
    yield from writes
    service = host.service(bridge.SERVICE)
    has_rules = any("-j PROVISION-POSTROUTING" in saved for saved in host.network_state.iptables.values())
    if writes or not (service.enabled and service.active and has_rules):
        script = f"systemctl enable {bridge.SERVICE}\nsystemctl restart {bridge.SERVICE}"
        yield Change(script, "start routing to the other nodes' pods")
    # Last, because pods start as soon as this file is there.
    yield from ensure_file(host, bridge.CONFIG, now_or_later(f"the pod range of {node.name}", config, snapshot))


def _share(node: NodeSpec, snapshot: Snapshot) -> tuple[IPv4Network, IPv4Address]:
    seen = snapshot.cluster.nodes.get(node.name) if snapshot.cluster else None
    if not (seen and seen.pod_cidr):
        raise NotYetError
    return seen.pod_cidr, node.node_ip


def _shares(cluster: ClusterSpec, snapshot: Snapshot) -> dict[str, tuple[IPv4Network, IPv4Address]]:
    """Each node's pod range and address. Nodes that the inventory does not list keep their routes."""
    seen = snapshot.cluster.nodes.values() if snapshot.cluster else ()
    everyone = {node.name: (node.pod_cidr, node.address) for node in seen if node.pod_cidr and node.address}
    return everyone | {node.name: _share(node, snapshot) for node in cluster.nodes}
