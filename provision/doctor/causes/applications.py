"""The user's own applications. They are only ever warned of.

Routes and releases are looked at everywhere, and the rest in the namespaces that `doctor` was asked about.
"""

from collections.abc import Iterator

from provision.doctor.case import Case
from provision.doctor.cause import Layer, RepairContext, Sighting, cluster_cause
from provision.model.change import Change
from provision.tasks.cluster.helm import ending_the_unfinished, has_helm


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


@cluster_cause(
    "route-not-taken", Layer.WORKLOAD, "Name a class or a Gateway that exists, or install the add-on ingress."
)
def route_not_taken(case: Case) -> Iterator[Sighting]:
    """An Ingress or an HTTPRoute is only a wish, which a controller has to carry out. None has taken this one, so
    requests for it get 404, or no connection."""
    yield from _sightings(case, "controller")


@cluster_cause("route-has-no-backend", Layer.WORKLOAD, "Correct the Service's name or port, or get its pods ready.")
def route_has_no_backend(case: Case) -> Iterator[Sighting]:
    """An Ingress or an HTTPRoute leads to a Service that does not exist, lacks that port, or has no ready pod.
    Requests for it get 404, 500 or 503."""
    yield from _sightings(case, "backend")


@cluster_cause("release-stuck", Layer.WORKLOAD, "Unless a helm is still at work on it, roll it back.")
def release_stuck(case: Case) -> Iterator[Sighting]:
    """Helm notes that it has begun on a release, and was cut off before it could note the end. It now refuses every
    upgrade with "another operation is in progress"."""
    for release in case.details.stuck_releases if case.lead else ():
        verb = "uninstall --no-hooks" if release.status == "uninstalling" else "rollback"
        revision = f" {release.revision}" if release.status == "pending-install" else ""
        command = f"helm {verb} {release.name}{revision} --namespace {release.namespace}"
        yield Sighting(
            f"the Helm release {release.namespace}/{release.name} is stuck in {release.status}",
            [f"revision {release.revision} never ended"],
            "warning",
            subject=release,
            advice=""
            if case.lead and has_helm(case.lead.facts)
            else f"Unless a helm is still at work on it: {command}",
            host=case.host_of(None),
        )


@release_stuck.repair()
def end_the_unfinished_operation(context: RepairContext) -> Iterator[Change]:
    release = context.sighting.subject
    yield ending_the_unfinished(release.name, release.namespace, context.sighting.host)
