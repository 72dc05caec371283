"""What the API server asks before it stores an object, and the Services to which it passes requests on."""

import json
import re
from collections.abc import Iterator

from provision.doctor import steps
from provision.doctor.case import Case, Machine
from provision.doctor.cause import FaultStep, Layer, RepairContext, Sighting, cluster_cause
from provision.doctor.symptoms import were_refused
from provision.model.change import Change
from provision.model.examination import Callee
from provision.model.objects import REFUSED_BY_A_RULE
from provision.model.result import Severity

_LET_PASS = "Until then, failurePolicy: Ignore, which --fix sets, lets requests pass unchecked."


def _refusals(case: Case) -> list[str]:
    """Why the API server would not make the probe pod, or the pods of a system workload."""
    workloads = case.cluster.workloads if case.cluster else ()
    return [*filter(None, [case.details.refusal]), *(f"{w.full_name}: {w.refusal}" for w in workloads if w.refusal)]


def _stopped_by(case: Case, webhook: Callee) -> list[str]:
    return [refusal for refusal in _refusals(case) if f'failed calling webhook "{webhook.name}"' in refusal][:1]


@cluster_cause(
    "webhook-left-behind",
    Layer.API,
    f"Install its program again, or delete its configuration. {_LET_PASS}",
    permanent=True,
)
def webhook_left_behind(case: Case) -> Iterator[Sighting]:
    """A webhook checks objects before they are stored. If its program is removed and it stays, they are all refused."""
    for webhook in (webhook for webhook in case.details.webhooks if not webhook.exists):
        said = _stopped_by(case, webhook)
        summary = f"{webhook.owner} calls the Service {webhook.service}, which does not exist"
        evidence = said or [f"whatever {webhook.name} is to check is refused"]
        yield Sighting(summary, evidence, "error" if said else "warning", webhook, host=case.host_of(None))


@cluster_cause("webhook-does-not-answer", Layer.WORKLOAD, f"Get its program running again. {_LET_PASS}")
def webhook_does_not_answer(case: Case) -> Iterator[Sighting]:
    """No pod can be made, because a webhook that has to check each one gives no answer."""
    for webhook in (webhook for webhook in case.details.webhooks if webhook.exists):
        if said := _stopped_by(case, webhook):
            summary = f"{webhook.owner} gets no answer from {webhook.service}"
            yield Sighting(summary, said, subject=webhook, host=case.host_of(None), is_presumed=True)


@webhook_left_behind.repair()
@webhook_does_not_answer.repair()
def let_requests_pass(context: RepairContext) -> Iterator[Change]:
    webhook = context.sighting.subject
    ignore = {"webhooks": [{"name": webhook.name, "failurePolicy": "Ignore"}]}
    summary = f"set failurePolicy: Ignore on {webhook.name} in {webhook.owner}, so that requests pass unchecked"
    yield steps.patch(context.case, "", webhook.owner, ignore, summary)


@webhook_left_behind.fault(on="control-plane")
def plant_webhook_left_behind(machine: Machine) -> Iterator[FaultStep]:
    """Leave the webhook of a program that was removed."""
    webhook = {
        "name": "pods.policy.invalid",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "clientConfig": {"service": {"namespace": "policy", "name": "policy-webhook"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    configuration = json.dumps({**kind, "metadata": {"name": "pod-policy"}, "webhooks": [webhook]})
    yield steps.on_the_api(machine.case, "k apply --server-side --force-conflicts -f -", "", configuration)


@cluster_cause("pods-refused", Layer.API, "Change that rule, or exempt the namespace from it.", permanent=True)
def pods_refused(case: Case) -> Iterator[Sighting]:
    """A quota, a limit or a policy forbids a system pod, or the pods with which the cluster is proven."""
    has_failed = any(map(were_refused, case.examination.traffic))
    for refusal in _refusals(case):
        if rule := re.search(f"{REFUSED_BY_A_RULE}.*", refusal):
            summary = f"the API server refuses pods: {rule[0][:120]}"
            # A policy may well forbid pods such as the probes, which matters only to the proof.
            severity: Severity = "warning" if refusal == case.details.refusal and not has_failed else "error"
            yield Sighting(summary, [refusal], severity, host=case.host_of(None))


@cluster_cause("api-service-left-behind", Layer.API, "Install its program again, or delete that APIService.")
def api_service_left_behind(case: Case) -> Iterator[Sighting]:
    """An APIService hands a part of the API to a program that has been removed. kubectl then complains at each
    command, and no namespace can be deleted."""
    for api in (api for api in case.details.api_services if not api.exists):
        summary = f"{api.owner} leads to the Service {api.service}, which does not exist"
        yield Sighting(summary, [f"the API server says: {api.complaint}"], subject=api, host=case.host_of(None))


@api_service_left_behind.repair()
def delete_api_service(context: RepairContext) -> Iterator[Change]:
    owner = context.sighting.subject.owner
    yield steps.change_object(context.case, "", owner, "delete", summary=f"delete {owner}")


@cluster_cause("api-service-unavailable", Layer.WORKLOAD, "Look at the pods of that Service, with doctor --namespace.")
def api_service_unavailable(case: Case) -> Iterator[Sighting]:
    """The program behind an APIService does not answer. Until it does, no namespace can be deleted."""
    for api in (api for api in case.details.api_services if api.exists):
        summary = f"{api.owner} gets no answer from {api.service}"
        yield Sighting(summary, [f"the API server says: {api.complaint}"], "warning", host=case.host_of(None))
