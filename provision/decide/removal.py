"""What `remove` takes out of the cluster, and when it refuses."""

from dataclasses import dataclass

from provision.decide.membership import etcd_members_of, node_name
from provision.decide.teardown import at_stake
from provision.inventory.yaml_file import suggestion
from provision.model.cluster_facts import ClusterFacts
from provision.model.errors import InputError
from provision.model.host_facts import HostFacts
from provision.model.snapshot import Snapshot
from provision.model.spec import Departure


@dataclass(frozen=True)
class Removal:
    departure: Departure
    resets: bool
    """Its machine was reached, and holds nothing of any other cluster."""


def plan_removal(name: str, listed: bool, lead: HostFacts, snapshot: Snapshot, cluster: ClusterFacts) -> Removal:
    """A host that the inventory does not list was found by its Node's address, which may be anybody's by now."""
    host = snapshot.hosts.get(name)
    authority = host.kubernetes.ca_certificate if host else None
    is_member = authority == lead.kubernetes.ca_certificate
    known_as = (host.kubernetes.node_name if host and is_member and listed else None) or node_name(name)
    node = cluster.nodes.get(known_as)
    members = etcd_members_of(known_as, node.address if node and node.is_control_plane else name, snapshot)
    if listed:  # Without a CA it is bare, or a reset broke off there.
        resets = bool(host and (is_member or not (authority or host.kubernetes.others)))
    else:
        resets = bool(host and is_member and host.kubernetes.node_name == known_as)
    if not (node or members or listed):
        names = [*cluster.nodes, *snapshot.hosts]
        raise InputError(f"Neither the inventory nor the cluster has a node {name}.{suggestion(name, names)}")
    if host and listed and not (node or members or resets) and at_stake(host):
        raise InputError(f"{name} is not in this cluster, but in another. It is left alone.", [name])
    _check_quorum(name, {member.id for member in members}, snapshot)
    if node and node.is_control_plane:
        _check_endpoint(name, str(node.address), lead, snapshot)
    return Removal(Departure(known_as, node is not None, tuple(member.id for member in members)), resets)


def _check_quorum(name: str, leaving: set[str], snapshot: Snapshot) -> None:
    voters = [member for member in snapshot.etcd if not member.learner]
    staying = [member for member in voters if member.id not in leaving]
    down = [member.name for member in staying if not member.healthy]
    if staying != voters and len(down) >= len(staying) / 2:
        raise InputError(
            f"Removing {name} would break etcd's quorum: of the {len(staying)} members left, {', '.join(down)} "
            "would be down. First start what is down, or remove that.",
            [name],
        )


def _check_endpoint(name: str, address: str, lead: HostFacts, snapshot: Snapshot) -> None:
    plane = lead.kubernetes.control_plane
    if plane and plane.server.startswith(f"https://{address}:"):
        raise InputError(f"Every node reaches the API at the address of {name}, so it cannot be removed.", [name])
    if plane and plane.has_local_etcd and not snapshot.etcd:
        raise InputError(f"etcd on {lead.name} does not say who its members are, so {name} is left alone.", [name])
