"""What `remove` takes out of the cluster, and when it refuses."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from provision.decide.membership import etcd_members_of, node_name
from provision.decide.refusals import refuse_rootless
from provision.decide.teardown import at_stake
from provision.files.yaml_file import suggestion
from provision.model import haproxy
from provision.model.errors import InputError
from provision.model.host_facts import HostFacts
from provision.model.hosts import Host
from provision.model.paths import HAPROXY_CONFIG
from provision.model.snapshot import ClusterFacts, NodeFacts, Snapshot
from provision.model.spec import Departure


@dataclass(frozen=True)
class Removal:
    departure: Departure
    resets: bool
    """Its machine was reached, and holds nothing of any other cluster."""


def plan_removal(name: str, listed: Host | None, lead: HostFacts, snapshot: Snapshot, cluster: ClusterFacts) -> Removal:
    """A host that the inventory does not list was found by its Node's address, which may be anybody's by now."""
    host = snapshot.hosts.get(name)
    authority = host.kubernetes.ca_certificate if host else None
    is_member = authority == lead.kubernetes.ca_certificate
    known_as = _node_of(listed, lead, snapshot, cluster) if listed else node_name(name)
    node = cluster.nodes.get(known_as)
    members = etcd_members_of(known_as, node.address if node and node.is_control_plane else name, snapshot)
    if listed:  # Without a CA it is bare, or a reset broke off there.
        refuse_rootless([host] if host else [])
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
        _check_endpoint(name, node, lead, snapshot)
    return Removal(Departure(known_as, node is not None, tuple(member.id for member in members)), resets)


def _node_of(host: Host, lead: HostFacts, snapshot: Snapshot, cluster: ClusterFacts) -> str:
    """In a cluster that was built by hand, Nodes need not have the inventory's names."""
    owners = {
        facts.kubernetes.node_name: name
        for name, facts in snapshot.hosts.items()
        if facts.kubernetes.node_name and facts.kubernetes.ca_certificate == lead.kubernetes.ca_certificate
    }
    free = [node for node in cluster.nodes.values() if node.name not in owners]
    own = [node for node, owner in owners.items() if owner == host.name]
    at_its_address = [node.name for node in free if str(node.address) == str(host.node_ip or host.address)]
    name = next(iter(own or at_its_address), node_name(host.name))
    if owners.get(name, host.name) != host.name:
        raise InputError(f"{host.name} is not in the cluster: the node {name} is the host {owners[name]}.", [host.name])
    down = [node.name for node in free if not node.ready]
    if host.name not in snapshot.hosts and name not in cluster.nodes and down:
        raise InputError(
            f"{host.name} cannot be reached, and no node has its name or its address. "
            f"If it is one of these, remove it by that name: {', '.join(down)}.",
            [host.name],
        )
    return name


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


def _check_endpoint(name: str, node: NodeFacts, lead: HostFacts, snapshot: Snapshot) -> None:
    if not (plane := lead.kubernetes.control_plane):
        return
    server, its_names = urlsplit(plane.server), {name, *_names_of(node, lead)}
    if server.hostname in its_names:
        raise InputError(f"Every node reaches the API at the address of {name}, so it cannot be removed.", [name])
    planes = [n for n in snapshot.cluster.nodes.values() if n.is_control_plane] if snapshot.cluster else []
    staying = {alias for other in planes if other.name != node.name for alias in _names_of(other, lead)}
    for host in snapshot.hosts.values():
        config = host.files.get(HAPROXY_CONFIG, "")
        frontend = haproxy.frontend_on(config, server.port or 443)
        served = haproxy.servers_behind(config, frontend) if frontend else set()
        if served & its_names and not served & staying:
            problem = f"On {host.name}, your frontend {frontend} leads only to {name}. Add another control plane first."
            raise InputError(problem, [name])
    if plane.has_local_etcd and not snapshot.etcd:
        raise InputError(f"etcd on {lead.name} does not say who its members are, so {name} is left alone.", [name])


def _names_of(node: NodeFacts, lead: HostFacts) -> set[str]:
    rows = (line.partition("#")[0].split() for line in lead.files.get("/etc/hosts", "").splitlines())
    return {node.name, str(node.address), *(word for row in rows if row[:1] == [str(node.address)] for word in row)}
