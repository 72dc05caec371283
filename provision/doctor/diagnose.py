"""Run the rules, drop what is only a symptom, and put the deepest cause first."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from provision.doctor.case import Case
from provision.doctor.cause import Cause, DeletePods, Layer, OutOfReachError, RepairContext, Sighting
from provision.doctor.causes import CAUSES
from provision.doctor.symptoms import cluster_symptoms, local_symptom
from provision.engine.apply import Planned
from provision.inventory.settings import Inventory
from provision.model.errors import ProvisionError
from provision.model.examination import Examination
from provision.model.result import ChangeRecord, Finding
from provision.model.secrets import scrubbed

UNKNOWN = Cause(
    "unknown-cause",
    Layer.WORKLOAD,
    fix="Start from the evidence. `provision doctor --report FILE` writes what a forum will ask for.",
    explanation="Something fails, and no rule fits. The finding names the lowest layer that fails (host, runtime, "
    "kubelet, static pod, API, CNI, DNS), with that part's own last errors.",
    find=lambda _: (),
)
CODES = {**CAUSES, UNKNOWN.code: UNKNOWN}

_SEVERITIES = ("error", "warning", "info")
_EVIDENCE_LINES = 12


@dataclass(frozen=True)
class FoundCause:
    """One cause's sightings, which make one finding."""

    cause: Cause
    sightings: Sequence[Sighting]

    @property
    def finding(self) -> Finding:
        first = min(self.sightings, key=lambda seen: _SEVERITIES.index(seen.severity))
        hosts = tuple(dict.fromkeys(seen.host for seen in self.sightings))
        evidence = dict.fromkeys(
            scrubbed(f"{seen.host}: {line}" if len(hosts) > 1 else line)
            for seen in self.sightings
            for line in ([] if seen.summary == first.summary else [seen.summary]) + list(seen.evidence)
        )
        lines = tuple(evidence)[:_EVIDENCE_LINES]
        fix = scrubbed(first.advice or self.cause.fix)
        return Finding(self.cause.code, first.severity, hosts, scrubbed(first.summary), lines, fix)

    @property
    def is_error(self) -> bool:
        return any(seen.severity == "error" for seen in self.sightings)

    @property
    def is_presumed(self) -> bool:
        return any(seen.is_presumed for seen in self.sightings)

    def plan_repair(self, case: Case, inventory: Inventory) -> list[Planned]:
        """What several hosts need done to the cluster is done once. A sighting with its own advice is left alone."""
        if not self.cause.its_repair or case.is_rootless:
            return []
        planned: dict[object, Planned] = {}
        afterwards: dict[object, Planned] = {}
        for seen in (seen for seen in self.sightings if not seen.advice and seen.severity != "info"):
            # A file that does not parse, or a fact that is missing, costs the repair and not the diagnosis.
            with suppress(OutOfReachError, ProvisionError, ValueError, LookupError):
                part = planned
                for change in list(self.cause.its_repair(RepairContext(case, seen, inventory))):
                    # Deletions of pods, and what follows them, wait until every host is repaired.
                    part = afterwards if isinstance(change, DeletePods) else part
                    record = ChangeRecord(change.on or seen.host, self.cause.code, change.summary)
                    part.setdefault((record, change.script, change.stdin), Planned(record, change))
        return list((planned | afterwards).values())


@dataclass(frozen=True)
class Diagnosis:
    case: Case
    found: Sequence[FoundCause]
    unchecked: tuple[str, ...]

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(item.finding for item in self.found)

    @property
    def known_errors(self) -> list[FoundCause]:
        return [item for item in self.found if item.is_error and item.cause is not UNKNOWN]

    @property
    def is_in_doubt(self) -> bool:
        """Something fails, and no rule is sure why."""
        errors = [item for item in self.found if item.is_error]
        is_unknown = any(item.cause is UNKNOWN for item in errors)
        return bool(self.case.members and errors) and (is_unknown or all(item.is_presumed for item in errors))


