"""Keep the labels and taints that the inventory gives its hosts."""

import shlex
from collections.abc import Iterator
from functools import partial

from provision.engine.task import task
from provision.model.change import API_IS_STARTING, Change, Later, NotYetError, now_or_later
from provision.model.marks import MARKS_ANNOTATION
from provision.model.paths import KUBECTL
from provision.model.records import AppliedMarks
from provision.model.snapshot import NodeFacts, Snapshot
from provision.model.spec import ClusterSpec, NodeSpec


@task
def label_and_taint(cluster: ClusterSpec, snapshot: Snapshot) -> Iterator[Change]:
    """A pod can choose a node by its labels, and a taint keeps off the pods that do not tolerate it."""
    for node in cluster.nodes:
        name, resolve = f"the node {node.name}", partial(_script_for, node)
        if not (node.labels or node.taints) and (node.joining or not _seen(node, snapshot)):
            continue
        # The Node that a joining host has now is of a cluster that is about to go.
        if script := Later(name, resolve) if node.joining else now_or_later(name, resolve, snapshot):
            by_hand = [_verb("label", node, _label_words(node)), _verb("taint", node, [*map(str, node.taints)])]
            yield Change(
                script,
                f"give {node.name} the inventory's labels and taints",
                retry_on=f"{API_IS_STARTING}|has been modified",
                by_hand=None if isinstance(script, str) else "\n".join(filter(None, by_hand)),
                outdates="cluster",
            )


def _seen(node: NodeSpec, snapshot: Snapshot) -> NodeFacts | None:
    return snapshot.cluster.nodes.get(node.name) if snapshot.cluster else None


def _script_for(node: NodeSpec, snapshot: Snapshot) -> str:
    if not (seen := _seen(node, snapshot)):
        raise NotYetError
    old, taints = seen.marks, {taint.name: taint for taint in node.taints}
    labels_to_set = [key for key, value in node.labels.items() if seen.labels.get(key) != value]
    taints_to_set = [name for name, taint in taints.items() if seen.taint_values.get(name) != taint.value]
    # One that somebody had given the same value stays theirs.
    new = AppliedMarks(
        labels=tuple(sorted({*labels_to_set, *(key for key in old.labels if key in node.labels)})),
        taints=tuple(sorted({*taints_to_set, *(name for name in old.taints if name in taints)})),
        listed_taints=tuple(sorted(taints)),
    )
    record = shlex.quote(f"{MARKS_ANNOTATION}={new.model_dump_json()}")
    # In this order, whatever of ours is on the node is in its record, wherever the script is cut off.
    lines = [
        _verb("label", node, [f"{key}-" for key in old.labels if key in seen.labels and key not in node.labels]),
        _verb("taint", node, [f"{name}-" for name in old.taints if name in seen.taints and name not in taints]),
        f"{KUBECTL} annotate node {shlex.quote(node.name)} {record} --overwrite" if new != old else "",
        _verb("label", node, [f"{key}={node.labels[key]}" for key in labels_to_set]),
        _verb("taint", node, [str(taints[name]) for name in taints_to_set]),
    ]
    return "\n".join(filter(None, lines))


def _label_words(node: NodeSpec) -> list[str]:
    return [f"{key}={value}" for key, value in node.labels.items()]


def _verb(verb: str, node: NodeSpec, words: list[str]) -> str:
    return f"{KUBECTL} {verb} node {shlex.join([node.name, *words])} --overwrite" if words else ""
