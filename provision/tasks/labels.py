"""Labels on the cluster's nodes."""

import shlex
from collections.abc import Iterator

from provision.engine.task import task
from provision.model.change import API_IS_STARTING, Change
from provision.model.inventory import Role
from provision.model.paths import KUBECTL
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec

_ROLE = "node-role.kubernetes.io/"


@task
def label_workers(cluster: ClusterSpec, snapshot: Snapshot) -> Iterator[Change]:
    """The ROLES column of `kubectl get nodes` comes from a label that a node may not give itself."""
    seen = snapshot.cluster.nodes.values() if snapshot.cluster else ()
    have_a_role = {node.name for node in seen if any(label.startswith(_ROLE) for label in node.labels)}
    if names := [node.name for node in cluster.nodes if node.role is Role.WORKER and node.name not in have_a_role]:
        yield Change(
            f"{KUBECTL} label node {shlex.join(names)} {_ROLE}worker= --overwrite",
            f"give {', '.join(names)} the role worker",
            retry_on=f"{API_IS_STARTING}|not found",  # A kubelet registers just after its join.
            outdates="nothing",  # Only this task reads the label.
        )
