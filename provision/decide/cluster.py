"""Make every choice that the inventory leaves open."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from ipaddress import IPv4Address

from provision.addons import running_addons
from provision.cni.footprints import is_container_link
from provision.cni.networks import pod_network
from provision.decide.addresses import choose_addresses
from provision.decide.endpoint import choose_endpoint, endpoint_conflicts, endpoint_remarks
from provision.decide.existing import Existing, Member, existing_cluster, is_abandoned
from provision.decide.membership import (
    doubt_about_cluster,
    lost_quorum,
    node_name,
    other_nodes,
    replaced,
    unlisted_remarks,
)
from provision.decide.pod_network import choose_cni, cni_conflicts, cni_manifest
from provision.decide.ranges import Ranges, choose_ranges, local_claims, node_claims
from provision.decide.refusals import check_fit, check_systems
from provision.decide.runtimes import choose_runtime, runtime_conflicts, runtime_remarks
from provision.decide.teardown import at_stake
from provision.decide.versions import choose_version, version_remarks
from provision.facts.examiner import is_control_plane
from provision.files.manifests import read_manifest
from provision.inventory.settings import Inventory
from provision.model.errors import InputError
from provision.model.host_facts import Route
from provision.model.hosts import Host, Role
from provision.model.records import BuildSettings
from provision.model.result import Note
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, Departure, NodeSpec


@dataclass(frozen=True)
class Decision:
    cluster: ClusterSpec
    notes: tuple[Note, ...]
    conflicts: tuple[str, ...]
    """Why the cluster that is there cannot become this one without a rebuild."""
    to_reset: tuple[str, ...]
    """The hosts that have to be reset first."""
    needs_consent: bool
    replaced: tuple[Departure, ...] = ()
    doubt: str | None = None
    """Why the inventory may not mean the cluster that is there."""
    losses: tuple[str, ...] = ()
    """What of the user's goes with the add-ons and charts that are removed."""


def decide(
    inventory: Inventory, snapshot: Snapshot, local: Sequence[Route], rebuild: bool = False, may_downgrade: bool = True
) -> Decision:
    """With `rebuild`, the cluster that is there only supplies what the inventory omits."""
    check_systems([snapshot.hosts[host.name] for host in inventory.nodes])
    decision = choose(inventory, snapshot, local, rebuild, may_downgrade)
    check_fit(decision.cluster, snapshot, [node.host for node in decision.cluster.nodes if not node.joining])
    return decision


