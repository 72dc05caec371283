"""Make every choice that the inventory leaves open."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from ipaddress import IPv4Address

from provision.cni.footprints import is_container_link
from provision.decide.claims import laptop_claims, node_claims
from provision.decide.existing import Existing, existing_cluster
from provision.decide.manifests import read_manifest
from provision.decide.suitability import check_fit, check_systems
from provision.decide.versions import choose_version
from provision.model.errors import InputError
from provision.model.events import Note
from provision.model.host_facts import Route
from provision.model.inventory import Host, Inventory, Role
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, NodeSpec
from provision.network.addresses import choose_addresses
from provision.network.ranges import Ranges, choose_ranges

DEFAULT_CNI = "bridge"


@dataclass(frozen=True)
class Decision:
    cluster: ClusterSpec
    notes: tuple[Note, ...]
    conflicts: tuple[str, ...]
    """Why the cluster cannot be reached from what is there without a rebuild."""


def decide(inventory: Inventory, snapshot: Snapshot, laptop: Iterable[Route]) -> Decision:
    wanted = inventory.cluster
    hosts = [snapshot.hosts[host.name] for host in inventory.nodes]
    check_systems(hosts)
    existing = existing_cluster(inventory, snapshot)
    nodes, address_notes = _nodes(inventory, snapshot, existing)
    ranges = _ranges(inventory, snapshot, existing, laptop)
    current_version = existing.control_plane.version if existing else None
    version, version_notes = choose_version(
        wanted.kubernetes, current_version, hosts[0].programs.get("kubeadm"), live=existing is not None
    )
    cluster = ClusterSpec(
        name=wanted.name,
        kubernetes=version,
        suitable_kubernetes=version if wanted.kubernetes == version else version.without_patch,
        cni=wanted.cni or (existing.cni if existing else DEFAULT_CNI),
        pod_cidr=ranges.pods,
        service_cidr=ranges.services,
        nodes=nodes,
        mirrors=inventory.mirrors,
        proxy=inventory.proxy,
        kubeadm=inventory.kubeadm,
        manifests=tuple(map(read_manifest, inventory.manifests)),
    )
    check_fit(cluster, snapshot)
    notes = (*address_notes, *_host_bits(inventory), *ranges.notes, *version_notes, *_strangers(cluster, snapshot))
    return Decision(cluster, notes, tuple(_conflicts(cluster, snapshot, existing)))


def _nodes(
    inventory: Inventory, snapshot: Snapshot, existing: Existing | None
) -> tuple[tuple[NodeSpec, ...], list[Note]]:
    members = existing.members if existing else {}
    hosts = [snapshot.hosts[host.name] for host in inventory.nodes]
    fixed = {name: m.node_ip for name, m in members.items() if m.node_ip and _is_its_own(name, m.node_ip, snapshot)}
    fixed |= {host.name: host.node_ip for host in inventory.nodes if host.node_ip}
    attachments, notes = choose_addresses(hosts, fixed, is_container_link)
    nodes = tuple(
        NodeSpec(
            host=host.name,
            name=members[host.name].node_name if host.name in members else node_name(host),
            role=host.role,
            node_ip=attachments[host.name].interface.ip,
            network=attachments[host.name].interface.network,
            mtu=attachments[host.name].link.mtu,
            untaint=_untaint(inventory, host),
        )
        for host in inventory.nodes
    )
    for position, node in enumerate(nodes):
        if twin := next((other for other in nodes[:position] if other.name == node.name), None):
            raise InputError(f"{twin.host} and {node.host} would both be the node {node.name}.", [twin.host, node.host])
    return nodes, notes


def node_name(host: Host) -> str:
    """The inventory's name, not the host name: cloned machines often share one."""
    return host.name.lower().replace("_", "-")


def _is_its_own(name: str, address: IPv4Address, snapshot: Snapshot) -> bool:
    owners = {
        host.name
        for host in snapshot.hosts.values()
        if any(interface.ip == address for link in host.links.values() for interface in link.addresses)
    }
    return owners == {name}


def _untaint(inventory: Inventory, host: Host) -> bool | None:
    if host.role is not Role.CONTROL_PLANE:
        return None
    if inventory.cluster.untaint is not None:
        return inventory.cluster.untaint
    return True if host.also_worker or not inventory.workers else None


def _ranges(inventory: Inventory, snapshot: Snapshot, existing: Existing | None, laptop: Iterable[Route]) -> Ranges:
    pods, services = inventory.cluster.pod_cidr, inventory.cluster.service_cidr
    current = (existing.control_plane.pod_cidr, existing.control_plane.service_cidr) if existing else (None, None)
    members = existing.members if existing else {}
    claims = [
        claim
        for host in snapshot.hosts.values()
        for claim in node_claims(host, current[0] if host.name in members else None)
    ]
    explicit = (pods.network if pods else None, services.network if services else None)
    return choose_ranges([*claims, *laptop_claims(laptop)], len(inventory.nodes), explicit, current, bool(existing))


def _host_bits(inventory: Inventory) -> Iterator[Note]:
    for key, given in (("pod_cidr", inventory.cluster.pod_cidr), ("service_cidr", inventory.cluster.service_cidr)):
        if given and given.written != str(given.network):
            yield Note(f"{key} {given.written} has host bits set; it means {given.network}.")


def _strangers(cluster: ClusterSpec, snapshot: Snapshot) -> Iterator[Note]:
    ours = {node.name for node in cluster.nodes}
    for name in snapshot.cluster.nodes if snapshot.cluster else ():
        if name not in ours:
            yield Note(f"The cluster has a node {name} that the inventory does not list. It is left alone.", True)


def _conflicts(cluster: ClusterSpec, snapshot: Snapshot, existing: Existing | None) -> Iterator[str]:
    for node in cluster.nodes:
        member = existing.members.get(node.host) if existing else None
        if snapshot.hosts[node.host].kubernetes.joined and not member:
            yield f"{node.host} belongs to another cluster"
        elif member and member.node_ip and member.node_ip != node.node_ip:
            yield f"{node.host} is in the cluster as {member.node_ip}, not {node.node_ip}"
    if existing:
        now = existing.control_plane
        for what, has, wants in (
            ("Kubernetes", now.version, cluster.kubernetes),
            ("pod range", now.pod_cidr, cluster.pod_cidr),
            ("Service range", now.service_cidr, cluster.service_cidr),
            ("pod network", cluster.cni if existing.cni == "none" else existing.cni, cluster.cni),
        ):
            if has != wants:
                yield f"the cluster's {what} is {has or 'not set'}, not {wants}"
