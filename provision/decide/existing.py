"""The cluster that the hosts have now. It is read from them; nothing on this computer decides."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network

from provision.cni.configs import running_cni
from provision.inventory.settings import Inventory
from provision.model.fields import Encapsulation, Endpoint
from provision.model.host_facts import HostFacts
from provision.model.snapshot import Snapshot
from provision.model.version import Version


@dataclass(frozen=True)
class Member:
    node_name: str
    node_ip: IPv4Address | None


@dataclass(frozen=True)
class Existing:
    version: Version | None
    pod_cidr: IPv4Network | None
    service_cidr: IPv4Network | None
    cni: str
    encapsulation: Encapsulation | None
    members: Mapping[str, Member]
    """By the hosts' names in the inventory."""
    is_whole: bool
    """kubeadm init ran to its end."""
    endpoint: Endpoint | None = None


def existing_cluster(inventory: Inventory, snapshot: Snapshot) -> Existing | None:
    first = snapshot.hosts[inventory.control_planes[0].name]
    if not (control_plane := first.kubernetes.control_plane):
        return None
    hosts = [snapshot.hosts[host.name] for host in inventory.nodes]
    members = {
        host.name: _member(host, snapshot)
        for host in hosts
        if host.kubernetes.joined
        and host.kubernetes.ca_certificate == first.kubernetes.ca_certificate
        and (host is first or not is_abandoned(host, snapshot))
    }
    cni, pool = running_cni(snapshot, first), snapshot.cluster.calico_pool if snapshot.cluster else None
    uses_ipip = pool.ipip if pool else bool("tunl0" in first.links and first.links["tunl0"].addresses) or None
    return Existing(
        version=control_plane.version,
        pod_cidr=control_plane.pod_cidr or (pool.network if pool else None),
        service_cidr=control_plane.service_cidr,
        cni=cni,
        encapsulation=None if cni != "calico" or uses_ipip is None else "ipip" if uses_ipip else "vxlan",
        members=members,
        is_whole=_is_whole(first, snapshot),
        endpoint=_endpoint(host for host in hosts if host.name in members),
    )


def _endpoint(members: Iterable[HostFacts]) -> Endpoint | None:
    for plane in filter(None, (host.kubernetes.control_plane for host in members)):
        if plane.server != plane.own_server:
            with suppress(ValueError):
                return Endpoint.parse(plane.server)
    return None


def _is_whole(control_plane: HostFacts, snapshot: Snapshot) -> bool:
    kubernetes = control_plane.kubernetes
    workloads = {workload.name for workload in snapshot.cluster.workloads} if snapshot.cluster else set()
    if kubernetes.interrupted and workloads == {"coredns"}:  # kube-proxy is the last step of an init.
        return False
    if snapshot.cluster and workloads & {"coredns", "kube-proxy"}:
        # Giving the node its role is the last step of a join.
        node = snapshot.cluster.nodes.get(kubernetes.node_name or "")
        return kubernetes.joined and (not kubernetes.interrupted or bool(node and node.is_control_plane))
    return kubernetes.init_finished and not kubernetes.interrupted


def is_abandoned(host: HostFacts, snapshot: Snapshot) -> bool:
    """Our own kubeadm run broke off here, and nobody has finished it by hand since."""
    if not host.kubernetes.interrupted:
        return False
    if host.kubernetes.control_plane:
        # With the API silent, a cluster that got this far may well have been in use since.
        return not _is_whole(host, snapshot) and (snapshot.cluster is not None or not host.kubernetes.init_finished)
    return not (snapshot.cluster and host.kubernetes.node_name in snapshot.cluster.nodes)


def _member(host: HostFacts, snapshot: Snapshot) -> Member:
    kubernetes = host.kubernetes
    name = kubernetes.node_name or host.system.hostname.lower()
    node = snapshot.cluster.nodes.get(name) if snapshot.cluster else None
    advertised = kubernetes.control_plane.address if kubernetes.control_plane else None
    return Member(name, kubernetes.node_ip or (node.address if node else None) or advertised)