def choose(
    inventory: Inventory, snapshot: Snapshot, local: Sequence[Route], rebuild: bool = False, may_downgrade: bool = True
) -> Decision:
    """The same without refusing a machine, for `doctor`, whose machines are broken."""
    wanted = inventory.cluster
    hosts = [snapshot.hosts[host.name] for host in inventory.nodes]
    existing = existing_cluster(inventory, snapshot)
    live = None if rebuild or is_abandoned(hosts[0], snapshot) else existing
    unfinished = hosts[0].unfinished_build
    # An unfinished build knows what was meant, until the cluster has a pod network to speak for itself.
    current = unfinished if unfinished and not (live and live.cni != "none") else existing
    staying = live.members if live else {}

    nodes, address_notes = _nodes(inventory, snapshot, existing.members if existing else {}, staying)
    ranges = _ranges(inventory, snapshot, local, current, existing, live is not None)
    version, version_notes = choose_version(
        wanted.kubernetes,
        existing.version if existing else None,
        hosts[0].programs.get("kubeadm"),
        inventory.default_kubernetes,
        live is not None or not may_downgrade,
    )
    cni, encapsulation = choose_cni(wanted.cni, current, live is not None)
    endpoint, balancer = choose_endpoint(inventory, snapshot, nodes, existing, live is not None)
    cluster = ClusterSpec(
        name=wanted.name,
        kubernetes=version,
        suitable_kubernetes=version if wanted.kubernetes == version else version.without_patch,
        cni=cni,
        encapsulation=encapsulation,
        pod_cidr=ranges.pods,
        service_cidr=ranges.services,
        nodes=nodes,
        mirrors=inventory.mirrors,
        proxy=inventory.proxy,
        kubeadm=inventory.kubeadm,
        manifests=tuple(map(read_manifest, inventory.manifests)),
        images=inventory.images,
        downloads_via=inventory.downloads_via,
        addons=running_addons(snapshot) if live else (),
        # The old cluster's, since its runtime has to go on working until the reset, and again after a restore.
        cgroup_driver=(existing and hosts[0].kubernetes.cgroup_driver) or "systemd",
        local_ip=next((route.source for route in local if route.source and route.source in nodes[0].network), None),
        endpoint=endpoint,
        balancer=balancer,
        other_nodes=other_nodes(nodes, snapshot) if live else (),
    )
    # A pod network that runs is adopted as it is. An unfinished build may have applied only a part of its own.
    if not live or live.cni == "none" or (unfinished and unfinished.cni == cni) or (wanted.cni and wanted.cni.manifest):
        cluster = replace(cluster, cni_manifest=cni_manifest(cluster, wanted.cni))

    listed = [node.name for node in nodes]
    to_reset = [host for host in hosts if host.name not in staying and at_stake(host)]
    return Decision(
        cluster,
        notes=(
            *address_notes,
            *_host_bits(inventory),
            *ranges.notes,
            *version_notes,
            *(() if live else version_remarks(version, cni, date.today())),
            *runtime_remarks(cluster, snapshot),
            *endpoint_remarks(cluster, snapshot),
            *(unlisted_remarks(inventory, snapshot, listed) if live else ()),
            *_without_network(cluster),
        ),
        conflicts=tuple(_conflicts(inventory, cluster, snapshot, live)) if live else (),
        to_reset=tuple(host.name for host in to_reset),
        needs_consent=any(host.kubernetes.others or not is_abandoned(host, snapshot) for host in to_reset),
        replaced=tuple(replaced(nodes, snapshot)) if live else (),
        doubt=doubt_about_cluster(inventory, snapshot, listed) if live else None,
    )


def without_resets(decision: Decision, snapshot: Snapshot) -> ClusterSpec:
    """Until it is rebuilt, a cluster that conflicts needs its balancer and its runtimes as they are."""
    if not decision.conflicts:
        return decision.cluster
    nodes = tuple(
        node if node.joining else replace(node, runtime=snapshot.hosts[node.host].kubernetes.runtime)
        for node in decision.cluster.nodes
    )
    return replace(decision.cluster, nodes=nodes, balancer=None)


def _nodes(
    inventory: Inventory, snapshot: Snapshot, members: Mapping[str, Member], staying: Mapping[str, Member]
) -> tuple[tuple[NodeSpec, ...], list[Note]]:
    hosts = [snapshot.hosts[host.name] for host in inventory.nodes]
    if not inventory.has_chosen_ssh_addresses:
        hosts = [replace(host, ssh_address=None) for host in hosts]
    fixed = {name: m.node_ip for name, m in members.items() if m.node_ip and _is_its_own(name, m.node_ip, snapshot)}
    explicit = {host.name: host.node_ip for host in inventory.nodes if host.node_ip}
    moving = not staying and any(fixed.get(name) != address for name, address in explicit.items())
    attachments, notes = choose_addresses(hosts, explicit if moving else fixed | explicit, is_container_link)
    # If the existing cluster's API does not answer, assume that it has workers.
    keeps_workers = bool(staying) and (snapshot.cluster is None or snapshot.cluster.has_workers)
    nodes = tuple(
        NodeSpec(
            host=host.name,
            name=staying[host.name].node_name if host.name in staying else node_name(host.name),
            role=host.role,
            node_ip=attachments[host.name].interface.ip,
            network=attachments[host.name].interface.network,
            mtu=attachments[host.name].link.mtu,
            untaint=_untaint(inventory, host, keeps_workers),
            runtime=choose_runtime(inventory, snapshot, host.name),
            joining=host.name not in staying,
            has_systemd_resolved=snapshot.hosts[host.name].service("systemd-resolved").active,
            labels=host.labels,
            taints=host.taints,
        )
        for host in inventory.nodes
    )
    for position, node in enumerate(nodes):
        if twin := next((other for other in nodes[:position] if other.name == node.name), None):
            raise InputError(f"{twin.host} and {node.host} would both be the node {node.name}.", [twin.host, node.host])
    return nodes, notes


