"""Move pods off a node without taking a Deployment down, and take a node out of the cluster's own records."""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from provision.engine.task import task
from provision.facts.etcd import ETCD
from provision.files.package import script_in
from provision.model.change import API_IS_STARTING, Change, Wait
from provision.model.hosts import Role
from provision.model.paths import DRAINED_LABEL, KUBECTL
from provision.model.snapshot import ClusterFacts, NodeFacts, Pod, Snapshot
from provision.model.spec import ClusterSpec, Teardown

_DNS_PODS = f"{KUBECTL} -n kube-system get pods -l k8s-app=kube-dns"
_SPREAD_DNS = f"""\
if [ "$({_DNS_PODS} -o jsonpath='{{range .items[*]}}{{.spec.nodeName}}{{"\\n"}}{{end}}' | uniq -d)" ]; then
    {KUBECTL} -n kube-system delete --wait=false "$({_DNS_PODS} -o name | head -n 1)"
fi"""


def drain(name: str, snapshot: Snapshot, on: str | None = None) -> Change:
    moving = _moving(name, snapshot.cluster) if snapshot.cluster else {}
    # kubectl would evict all of a Deployment's pods at once, so where this node has them all, one goes ahead.
    ahead = [
        f"{namespace},{workload},{pods[0].name}"
        for (namespace, workload), pods in moving.items()
        if len(pods) > 1 and all(pod.node == name for pod in pods)
    ]
    settings = {
        "KUBECTL": KUBECTL,
        "NODE": name,
        "DRAINED": DRAINED_LABEL,
        "AHEAD": " ".join(ahead),
        "MOVING": " ".join(map(",".join, moving)),
    }
    return Change(
        script_in("tasks.cluster", "drain.sh", **settings),
        f"drain {name}",
        on=on,
        timeout=3600,
        retry_on=API_IS_STARTING,
        advice=f"{name} takes pods again. If a PodDisruptionBudget is in the way, give its workload room or delete it.",
    )


def uncordon(name: str, on: str) -> Change:
    patch = json.dumps({"metadata": {"labels": {DRAINED_LABEL: None}}, "spec": {"unschedulable": None}})
    ours = f"{KUBECTL} get nodes -l {DRAINED_LABEL} --field-selector metadata.name={shlex.quote(name)} -o name"
    script = f'ours=$({ours})\n[ -z "$ours" ] || {KUBECTL} patch "$ours" -p {shlex.quote(patch)}'
    return Change(script, f"uncordon {name}", on=on, retry_on=API_IS_STARTING)


def _moving(name: str, cluster: ClusterFacts) -> dict[tuple[str, str], list[Pod]]:
    """The ready pods of each workload that has one on this node which another node could take."""
    workloads = defaultdict(list)
    for pod in cluster.pods:
        if pod.ready and not pod.terminating and (pod.workload or "").startswith(("deployment/", "statefulset/")):
            workloads[pod.namespace, pod.workload or ""].append(pod)
    others = [node for node in cluster.nodes.values() if node.name != name and node.ready]
    return {
        key: pods
        for key, pods in workloads.items()
        if any(pod.node == name and _takes(node, pod) for pod in pods for node in others)
    }


def _takes(node: NodeFacts, pod: Pod) -> bool:
    taints = {taint.rpartition(":")[0] for taint in node.taints if not taint.endswith(":PreferNoSchedule")}
    return ("" in pod.tolerates or taints <= set(pod.tolerates)) and pod.node_selector.items() <= node.labels.items()


def pods_lost_in_a_drain(name: str, cluster: ClusterFacts) -> list[str]:
    running = (pod for pod in cluster.pods if pod.node == name and pod.phase not in ("Succeeded", "Failed"))
    return [pod.full_name for pod in running if not (pod.owner or pod.terminating)]


@task
def spread_dns(cluster: ClusterSpec) -> Iterator[Change]:
    """CoreDNS's pods all start on the first node that is Ready, and would all be lost with it."""
    joined = [node.name for node in cluster.nodes[1:] if node.joining and node.role is Role.CONTROL_PLANE]
    if joined and cluster.cni != "none":
        taints = f"{KUBECTL} get nodes {shlex.join([cluster.first_control_plane.name, *joined])} -o json"
        is_ready = f'nodes=$({taints}) && ! echo "$nodes" | grep -q node.kubernetes.io/not-ready'
        yield Wait(
            f"{is_ready} || exit 1",
            "the control planes to be Ready",
            on=cluster.first_control_plane.host,
            by_hand=f"until {is_ready}; do sleep 2; done",
            why="A pod can only move to a node that is Ready.",
        )
        yield Change(_SPREAD_DNS, "spread CoreDNS over two nodes", retry_on=API_IS_STARTING)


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
            predict=partial(_without, name),
        )


def _without(name: str, snapshot: Snapshot) -> Snapshot:
    if not snapshot.cluster:
        return snapshot
    nodes = {other: node for other, node in snapshot.cluster.nodes.items() if other != name}
    return replace(snapshot, cluster=replace(snapshot.cluster, nodes=nodes))