def diagnose(examination: Examination) -> Diagnosis:
    case, failed = Case(examination), []
    sightings: list[tuple[Cause, Sighting]] = []
    for cause in CAUSES.values():
        try:
            sightings += [(cause, seen) for seen in cause.find(case)]
        except (ValueError, LookupError, TypeError) as error:  # A broken host can say anything; the rest still counts.
            failed.append(scrubbed(f"{cause.code}: the facts made no sense to this rule ({error!r})"))
    errors = [(cause, seen) for cause, seen in sightings if seen.severity == "error"]
    roots = [
        (cause, seen)
        for cause, seen in sightings
        if not any(error.host == seen.host and deeper.accounts_for(cause) for deeper, error in errors)
    ]
    roots = _without_needless_guesses(roots)
    found = [
        (cause.layer, FoundCause(cause, own))
        for cause in CAUSES.values()
        if (own := [c for r, c in roots if r is cause])
    ]
    found += _unexplained(case, [(cause, seen) for cause, seen in roots if seen.severity == "error"])
    found.sort(key=lambda pair: (_SEVERITIES.index(pair[1].finding.severity), pair[0]))
    return Diagnosis(case, [item for _, item in found], (*_unchecked(case), *failed))


def _without_needless_guesses(roots: list[tuple[Cause, Sighting]]) -> list[tuple[Cause, Sighting]]:
    """An error in the layer of a symptom, or below it, explains it better than a guess does."""
    known = [cause.layer for cause, seen in roots if seen.severity == "error" and not seen.is_a_guess]
    return [
        (cause, seen)
        for cause, seen in roots
        if seen.guessed_from is None or all(layer > seen.guessed_from for layer in known)
    ]


def _unexplained(case: Case, errors: list[tuple[Cause, Sighting]]) -> Iterator[tuple[Layer, FoundCause]]:
    """A host's own parts are judged unless a cause lies under them. Any cause may be behind what the API shows."""
    symptoms = [
        symptom
        for machine in case.machines.values()
        if (symptom := local_symptom(machine))
        and not any(
            seen.host == machine.name and cause.layer <= max(symptom[0], Layer.KUBELET) for cause, seen in errors
        )
    ]
    lost = case.examination.unreachable
    if not symptoms and all(seen.host in lost for _, seen in errors):
        symptoms = [(layer, seen) for layer, seen in cluster_symptoms(case) if not lost or _is_own(case, layer, seen)]
    if symptoms:
        lowest = min(layer for layer, _ in symptoms)
        yield lowest, FoundCause(UNKNOWN, [seen for layer, seen in symptoms if layer is lowest])


def _is_own(case: Case, layer: Layer, seen: Sighting) -> bool:
    """With a host down, anything that crosses nodes fails because of that."""
    return seen.host in case.machines and layer <= Layer.API


def _unchecked(case: Case) -> Iterator[str]:
    examination = case.examination
    yield from (f"{name}: everything, since it was not reached" for name in examination.unreachable)
    if not case.members:
        yield "the cluster: there is none on these hosts"
    elif not case.cluster:
        yield scrubbed(f"the cluster's objects, and traffic: {examination.snapshot.api_error}")
    elif not examination.traffic:
        yield "traffic between pods: no probe pods were started"
    yield from map(scrubbed, examination.comparison.unread if examination.comparison else ())
    for node in case.nodes:
        if case.host_of(node.name) not in (*case.machines, *examination.unreachable):
            yield f"{node.name}: all but what the API says of it, since it is not among the hosts given"
    for machine in case.members:
        if rootless := machine.facts.kubernetes.rootless:
            yield scrubbed(f"{machine.name}: the units of its rootless node, which {rootless.user} runs and repairs")
        if unread := [*machine.facts.unknown, *machine.vitals.unknown]:
            yield scrubbed(f"{machine.name}: {', '.join(unread)}, which could not be read")
        if machine.facts.containerd_is_stale and machine.runtime == "containerd":
            yield f"{machine.name}: what containerd runs with, since its config changed after it started"
        if machine.runtime != "containerd":
            yield f"{machine.name}: the settings of {machine.runtime}"
