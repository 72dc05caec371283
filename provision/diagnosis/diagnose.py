"""Run the rules, drop what is only a symptom, and put the deepest cause first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from provision.diagnosis.case import Case
from provision.diagnosis.rule import Cause, Layer, Rule
from provision.diagnosis.rules import RULES
from provision.diagnosis.secrets import scrubbed
from provision.diagnosis.symptoms import cluster_symptoms, local_symptom
from provision.model.examination import Examination
from provision.model.result import Finding

UNKNOWN = Rule(
    "unknown-cause",
    Layer.WORKLOAD,
    "Something fails, and no rule fits. The finding names the lowest layer that fails (host, runtime, kubelet, "
    "static pod, API, CNI, DNS), with that part's own last errors.",
    "Start from the evidence. `provision doctor --report FILE` writes what a forum will ask for.",
    lambda _: (),
)
CODES = {**RULES, UNKNOWN.code: UNKNOWN}

_SEVERITIES = ("error", "warning", "info")
_EVIDENCE_LINES = 12


@dataclass(frozen=True)
class Diagnosed:
    """One rule's causes, which make one finding."""

    rule: Rule
    causes: Sequence[Cause]

    @property
    def finding(self) -> Finding:
        first = min(self.causes, key=lambda cause: _SEVERITIES.index(cause.severity))
        hosts = tuple(dict.fromkeys(cause.host for cause in self.causes))
        evidence = dict.fromkeys(
            scrubbed(f"{cause.host}: {line}" if len(hosts) > 1 else line)
            for cause in self.causes
            for line in ([] if cause.summary == first.summary else [cause.summary]) + list(cause.evidence)
        )
        lines = tuple(evidence)[:_EVIDENCE_LINES]
        fix = scrubbed(first.advice or self.rule.fix)
        return Finding(self.rule.code, first.severity, hosts, scrubbed(first.summary), lines, fix)

    @property
    def is_error(self) -> bool:
        return any(cause.severity == "error" for cause in self.causes)


@dataclass(frozen=True)
class Diagnosis:
    case: Case
    found: Sequence[Diagnosed]
    unchecked: tuple[str, ...]

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(item.finding for item in self.found)

    @property
    def known_errors(self) -> list[Diagnosed]:
        return [item for item in self.found if item.is_error and item.rule is not UNKNOWN]


def diagnose(examination: Examination) -> Diagnosis:
    case, failed = Case(examination), []
    causes: list[tuple[Rule, Cause]] = []
    for rule in RULES.values():
        try:
            causes += [(rule, cause) for cause in rule.find(case)]
        except (ValueError, LookupError, TypeError) as error:  # A broken host can say anything; the rest still counts.
            failed.append(scrubbed(f"{rule.code}: the facts made no sense to this rule ({error!r})"))
    explained = {(code, cause.host) for rule, cause in causes if cause.severity == "error" for code in rule.explains}
    roots = [(rule, cause) for rule, cause in causes if (rule.code, cause.host) not in explained]
    found = [
        (rule.layer, Diagnosed(rule, own)) for rule in RULES.values() if (own := [c for r, c in roots if r is rule])
    ]
    found += _unexplained(case, [(rule, cause) for rule, cause in roots if cause.severity == "error"])
    found.sort(key=lambda pair: (_SEVERITIES.index(pair[1].finding.severity), pair[0]))
    return Diagnosis(case, [item for _, item in found], (*_unchecked(case), *failed))


def _unexplained(case: Case, errors: list[tuple[Rule, Cause]]) -> Iterator[tuple[Layer, Diagnosed]]:
    """A host's own parts are judged unless a cause lies under them. Any cause may be behind what the API shows."""
    symptoms = [
        symptom
        for machine in case.machines.values()
        if (symptom := local_symptom(machine))
        and not any(
            cause.host == machine.name and rule.layer <= max(symptom[0], Layer.KUBELET) for rule, cause in errors
        )
    ]
    lost = case.examination.unreachable
    if not symptoms and all(cause.host in lost for _, cause in errors):
        symptoms = [
            (layer, cause) for layer, cause in cluster_symptoms(case) if not lost or _is_own(case, layer, cause)
        ]
    if symptoms:
        lowest = min(layer for layer, _ in symptoms)
        yield lowest, Diagnosed(UNKNOWN, [cause for layer, cause in symptoms if layer is lowest])


def _is_own(case: Case, layer: Layer, cause: Cause) -> bool:
    """With a host down, anything that crosses nodes fails because of that."""
    return cause.host in case.machines and layer <= Layer.API


def _unchecked(case: Case) -> Iterator[str]:
    examination = case.examination
    yield from (f"{name}: everything, since it was not reached" for name in examination.unreachable)
    if not case.members:
        yield "the cluster: there is none on these hosts"
    elif not case.cluster:
        yield scrubbed(f"the cluster's objects, and traffic: {examination.snapshot.api_error}")
    elif not examination.traffic:
        yield "traffic between pods: no probe pods were started"
    for node in case.nodes:
        if case.host_of(node.name) not in (*case.machines, *examination.unreachable):
            yield f"{node.name}: all but what the API says of it, since it is not among the hosts given"
    for machine in case.members:
        if unread := [*machine.facts.unknown, *machine.vitals.unknown]:
            yield scrubbed(f"{machine.name}: {', '.join(unread)}, which could not be read")
        if machine.facts.containerd_is_stale and machine.vitals.runtime == "containerd":
            yield f"{machine.name}: what containerd runs with, since its config changed after it started"
        if machine.vitals.runtime != "containerd":
            yield f"{machine.name}: the settings of {machine.vitals.runtime}"
