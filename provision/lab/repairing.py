"""Repair what the doctor has found, prove the cluster again, and undo what did not help."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile

from provision.doctor.case import Case
from provision.doctor.cause import DeletePods, FirstTry
from provision.doctor.diagnose import UNKNOWN, Diagnosis, FoundCause, diagnose
from provision.doctor.symptoms import has_improved
from provision.engine.apply import Planned
from provision.lab.consent import Consent
from provision.lab.doctoring import Doctor, is_unknown, proof_scope
from provision.lab.session import Session
from provision.lab.undo import Undo
from provision.model.comparison import Difference
from provision.model.errors import ClusterError, ConsentError, TaskError
from provision.remote.pace import poll
from provision.verify.proof import Proof

_RESTART_SECONDS = 20
_SETTLE_SECONDS = 30
_TRIAL_SECONDS = 120

Plans = list[tuple[FoundCause, list[Planned]]]


@dataclass(frozen=True)
class Repairer:
    doctor: Doctor

    @property
    def session(self) -> Session:
        return self.doctor.session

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
            after = self._first_try(diagnosis, plans, seconds) or self._try(diagnosis, _only(plans, False), seconds)
            diagnosis = self.doctor.record(after)

    def _next_repairs(self, diagnosis: Diagnosis, tried: set[object], only: str | None) -> Plans:
        """An error that is only presumed is tried alone, so that its effect can be told. It waits for the sure errors,
        but not for warnings, whose repair could wipe out its traces."""
        untried = (f for f in diagnosis.found if _key(f) not in tried and only in (None, f.finding.code))
        plans = plan_repairs(self.session, diagnosis, untried)
        errors = [(found, plan) for found, plan in plans if found.is_error]
        if any(not found.is_presumed for found, _ in errors):
            return [(found, plan) for found, plan in plans if not found.is_presumed]
        return errors[:1] or plans

    def _first_try(self, before: Diagnosis, plans: Plans, seconds: float) -> Diagnosis | None:
        """None unless that alone has made the cluster work."""
        if not (first := _only(plans, True)):
            return None
        apply_repairs(self.session, first)
        with suppress(ClusterError):
            after = self._after_repairs(before.case, min(seconds, self.session.pace.timeout(_RESTART_SECONDS)))
            if not any(item.is_error for item in after.found):
                reporter, guess = self.session.reporter, first[0][0].finding
                reporter.note(f"A restart was enough, so this stays as it is: {guess.summary}")
                symptom = replace(guess, code=UNKNOWN.code, summary=guess.evidence[0], fix="Restart it.")
                reporter.record(repaired=(*reporter.result.repaired, symptom))
                return after
        return None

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
        try:
            after = self._after_repairs(before.case, seconds)
        except ClusterError:
            if not any(found.is_error and not found.is_presumed for found, _ in plans):  # Nothing speaks for it.
                self._take_back(undo, plans)
            raise
        after = diagnose(replace(after.case.examination, applications=examination.applications))
        is_better = not any(item.is_error for item in after.found) or has_improved(before.case, after.case)
        left = {_what(item) for item in after.found}
        cured = [f.finding for f, _ in plans if _what(f) not in left and (is_better or not f.is_presumed)]
        has_more_flaws = _flaws(before) and _flaws(after) - _flaws(before)  # Only both repairs together can help.
        has_lost_the_api = before.case.cluster and not after.case.cluster  # Then findings vanish without a cure.
        if (cured or is_better or has_more_flaws) and not has_lost_the_api:
            if not (cured or is_better):
                reporter.note(
                    f"That was not enough, but it stays, since this cannot work: {plans[0][0].finding.summary}"
                )
            reporter.record(repaired=(*reporter.result.repaired, *cured))
            return after
        self._take_back(undo, plans)
        if comparison := examination.comparison:
            cleared = (seen.subject for f, _ in plans for seen in f.sightings if isinstance(seen.subject, Difference))
            examination = replace(examination, comparison=replace(comparison, cleared=(*comparison.cleared, *cleared)))
        return diagnose(examination)

    def _take_back(self, undo: Undo, plans: Plans) -> None:
        undo.run()
        for found, _ in plans:
            what = f"{found.finding.summary} [{found.cause.code}]"
            self.session.reporter.note(
                f"The cluster was no better, so the repair of this is undone: {what}", warning=True
            )

    def _after_repairs(self, case: Case, seconds: float) -> Diagnosis:
        watch = self.session.watch
        if case.examination.unreachable or not case.lead:  # No proof can pass, so the rules alone have to tell.
            return poll(self.doctor.look, lambda seen: not is_unknown(seen), _SETTLE_SECONDS, every=2)
        expected = proof_scope(case, self.session.observer.hosts())  # Read again: a repair may have set a clock.
        try:
            with watch.over_proof():
                Proof(self.doctor.observer(case), expected, self.session.reporter, seconds, watch.look).run()
        except ClusterError:
            # A proof that fails for no reason that the rules can see is still a failure.
            if not (watch.diagnosis and any(item.is_error for item in watch.diagnosis.found)):
                raise
            return watch.diagnosis
        return self.doctor.look(self.session.reporter.result.checks)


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


def _only(plans: Plans, first_tries: bool) -> Plans:
    parts = ((f, [p for p in plan if isinstance(p.change, FirstTry) is first_tries]) for f, plan in plans)
    return [(found, part) for found, part in parts if part]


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
