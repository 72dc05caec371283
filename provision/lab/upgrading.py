"""Move a running cluster to the next version."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date

from provision.decide.cluster import decide
from provision.decide.refusals import check_fit
from provision.decide.runtimes import runtime_remarks
from provision.decide.teardown import plan_teardown
from provision.decide.versions import (
    aimed_at,
    check_replaceable,
    choose_target,
    running_versions,
    unfinished_upgrade,
    version_remarks,
)
from provision.engine.steps import Play, Step
from provision.engine.task import Task
from provision.facts.networking import local_routes
from provision.lab.building import require_api
from provision.lab.consent import Consent
from provision.lab.session import Session
from provision.model.errors import ClusterError, InputError, TaskError
from provision.model.hosts import Role
from provision.model.snapshot import ClusterFacts
from provision.model.spec import ClusterSpec, Teardown
from provision.tasks.cluster.draining import pods_lost_in_a_drain
from provision.tasks.cluster.unfinished import mark_upgraded
from provision.tasks.cluster.upgrade import upgrade_kubeadm


def upgrade(asked: Session, consent: Consent, save: bool, seconds: float, get_ready: Callable[[], None]) -> Session:
    """Returns the session of the cluster as it is. `get_ready` is called once the upgrade is known to be allowed."""
    snapshot, facts = require_api(asked)
    session = asked.for_running_cluster()
    lead = session.inventory.lead.name
    begun = unfinished_upgrade(snapshot.hosts[lead])
    target = choose_target(asked.inventory.cluster.kubernetes, begun, *running_versions(snapshot))
    decision = decide(session.inventory, snapshot, local_routes())
    cluster = aimed_at(decision.cluster, target, snapshot)
    session.announce(decision, snapshot)
    if not (behind := [node for node in cluster.nodes if node.needs_upgrade]):
        session.reporter.note(f"Every node runs Kubernetes {target} already.")
        return session
    resuming = target == begun  # An earlier upgrade's marker stays if its proof failed.
    _check_nodes(cluster, facts, resuming)
    check_replaceable(snapshot.hosts[node.host] for node in behind)
    check_fit(cluster, snapshot, [node.host for node in cluster.nodes if not node.needs_upgrade])
    for note in (*version_remarks(target, cluster.cni, date.today()), *runtime_remarks(cluster, snapshot)):
        session.reporter.emit(note)
    if session.courier:  # A bundle of another version is refused here.
        session.courier.expect(cluster, snapshot, [])
    if bare := [pod for node in behind for pod in pods_lost_in_a_drain(node.name, facts)]:
        question = f"Draining the nodes deletes these pods, which nothing starts again: {', '.join(bare)}."
        consent.require(question, [node.host for node in behind])

    get_ready()
    if target.patch is None:  # The newest kubeadm of that minor settles the patch, for every node.
        session.runner(cluster).run([_play("Install the new kubeadm", lead, upgrade_kubeadm)])
        if not (installed := session.observer.hosts()[lead].programs.get("kubeadm")) or not target.accepts(installed):
            raise TaskError(f"{lead}: kubeadm {target} was installed, but {installed} comes first on the PATH.", [lead])
        cluster = aimed_at(cluster, installed, snapshot)
    hosts = [node.host for node in cluster.nodes]
    teardown = Teardown() if resuming else replace(plan_teardown(session.inventory, snapshot, hosts, save), hosts=())
    session.run_with_save("upgrade.yml", teardown, cluster, seconds)
    return session


def finish(session: Session) -> None:
    lead = session.inventory.lead.name
    session.runner().run([_play("Record the result", lead, mark_upgraded, quiet=True)])


def _play(name: str, host: str, task: Task, quiet: bool = False) -> Play:
    return Play(name, ((host,),), (Step(name=task.name, task=task),), quiet)


def _check_nodes(cluster: ClusterSpec, facts: ClusterFacts, resuming: bool) -> None:
    if missing := [other.name for other in cluster.other_nodes if other.role is Role.CONTROL_PLANE]:
        raise InputError(
            f"All control planes are upgraded together, and the inventory lacks {', '.join(missing)}. "
            "List it, or take it out with `provision remove`."
        )
    down = [node.host for node in cluster.nodes if node.name not in facts.nodes or not facts.nodes[node.name].ready]
    if down and not resuming and cluster.cni != "none":
        raise ClusterError(f"Not Ready, so nothing was changed: {', '.join(down)}. `provision doctor` says why.", down)
