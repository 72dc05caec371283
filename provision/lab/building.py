"""From the hosts as they are to the cluster that the inventory asks for."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from provision.decide.cluster import Decision, decide, without_resets
from provision.decide.existing import existing_cluster, no_cluster_error
from provision.decide.membership import node_name
from provision.decide.teardown import plan_teardown
from provision.decide.versions import unfinished_upgrade
from provision.engine.runner import Runner
from provision.facts.networking import local_routes
from provision.inventory.settings import Inventory
from provision.lab.addons import with_addons
from provision.lab.charts import with_charts
from provision.lab.commands import CommandWriter
from provision.lab.consent import Consent
from provision.lab.overrides import with_overrides
from provision.lab.session import Session
from provision.model.change import Wait
from provision.model.errors import ClusterError, ConsentError
from provision.model.snapshot import ClusterFacts, Snapshot
from provision.model.spec import ClusterSpec, Teardown

API_SECONDS = 120


@dataclass(frozen=True)
class Build:
    """A decided `up`, which has changed nothing so far."""

    session: Session
    snapshot: Snapshot
    decision: Decision
    teardown: Teardown
    why: str
    """Why hosts have to be reset."""

    @classmethod
    def decided(cls, session: Session, *, rebuild: bool, save: bool) -> "Build":
        inventory, local = session.inventory, local_routes()
        snapshot = session.survey(0 if rebuild else API_SECONDS)
        _check_that_the_rest_will_do(session, snapshot)
        decision = with_overrides(session, snapshot, decide(inventory, snapshot, local, rebuild))
        if session.unreachable and (decision.conflicts or decision.needs_consent):
            raise session.unreachable_error()
        why = "You asked for a rebuild." if rebuild else "Some hosts hold what is not of this cluster."
        if decision.conflicts:
            why = f"This needs a rebuild: {'; '.join(decision.conflicts)}."
            why += _hint_at_upgrade(inventory, snapshot)
            decision = decide(inventory, snapshot, local, rebuild=True, may_downgrade=False)
        elif not rebuild and (begun := unfinished_upgrade(snapshot.hosts[inventory.lead.name])):
            session.reporter.note(f"An upgrade is unfinished. `provision upgrade --kubernetes {begun}` ends it.", True)
        decision = with_addons(session, snapshot, decision, retire=True)
        decision = with_charts(session, snapshot, decision, retire=True)
        session.announce(decision, snapshot)
        teardown = plan_teardown(inventory, snapshot, decision.to_reset, save)
        return cls(session, snapshot, decision, replace(teardown, departures=decision.replaced), why)

    @classmethod
    def agreed(
        cls, session: Session, ask: Callable[[str], bool] | None, *, rebuild: bool, yes: bool, save: bool
    ) -> "Build":
        """Decided, and with consent for all that needs it."""
        build = cls.decided(session, rebuild=rebuild, save=save)
        session.expect_downloads(build.decision.cluster, build.teardown)
        if build.questions:  # All at once, since --yes agrees to all.
            Consent(yes, ask).require("\n".join(build.questions), [session.inventory.lead.name])
        if build.decision.needs_consent:
            Consent(rebuild and yes, ask, "--rebuild --yes").require_for(build.teardown, build.snapshot, build.why)
        return build

    @property
    def questions(self) -> list[str]:
        """What needs consent, though it resets nothing."""
        return list(filter(None, (self.decision.doubt, *self.decision.losses)))

    def plan(self, commands: bool = False) -> None:
        if self.session.inventory.bundle:
            self.session.expect_downloads(self.decision.cluster, self.teardown)
        for question in self.questions:
            self.session.reporter.note(f"{question} `up` asks first.", True)
        if self.decision.needs_consent:
            self.session.reporter.note(f"{self.why} `up` asks before it resets {', '.join(self.teardown.hosts)}.", True)
        plays = self.session.plays("up.yml") + self.session.plays("proven.yml")
        planned = self.session.runner(self.decision.cluster, self.teardown).plan(plays, self.snapshot)
        self.session.reporter.record(changes=tuple(p.record for p in planned if not isinstance(p.change, Wait)))
        if commands and self.session.reporter.result.changes:
            inventory = self.session.inventory
            writer = CommandWriter(
                inventory.path, self.session.workspace.directory / "manifests", bool(inventory.proxy), inventory.limit
            )
            self.session.reporter.record(commands=tuple(writer.commands(planned)))

    def apply(self, patience: float = 600) -> None:
        self.session.run_with_save("up.yml", self.teardown, replace(self.decision.cluster, patience=patience), patience)


def _hint_at_upgrade(inventory: Inventory, snapshot: Snapshot) -> str:
    wanted, existing = inventory.cluster.kubernetes, existing_cluster(inventory, snapshot)
    is_newer = wanted and existing and existing.version and existing.version.is_older_than(wanted)
    return " (`provision upgrade` changes the version and keeps the cluster.)" if is_newer else ""


def _check_that_the_rest_will_do(session: Session, snapshot: Snapshot) -> None:
    """A cluster that answers can do without a control plane of its own for a while. No other host may be missing."""
    nodes = snapshot.cluster.nodes if snapshot.cluster else {}
    if not all((node := nodes.get(node_name(host))) and node.is_control_plane for host in session.unreachable):
        raise session.unreachable_error()
    if session.unreachable:
        session.reporter.note(f"Going on without {', '.join(session.unreachable)}, which cannot be reached.", True)


def prepare(session: Session, *, refuse_conflicts: bool) -> None:
    cluster = _without_resetting(session, refuse_conflicts)
    session.expect_downloads(cluster)
    session.runner(cluster).run(session.plays("prepare.yml"))


def non_destructive_runner(session: Session, *, refuse_conflicts: bool) -> Runner:
    """A runner for playbooks that work towards the cluster but have no leave to reset anything."""
    return session.runner(_without_resetting(session, refuse_conflicts))


def _without_resetting(session: Session, refuse_conflicts: bool) -> ClusterSpec:
    snapshot = session.survey(API_SECONDS)
    decision = decide(session.inventory, snapshot, local_routes())
    if refuse_conflicts:
        decision = with_overrides(session, snapshot, decision)
    decision = with_addons(session, snapshot, decision, retire=refuse_conflicts)
    decision = with_charts(session, snapshot, decision, retire=refuse_conflicts)
    if decision.losses:
        raise ConsentError("\n".join([*decision.losses, "Nothing was changed. `provision up` asks, and does that."]))
    session.announce(decision, snapshot)
    if decision.doubt:
        raise ConsentError(f"{decision.doubt}\nNothing was changed. Correct cluster.name, or list those nodes.")
    if reasons := [*decision.conflicts, *(f"{name} holds what is not of this cluster" for name in decision.to_reset)]:
        text = f"`provision up` has to reset hosts first: {'; '.join(reasons)}."
        if refuse_conflicts:
            raise ConsentError(text, decision.to_reset)
        session.reporter.note(text, warning=True)
    return without_resets(decision, snapshot)


def require_api(session: Session) -> tuple[Snapshot, ClusterFacts]:
    snapshot, first = session.survey(API_SECONDS), session.inventory.lead.name
    if snapshot.cluster:
        return snapshot, snapshot.cluster
    if not snapshot.hosts[first].kubernetes.control_plane:
        raise no_cluster_error(session.inventory)
    no_quorum = snapshot.etcd and not any(member.healthy for member in snapshot.etcd)
    why = f"etcd has no quorum: more than half of its {len(snapshot.etcd)} members must run" if no_quorum else None
    raise ClusterError(
        f"The API server does not answer, so nothing was changed: {why or snapshot.api_error}.\n"
        "`provision doctor` looks for the cause.",
        [first],
    )
