"""Whether the API server would take a pod, and the Services that it calls."""

import json
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

from provision.model.documents import Document, dig
from provision.model.examination import Callee
from provision.model.objects import IN_PROBE_NAMESPACE, kubectl_name, probe_pod
from provision.model.result import Output

KINDS = "mutatingwebhookconfigurations,validatingwebhookconfigurations,apiservices,services"
# A dry run goes through admission, and stores nothing.
DRY_RUN = ("create", IN_PROBE_NAMESPACE, "--dry-run=server", "--validate=false", "-f=-")
POD = json.dumps(probe_pod("provision-probe", "true"))


def refusal(answer: Output) -> str:
    return "" if answer.ok else answer.complaint.rpartition('"STDIN": ')[2]


def webhooks(items: Sequence[Document]) -> Iterator[Callee]:
    """Those whose failure refuses a request."""
    for item in items:
        for webhook in (webhook for webhook in item.get("webhooks") or () if webhook["failurePolicy"] == "Fail"):
            if service := dig(webhook, "clientConfig", "service"):
                yield _callee(item, webhook["name"], service, items)
            else:  # The rest of a URL may hold a secret.
                yield Callee(
                    kubectl_name(item), webhook["name"], str(urlsplit(webhook["clientConfig"]["url"]).hostname), True
                )


def api_services(items: Sequence[Document]) -> Iterator[Callee]:
    """Those that the API server calls unavailable."""
    for item in (item for item in items if item["kind"] == "APIService" and dig(item, "spec", "service")):
        for condition in dig(item, "status", "conditions", default=()):
            if condition["status"] == "False":
                yield _callee(item, item["metadata"]["name"], item["spec"]["service"], items, condition["message"])


def _callee(owner: Document, name: str, service: Document, items: Sequence[Document], complaint: str = "") -> Callee:
    services = {f"{i['metadata']['namespace']}/{i['metadata']['name']}" for i in items if i["kind"] == "Service"}
    wanted = f"{service['namespace']}/{service['name']}"
    return Callee(kubectl_name(owner), name, wanted, wanted in services, complaint)
