"""The cluster that the hosts have now. It is read from them; nothing on this computer decides."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network

from provision.cni.configs import running_cni
from provision.cni.networks import pod_network
from provision.inventory.settings import ClusterSettings, Inventory
from provision.model.errors import ClusterError
from provision.model.fields import Encapsulation, Endpoint
from provision.model.host_facts import HostFacts
from provision.model.hosts import Host, Role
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
    first = snapshot.hosts[inventory.lead.name]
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
    cni, pools = running_cni(snapshot, first), snapshot.cluster.pools if snapshot.cluster else ()
    return Existing(
        version=control_plane.version,
        pod_cidr=control_plane.pod_cidr or (pools[0].network if pools else None),
        service_cidr=control_plane.service_cidr,
        cni=cni,
        encapsulation=pod_network(cni).encapsulation_in_use(pools, first),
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


def for_running_cluster(inventory: Inventory, snapshot: Snapshot, joining: Collection[str] = ()) -> Inventory:
    """With only the members and no settings of its own, an inventory means the cluster as it now is."""
    if not (existing := existing_cluster(inventory, snapshot)):
        raise no_cluster_error(inventory)

    def unset(host: Host) -> Host:
        if host.role is not Role.LOAD_BALANCER:
            return host.model_copy(update={"node_ip": None})
        return host if inventory.cluster.endpoint else host.model_copy(update={"listen_port": None})

    staying = {*existing.members, *joining}
    inventory = inventory.without([host.name for host in inventory.nodes if host.name not in staying])
    kept = {"name": inventory.cluster.name, "untaint": inventory.cluster.untaint, "endpoint": existing.endpoint}
    cluster = ClusterSettings().model_copy(update=kept)
    return inventory.model_copy(update={"cluster": cluster, "hosts": tuple(map(unset, inventory.hosts))})


def no_cluster_error(inventory: Inventory) -> ClusterError:
    first = inventory.lead.name
    return ClusterError(f"There is no cluster: {first} has no control plane. `provision up` builds one.", [first])
