"""For commands that work on the cluster that is there, whatever else the inventory asks for."""

from provision.decide.existing import existing_cluster
from provision.inventory.settings import ClusterSettings
from provision.lab.building import API_SECONDS
from provision.lab.session import Session
from provision.model.errors import ClusterError
from provision.model.hosts import Host, Role
from provision.model.snapshot import ClusterFacts, Snapshot


def as_it_is(session: Session) -> Session:
    """With only the members and no settings of its own, the inventory means the cluster as it now is."""
    inventory = session.inventory
    if not (existing := existing_cluster(inventory, Snapshot(session.observer.hosts()))):
        raise session.no_cluster_error()

    def unset(host: Host) -> Host:
        if host.role is not Role.LOAD_BALANCER:
            return host.model_copy(update={"node_ip": None})
        return host if inventory.cluster.endpoint else host.model_copy(update={"listen_port": None})

    inventory = inventory.without([host.name for host in inventory.nodes if host.name not in existing.members])
    kept = {"name": inventory.cluster.name, "untaint": inventory.cluster.untaint, "endpoint": existing.endpoint}
    changes = {"cluster": ClusterSettings().model_copy(update=kept), "hosts": tuple(map(unset, inventory.hosts))}
    return session.with_inventory(inventory.model_copy(update=changes))


def answering(session: Session) -> tuple[Snapshot, ClusterFacts]:
    snapshot, first = session.survey(API_SECONDS), session.inventory.control_planes[0].name
    if snapshot.cluster:
        return snapshot, snapshot.cluster
    if not snapshot.hosts[first].kubernetes.control_plane:
        raise session.no_cluster_error()
    no_quorum = snapshot.etcd and not any(member.healthy for member in snapshot.etcd)
    why = f"etcd has no quorum: more than half of its {len(snapshot.etcd)} members must run" if no_quorum else None
    raise ClusterError(
        f"The API server does not answer, so nothing was changed: {why or snapshot.api_error}.\n"
        "`provision doctor` looks for the cause.",
        [first],
    )
