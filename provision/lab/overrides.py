"""The `kubeadm` overrides' part in a run: check them, and compare them with the cluster that is there."""

from dataclasses import replace
from functools import cache, partial

from provision.decide.cluster import Decision
from provision.facts.kubeadm_config import config_mistakes, generated_static_pods, observe_stored_config
from provision.lab.session import Session
from provision.model.errors import InputError
from provision.model.result import Note
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec
from provision.remote.fleet import in_parallel
from provision.tasks.cluster.kubeadm_config import config_to_validate
from provision.tasks.cluster.override_edits import OverrideEdits
from provision.tasks.cluster.overrides import applied_on, record_of


def with_overrides(session: Session, snapshot: Snapshot, decision: Decision) -> Decision:
    """Gives each member what has to change on it, or the decision a conflict for what cannot."""
    cluster = decision.cluster
    lead, members = snapshot.hosts[cluster.first_control_plane.host], [n for n in cluster.nodes if not n.joining]
    applied = [applied_on(snapshot.hosts[node.host], lead) for node in members]
    differ = any(record != record_of(cluster, record.ran_init) for record in applied)
    if differ or decision.to_reset:
        _check(session, snapshot, cluster)
    if decision.conflicts or not (members and (cluster.kubeadm or differ or cluster.endpoint)):
        return decision
    if not snapshot.cluster:
        note = Note("The API server does not answer, so changes to `kubeadm` wait for the next `up`.", warning=True)
        return replace(decision, notes=(*decision.notes, note)) if differ else decision
    stored = observe_stored_config(session.observer.kubectl)
    with_addons = replace(cluster, addons=(*cluster.addons, *(session.inventory.addons or ())))  # MetalLB has a say.
    edits = [
        OverrideEdits(
            with_addons, node, snapshot, stored, cache(partial(generated_static_pods, session.fleet[node.host]))
        )
        for node in members
    ]
    if conflicts := tuple(dict.fromkeys(conflict for each in edits for conflict in each.conflicts())):
        return replace(decision, conflicts=conflicts)
    planned = dict(in_parallel(lambda each: (each.node.host, each.reconfiguration()), edits))
    nodes = tuple(replace(node, reconfiguration=planned.get(node.host)) for node in cluster.nodes)
    return replace(decision, cluster=replace(cluster, nodes=nodes))


def _check(session: Session, snapshot: Snapshot, cluster: ClusterSpec) -> None:
    """A misspelt key must not cost a rebuild. The command that finds it came with 1.28."""
    lead = cluster.first_control_plane.host
    kubeadm = snapshot.hosts[lead].programs.get("kubeadm")
    if not (cluster.kubeadm and kubeadm and kubeadm.series == cluster.kubernetes.series >= (1, 28)):
        return
    if mistakes := config_mistakes(session.fleet[lead], config_to_validate(cluster, kubeadm)):
        raise InputError("\n".join(["kubeadm refuses what the inventory has under `kubeadm`:", *mistakes]))
