"""Name the root causes, repair them on request, and prove the cluster again."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from provision.doctor.case import Case
from provision.doctor.cause import DeletePods
from provision.doctor.diagnose import UNKNOWN, Diagnosis, FoundCause, diagnose
from provision.doctor.report import write_report
from provision.doctor.symptoms import has_improved
from provision.engine.apply import Planned
from provision.facts.applications import observe_applications
from provision.facts.observer import Observer
from provision.facts.routes import observe_routes
from provision.lab.consent import Consent
from provision.lab.session import Session
from provision.lab.undo import Undo
from provision.model.comparison import Difference
from provision.model.errors import ClusterError, ConsentError, TaskError
from provision.model.host_facts import HostFacts, Kubernetes
from provision.model.result import Check, ClusterInfo, NodeInfo
from provision.remote.pace import poll
from provision.verify.convergence import ProofScope
from provision.verify.probes import ordinary_tolerations, probes_on
from provision.verify.proof import Proof
from provision.verify.traffic import send_traffic

_BOOT_SECONDS = 180
_SECOND_LOOK_SECONDS = 5
_PROBE_SECONDS = 45
_SETTLE_SECONDS = 30
_TRIAL_SECONDS = 120

Plans = list[tuple[FoundCause, list[Planned]]]


@dataclass(frozen=True)
class Doctor:
    session: Session
    report: Path | None

    def diagnose(self, probe: bool, namespaces: Iterable[str]) -> Diagnosis:
        reporter = self.session.reporter
        with reporter.step("Examine the hosts"):
            diagnosis = poll(self._look, lambda seen: not self._is_booting(seen), _BOOT_SECONDS, every=3)
            if _is_unknown(diagnosis):  # It may only have been caught in the middle of a restart.
                diagnosis = poll(self._look, lambda seen: not _is_unknown(seen), _SECOND_LOOK_SECONDS, every=2)
        if probe and diagnosis.case.cluster and not any(item.is_error for item in diagnosis.found):
            with reporter.step("Send traffic"):
                diagnosis = self._probed(diagnosis.case)
        if diagnosis.is_in_doubt:
            with reporter.step("Compare with kubeadm's"):
                diagnosis = self.session.watch.deeper(diagnosis)
        if diagnosis.case.cluster:
            with reporter.step("Check applications", quiet=not namespaces):
                diagnosis = self._with_applications(diagnosis, namespaces)
        return self._record(diagnosis)

    def _with_applications(self, diagnosis: Diagnosis, namespaces: Iterable[str]) -> Diagnosis:
        case = diagnosis.case
        assert case.lead
        kubectl = self._observer(case).kubectl
        broken = [item for name in namespaces for item in observe_applications(kubectl, name)]
        if not any(item.is_error for item in diagnosis.found):  # On a broken cluster, every route leads nowhere.
            broken += observe_routes(kubectl, case.details.api_versions, case.lead.vitals.now)
        return diagnose(replace(case.examination, applications=tuple(broken))) if broken else diagnosis

    def fix(self, diagnosis: Diagnosis, consent: Consent, seconds: float, only: str | None = None) -> None:
        """A cure can uncover the next cause, as when the API server answers again. Each is tried once."""
        tried: set[object] = set()
        while plans := self._next_repairs(diagnosis, tried, only):
            try:
                consent.require(_question(plans), (p.record.host for _, plan in plans for p in plan))
            except ConsentError:
                if not tried:
                    raise
                return
            tried.update(_key(found) for found, _ in plans)
            diagnosis = self._record(self._try(diagnosis, plans, seconds))

    def _next_repairs(self, diagnosis: Diagnosis, tried: set[object], only: str | None) -> Plans:
        """An error that is only presumed is tried alone, so that its effect can be told. It waits for the sure errors,
        but not for warnings, whose repair could wipe out its traces."""
        untried = (f for f in diagnosis.found if _key(f) not in tried and only in (None, f.finding.code))
        plans = plan_repairs(self.session, diagnosis, untried)
        errors = [(found, plan) for found, plan in plans if found.is_error]
        if any(not found.is_presumed for found, _ in errors):
            return [(found, plan) for found, plan in plans if not found.is_presumed]
        return errors[:1] or plans

    def _try(self, before: Diagnosis, plans: Plans, seconds: float) -> Diagnosis:
        """Repair and prove. If the cluster is no better, undo."""
        reporter, examination = self.session.reporter, before.case.examination
        undo = Undo.before(self.session, [planned for _, plan in plans for planned in plan])
        try:
            apply_repairs(self.session, plans)
        except TaskError:
            if len(plans) == 1:  # Otherwise the repairs before it would go too.
                undo.run()
            raise
        if examination.comparison:  # There may be more to try, so a miss must not take long.
            seconds = min(seconds, self.session.pace.timeout(_TRIAL_SECONDS))
        after = self._after_repairs(before.case, seconds)
        after = diagnose(replace(after.case.examination, applications=examination.applications))
        is_better = not any(item.is_error for item in after.found) or has_improved(before.case, after.case)
        left = {_what(item) for item in after.found}
        cured = [f.finding for f, _ in plans if _what(f) not in left and (is_better or not f.is_presumed)]
        flaws = _flaws(before)
        has_more_flaws = flaws and _flaws(after) - flaws  # Only both repairs together can help.
        if cured or is_better or (has_more_flaws and (after.case.cluster or not before.case.cluster)):
            reporter.record(repaired=(*reporter.result.repaired, *cured))
            return after
        undo.run()
        for found, _ in plans:
            what = f"{found.finding.summary} [{found.cause.code}]"
            reporter.note(f"The cluster was no better, so the repair of this is undone: {what}", warning=True)
        if comparison := examination.comparison:
            cleared = (seen.subject for f, _ in plans for seen in f.sightings if isinstance(seen.subject, Difference))
            examination = replace(examination, comparison=replace(comparison, cleared=(*comparison.cleared, *cleared)))
        return diagnose(examination)

    def _look(self, traffic: Iterable[Check] = ()) -> Diagnosis:
        return diagnose(replace(self.session.watch.examiner.examine(), traffic=tuple(traffic)))

    def _is_booting(self, diagnosis: Diagnosis) -> bool:
        """For a while after a boot, much fails that is only starting."""
        young = [m.name for m in diagnosis.case.members if m.vitals.kernel.seconds_since_boot < _BOOT_SECONDS]
        errors = [item for item in diagnosis.found if item.is_error and item.cause.code != "host-unreachable"]
        kubelets = (machine.facts.service("kubelet") for machine in diagnosis.case.members)
        starting = any(unit.starting for unit in kubelets) or any(item.cause is UNKNOWN for item in errors)
        if booting := bool(young and errors and starting and not any(item.cause.permanent for item in errors)):
            self.session.reporter.progress(
                f"{young[0]} has just booted: {errors[0].finding.summary.rpartition(': ')[2]}"
            )
        return booting

    def _probed(self, case: Case) -> Diagnosis:
        """Many faults leave every pod Running. The second examination also finds what the probes made the logs say."""
        expected = _expected(case, case.examination.snapshot.hosts)
        if not expected.has_pod_network:
            return diagnose(case.examination)
        try:
            with probes_on(self._observer(case).kubectl, expected.hosts, ordinary_tolerations(case.cluster)) as probes:
                checks = send_traffic(probes, expected, _PROBE_SECONDS, self.session.reporter.progress)
        except ClusterError as error:
            checks = [Check("probe-pods", False, error.message)]
        self.session.reporter.record(checks=tuple(checks))
        if all(check.ok for check in checks):
            return diagnose(replace(case.examination, traffic=tuple(checks)))
        after = self.session.watch.examiner.examine()
        counts = {
            name: vitals.kernel.udp_checksum_errors - case.machines[name].vitals.kernel.udp_checksum_errors
            for name, vitals in after.vitals.items()
            if name in case.machines
        }
        risen = {name: count for name, count in counts.items() if count > 0}
        return diagnose(replace(after, traffic=tuple(checks), new_checksum_errors=risen))

    def _after_repairs(self, case: Case, seconds: float) -> Diagnosis:
        watch = self.session.watch
        if case.examination.unreachable or not case.lead:  # No proof can pass, so the rules alone have to tell.
            return poll(self._look, lambda seen: not _is_unknown(seen), _SETTLE_SECONDS, every=2)
        expected = _expected(case, self.session.observer.hosts())  # Read again: a repair may have set a clock.
        try:
            with watch.over_proof():
                Proof(self._observer(case), expected, self.session.reporter, seconds, watch.look).run()
        except ClusterError:
            # A proof that fails for no reason that the rules can see is still a failure.
            if not (watch.diagnosis and any(item.is_error for item in watch.diagnosis.found)):
                raise
            return watch.diagnosis
        return self._look(self.session.reporter.result.checks)

    def _observer(self, case: Case) -> Observer:
        assert case.lead
        return Observer({case.lead.name: self.session.fleet[case.lead.name]}, case.lead.name, self.session.pace)

    def _record(self, diagnosis: Diagnosis) -> Diagnosis:
        repairable = [found.cause.code for found, _ in plan_repairs(self.session, diagnosis, diagnosis.found)]
        self.session.reporter.record(
            findings=diagnosis.findings,
            unchecked=diagnosis.unchecked,
            cluster=described(diagnosis.case, self.session.inventory.cluster.name),
            repairable=tuple(repairable),
        )
        if self.report:
            write_report(self.report, diagnosis)
        return diagnosis


def plan_repairs(session: Session, diagnosis: Diagnosis, found: Iterable[FoundCause]) -> Plans:
    return [(item, plan) for item in found if (plan := item.plan_repair(diagnosis.case, session.inventory))]


def apply_repairs(session: Session, plans: Plans) -> None:
    afterwards: list[Planned] = []
    try:
        for found, plan in plans:
            mending = list(takewhile(lambda planned: not isinstance(planned.change, DeletePods), plan))
            with session.reporter.step(f"Repair {found.cause.code}", counts_changes=True, quiet=True):
                session.applier().apply(mending)
            afterwards += plan[len(mending) :]
    finally:  # A repair that has been made leaves no finding, so a later run would not finish it.
        with session.reporter.step("Recreate pods", counts_changes=True, quiet=True):
            session.applier().apply(afterwards)


def prove_with_repairs(session: Session, seconds: float, cni: str) -> None:
    """For `up`, which cures what it manages without asking."""
    try:
        session.prove(seconds, cni)
    except ClusterError:
        diagnosis = session.watch.diagnosis
        errors = diagnosis.known_errors if diagnosis else ()
        own = [item for item in errors if item.cause.is_repaired_by_up]
        if not (diagnosis and (plans := plan_repairs(session, diagnosis, own))):
            raise
        apply_repairs(session, plans)
        session.reporter.record(findings=(), repaired=tuple(found.finding for found, _ in plans))
        session.prove(seconds, cni)


def described(case: Case, name: str) -> ClusterInfo | None:
    if not (plane := case.control_plane):
        return None
    nodes = (NodeInfo(m.name, "control-plane" if m.is_control_plane else "worker", m.lab_address) for m in case.members)
    pods = next(iter(case.pod_ranges), None)
    return ClusterInfo(name, str(plane.version), case.cni, pods, plane.service_cidr, tuple(nodes))


def _expected(case: Case, facts: Mapping[str, HostFacts]) -> ProofScope:
    hosts = {machine.node_name: facts[machine.name] for machine in case.members}
    for node in case.nodes if case.lead else ():
        if case.host_of(node.name) not in case.machines and case.lead:  # Of this one, only the API can tell.
            lead = facts[case.lead.name]
            system = replace(lead.system, boot_id=node.boot_id)
            hosts[node.name] = replace(lead, name=node.name, system=system, kubernetes=Kubernetes())
    return ProofScope(hosts, has_pod_network=not case.cni == case.examination.expected.cni == "none")


def _is_unknown(diagnosis: Diagnosis) -> bool:
    return any(item.cause is UNKNOWN for item in diagnosis.found)


def _what(found: FoundCause) -> object:
    """One code stands for every wrong value of a component."""
    subject = found.sightings[0].subject
    return str(subject) if isinstance(subject, Difference) else found.cause.code


def _flaws(diagnosis: Diagnosis) -> set[str]:
    subjects = (seen.subject for found in diagnosis.found for seen in found.sightings)
    return {str(subject) for subject in subjects if isinstance(subject, Difference) and subject.flaw}


def _key(found: FoundCause) -> object:
    return _what(found), found.finding.hosts


def _question(plans: Plans) -> str:
    lines = ["These repairs reset nothing, and keep a copy of each file and object that they change:"]
    for found, plan in plans:
        finding = found.finding
        lines.append(f"  {', '.join(finding.hosts)}: {finding.summary} [{finding.code}]")
        lines += [f"    {planned.record.host}: {planned.record.summary}" for planned in plan]
    return "\n".join(lines)