def _is_its_own(name: str, address: IPv4Address, snapshot: Snapshot) -> bool:
    owners = {
        host.name
        for host in snapshot.hosts.values()
        if any(interface.ip == address for link in host.links.values() for interface in link.addresses)
    }
    return owners == {name}


def _untaint(inventory: Inventory, host: Host, keeps_workers: bool) -> bool | None:
    if host.role is not Role.CONTROL_PLANE:
        return None
    if inventory.cluster.untaint is not None:
        return inventory.cluster.untaint
    return True if host.also_worker or not (inventory.workers or keeps_workers) else None


def _ranges(
    inventory: Inventory,
    snapshot: Snapshot,
    local: Sequence[Route],
    current: BuildSettings | Existing | None,
    existing: Existing | None,
    live: bool,
) -> Ranges:
    pods, services = inventory.cluster.pod_cidr, inventory.cluster.service_cidr
    claims = [
        claim
        for host in snapshot.hosts.values()
        for claim in node_claims(host, existing.pod_cidr if existing and host.name in existing.members else None)
    ]
    return choose_ranges(
        [*claims, *local_claims(local)],
        len(inventory.nodes),
        explicit=(pods.network if pods else None, services.network if services else None),
        current=(current.pod_cidr, current.service_cidr) if current else (None, None),
        live=live,
    )


def _host_bits(inventory: Inventory) -> Iterator[Note]:
    for key, given in (("pod_cidr", inventory.cluster.pod_cidr), ("service_cidr", inventory.cluster.service_cidr)):
        if given and given.written != str(given.network):
            yield Note(f"{key} {given.written} has host bits set; it means {given.network}.")


def _without_network(cluster: ClusterSpec) -> Iterator[Note]:
    if cluster.cni == "none":
        yield Note("No pod network is installed, so nodes stay NotReady. Add your own, or use --cni.", True)


def _conflicts(inventory: Inventory, cluster: ClusterSpec, snapshot: Snapshot, live: Existing) -> Iterator[str]:
    if not live.is_whole:
        yield f"kubeadm init never finished on {cluster.first_control_plane.host}"
    for node in cluster.nodes:
        member = live.members.get(node.host)
        if member and member.node_ip and member.node_ip != node.node_ip:
            yield f"{node.host} is in the cluster as {member.node_ip}, not {node.node_ip}"
        if member and node.role is Role.WORKER and snapshot.hosts[node.host].kubernetes.control_plane:
            yield f"{node.host} is a control plane, not a worker"
        if member and node.role is Role.CONTROL_PLANE and not is_control_plane(snapshot.hosts[node.host]):
            yield f"{node.host} is a worker, not a control plane"
        if member:
            yield from runtime_conflicts(node, snapshot.hosts[node.host])
    pods_matter = live.pod_cidr or pod_network(cluster.cni).uses_bridge  # Others need no pod range from kubeadm.
    for what, has, wants in (
        ("Kubernetes", live.version, cluster.kubernetes),
        ("pod range", live.pod_cidr if pods_matter else cluster.pod_cidr, cluster.pod_cidr),
        ("Service range", live.service_cidr, cluster.service_cidr),
    ):
        if has != wants:
            yield f"the cluster's {what} is {has or 'not set'}, not {wants}"
    yield from cni_conflicts(cluster, inventory.network_chart, live, snapshot)
    yield from endpoint_conflicts(cluster, live, snapshot)
    yield from lost_quorum(cluster.nodes, snapshot)
