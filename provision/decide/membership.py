"""Which control plane a run works through, and where the cluster's own members differ from the inventory's."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from provision.inventory.settings import Inventory
from provision.model.errors import InputError
from provision.model.host_facts import HostFacts
from provision.model.hosts import Role
from provision.model.paths import UNFINISHED_BUILD, UNFINISHED_RESTORE, UNFINISHED_UPGRADE
from provision.model.result import Note
from provision.model.snapshot import EtcdMember, Snapshot
from provision.model.spec import Departure, NodeSpec, OtherNode


def choose_lead(candidates: Sequence[str], hosts: Mapping[str, HostFacts]) -> str:
    """The one that led a run that is unfinished; else one of the cluster that most hosts are in; else the first."""
    votes = Counter(host.kubernetes.ca_certificate for host in hosts.values() if host.kubernetes.joined)

    planes = [name for name in candidates if hosts[name].kubernetes.control_plane and hosts[name].kubernetes.joined]
    running = [name for name in planes if hosts[name].service("kubelet").active]

    def merit(name: str) -> tuple[bool, int, bool, bool]:
        host, is_plane = hosts[name], name in planes
        # On a machine that was reset by hand, a marker says nothing of the cluster that runs now.
        markers = [UNFINISHED_BUILD, UNFINISHED_RESTORE] if is_plane or not running else []
        if is_plane:
            markers.append(UNFINISHED_UPGRADE)
        return (
            any(marker in host.files for marker in markers),
            votes[host.kubernetes.ca_certificate] if is_plane else 0,
            is_plane and not host.kubernetes.interrupted,
            name in running,
        )

    return max(candidates, key=merit)


def node_name(host: str) -> str:
    """The inventory's name, not the host name: cloned machines often share one."""
    name = host.lower().replace("_", "-").replace(":", "-")
    return name if len(name) <= 63 else name.partition(".")[0][:63]  # It becomes the value of a label.


def other_nodes(nodes: Sequence[NodeSpec], snapshot: Snapshot) -> tuple[OtherNode, ...]:
    taken = {key for node in nodes for key in (node.name, node.node_ip)}
    return tuple(
        OtherNode(seen.name, Role.CONTROL_PLANE if seen.is_control_plane else Role.WORKER, seen.address)
        for seen in (snapshot.cluster.nodes.values() if snapshot.cluster else ())
        if seen.address and taken.isdisjoint((seen.name, seen.address))
    )


def etcd_members_of(name: str, address: object, snapshot: Snapshot) -> list[EtcdMember]:
    """One whose join broke off has no name yet."""
    return [member for member in snapshot.etcd if member.name == name or member.address == str(address)]


def replaced(nodes: Sequence[NodeSpec], snapshot: Snapshot) -> Iterator[Departure]:
    """What the cluster still holds under the names of the hosts that are about to join it."""
    for node in nodes:
        if not (node.joining and snapshot.cluster):
            continue
        old = snapshot.cluster.nodes.get(node.name)
        if old and old.ready and old.address != node.node_ip and not snapshot.cluster.is_silent(node.name):
            raise InputError(
                f"{node.host} cannot join: the cluster has a node {node.name} at {old.address}, which is running. "
                "Give one of them another name. If that machine has only just stopped, try again in half a minute.",
                [node.host],
            )
        members = etcd_members_of(node.name, node.node_ip, snapshot)
        if old or members:
            yield Departure(node.name, old is not None, tuple(member.id for member in members))


def lost_quorum(nodes: Sequence[NodeSpec], snapshot: Snapshot) -> Iterator[str]:
    """Members on machines that were made afresh never come back, and without a quorum none can be removed."""
    voters = [member for member in snapshot.etcd if not member.learner]
    lost = [m for m in voters if any(n.joining and m in etcd_members_of(n.name, n.node_ip, snapshot) for n in nodes)]
    if lost and not snapshot.cluster and len(lost) >= len(voters) / 2:
        names = ", ".join(member.name for member in lost)
        yield f"etcd needs more than half of its {len(voters)} members, and has lost {names} for good"


def unlisted_nodes(inventory: Inventory, snapshot: Snapshot, listed: Iterable[str]) -> list[str]:
    """The cluster's nodes that are none of the inventory's hosts. `listed` has those hosts' node names."""
    known = {*listed, *map(node_name, inventory.left_out)}
    return [name for name in (snapshot.cluster.nodes if snapshot.cluster else ()) if name not in known]


def other_name(inventory: Inventory, snapshot: Snapshot) -> str | None:
    """The cluster's name, if the inventory gives another. kubeadm's default is no name that anybody chose."""
    name = snapshot.hosts[inventory.lead.name].kubernetes.cluster_name
    return name if name not in (None, "kubernetes", inventory.cluster.name) else None


def unlisted_remarks(inventory: Inventory, snapshot: Snapshot, listed: Iterable[str]) -> Iterator[Note]:
    limit = f" --limit {shlex.quote(inventory.limit)}" if inventory.limit else ""
    for name in unlisted_nodes(inventory, snapshot, listed):
        text = f"The cluster has a node {name} that the inventory does not list. It is left alone."
        advice = f" To take it out: provision remove {inventory.path} {name}{limit}"
        yield Note(text + ("" if other_name(inventory, snapshot) else advice), warning=True)


def doubt_about_cluster(inventory: Inventory, snapshot: Snapshot, listed: Iterable[str]) -> str | None:
    """With another name and other members, the inventory may well have been written for another cluster."""
    if not ((name := other_name(inventory, snapshot)) and (more := unlisted_nodes(inventory, snapshot, listed))):
        return None
    return (
        f"{inventory.path.name} seems to mean another cluster. It says {inventory.cluster.name}, but "
        f"{inventory.lead.name} is in the cluster {name}, together with {', '.join(more)}, which it does "
        f"not list. Going on changes {name}."
    )
