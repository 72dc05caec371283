"""The user's own applications, in the namespaces that `doctor` was asked to look at. They are only ever warned of."""

from collections.abc import Iterator

from provision.doctor.case import Case
from provision.doctor.cause import Layer, Sighting, cluster_cause


def _sightings(case: Case, kind: str) -> Iterator[Sighting]:
    for broken in (broken for broken in case.examination.applications if broken.kind == kind):
        yield Sighting(broken.summary, [broken.evidence], "warning", host=case.host_of(None))


@cluster_cause("app-setting-missing", Layer.WORKLOAD, "Create it, or correct the name in the pod's template.")
def app_setting_missing(case: Case) -> Iterator[Sighting]:
    """A pod needs a ConfigMap or a Secret, or a key in one, that is not in its namespace. It cannot start without."""
    yield from _sightings(case, "setting")


@cluster_cause(
    "app-claim-unbound", Layer.WORKLOAD, "Correct the name, or install storage, such as the add-on local-path."
)
def app_claim_unbound(case: Case) -> Iterator[Sighting]:
    """A pod waits for a claim that does not exist, or for one that nothing gives a volume."""
    yield from _sightings(case, "claim")


@cluster_cause("app-pod-not-placed", Layer.WORKLOAD, "Change what the pod asks for, or the taint, quota or limit.")
def app_pod_not_placed(case: Case) -> Iterator[Sighting]:
    """A quota or a limit keeps a pod from being made, or it fits on no node."""
    yield from _sightings(case, "pod")


@cluster_cause("app-service-leads-nowhere", Layer.WORKLOAD, "Correct the Service's selector or its targetPort.")
def app_service_leads_nowhere(case: Case) -> Iterator[Sighting]:
    """A Service finds its pods by their labels, and sends to a port that they have to open. One of the two is wrong."""
    yield from _sightings(case, "service")


@cluster_cause("app-policy-blocks", Layer.WORKLOAD, "Add a rule for that port to one of the policies.")
def app_policy_blocks(case: Case) -> Iterator[Sighting]:
    """Once a NetworkPolicy selects a pod, only what some policy allows passes. That holds on pod networks which
    enforce policies."""
    yield from _sightings(case, "policy")
