"""The cluster that the hosts have now. It is read from them; nothing on this computer decides."""

from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address

from provision.cni.configs import running_cni
from provision.model.host_facts import ControlPlane, HostFacts
from provision.model.inventory import Inventory
from provision.model.snapshot import Snapshot


@dataclass(frozen=True)
class Member:
    node_name: str
    node_ip: IPv4Address | None


@dataclass(frozen=True)
class Existing:
    control_plane: ControlPlane
    cni: str
    members: Mapping[str, Member]
    """By the hosts' names in the inventory."""


def existing_cluster(inventory: Inventory, snapshot: Snapshot) -> Existing | None:
    first = snapshot.hosts[inventory.control_planes[0].name]
    if not first.kubernetes.control_plane:
        return None
    hosts = [snapshot.hosts[host.name] for host in inventory.nodes]
    members = {
        host.name: _member(host, snapshot)
        for host in hosts
        if host.kubernetes.joined and host.kubernetes.ca_certificate == first.kubernetes.ca_certificate
    }
    return Existing(first.kubernetes.control_plane, running_cni(snapshot, first), members)


def _member(host: HostFacts, snapshot: Snapshot) -> Member:
    kubernetes = host.kubernetes
    name = kubernetes.node_name or host.system.hostname.lower()
    node = snapshot.cluster.nodes.get(name) if snapshot.cluster else None
    advertised = kubernetes.control_plane.address if kubernetes.control_plane else None
    return Member(name, kubernetes.node_ip or (node.address if node else None) or advertised)
