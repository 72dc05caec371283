"""Take a machine out of the cluster's own records. These run on a control plane that stays."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from provision.engine.task import task
from provision.facts.etcd import ETCD
from provision.model.change import API_IS_STARTING, Change
from provision.model.paths import KUBECTL
from provision.model.snapshot import Snapshot
from provision.model.spec import Teardown
from provision.tasks.draining import drain


@task
def drain_departing(snapshot: Snapshot, teardown: Teardown) -> Iterator[Change]:
    """Move the pods off a node before it leaves. A dead one has none that run."""
    for departure in teardown.departures:
        seen = snapshot.cluster.nodes.get(departure.name) if snapshot.cluster else None
        if snapshot.cluster and seen and seen.ready and not snapshot.cluster.is_silent(seen.name):
            yield drain(seen.name, snapshot)


@task
def remove_etcd_members(teardown: Teardown) -> Iterator[Change]:
    """etcd counts a member towards its quorum until it is told otherwise, and admits no other in its place."""
    for departure in teardown.departures:
        for member in (str(int(member)) for member in departure.etcd_members):
            is_listed = f"""echo "$members" | grep -q '"ID":"{member}"'"""
            script = f"{ETCD}\nmembers=$(etcd list {{}})\n! {is_listed} || etcd remove '{json.dumps({'ID': member})}'"
            # etcd refuses for a few seconds after any member has connected.
            yield Change(script, f"remove the etcd member of {departure.name}", retry_on="curl: ")


@task
def delete_nodes(teardown: Teardown) -> Iterator[Change]:
    """No machine can join under the name of a Node that is still there."""
    for name in (departure.name for departure in teardown.departures if departure.has_node):
        quoted = shlex.quote(name)
        yield Change(
            f"{KUBECTL} delete node {quoted} --ignore-not-found\n"
            # No kubelet will confirm, and until they are gone a StatefulSet does not replace them.
            f"{KUBECTL} delete pods --all-namespaces --field-selector spec.nodeName={quoted} --force --wait=false",
            f"delete the Node {name}",
            retry_on=API_IS_STARTING,
            foresee=partial(_without, name),
        )


def _without(name: str, snapshot: Snapshot) -> Snapshot:
    if not snapshot.cluster:
        return snapshot
    nodes = {other: node for other, node in snapshot.cluster.nodes.items() if other != name}
    return replace(snapshot, cluster=replace(snapshot.cluster, nodes=nodes))
