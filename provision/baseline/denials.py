"""Follow a "forbidden" in a system pod's log to the role that lacks the verb."""

import json
import re
from collections.abc import Iterator

from provision.model.comparison import Denial
from provision.model.documents import Document, dig
from provision.model.examination import Examination
from provision.remote.kubectl import Kubectl

_FORBIDDEN = re.compile(
    r'User "(system:(?!node:|anonymous)[\w:-]+)" cannot (\w+) resource "([\w/]+)" in API group "([\w.-]*)"'
    r'(?: in the namespace "([\w-]+)")?'
)


def observe_denials(kubectl: Kubectl, examination: Examination) -> Iterator[Denial]:
    """Most such lines are from a start, before the API server had read the roles. So it is asked again."""
    logged = {
        request: (pod, host)
        for host, vitals in examination.vitals.items()
        for pod, lines in vitals.logs.items()
        for request in _FORBIDDEN.findall("\n".join(lines).replace("\\", ""))
    }
    if not logged:
        return
    reviews = {"apiVersion": "v1", "kind": "List", "items": [_review(*request) for request in logged]}
    answers = kubectl("create", "--validate=false", "-f=-", "-o=jsonpath={.status.allowed} ", stdin=json.dumps(reviews))
    denied = [request for request, answer in zip(logged, answers.text.split(), strict=False) if answer == "false"]
    bindings = kubectl.objects("clusterrolebindings") if denied else []
    for request in denied:
        user, verb, resource, *_ = request
        roles = tuple(binding["roleRef"]["name"] for binding in bindings if user in _users(binding))
        yield Denial(*logged[request], user, f"{verb} {resource}", roles)


def _review(user: str, verb: str, resource: str, group: str, namespace: str) -> Document:
    name, _, subresource = resource.partition("/")
    asked = {"verb": verb, "resource": name, "subresource": subresource, "group": group, "namespace": namespace}
    spec = {"user": user, "groups": ["system:authenticated"], "resourceAttributes": asked}
    return {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}


def _users(binding: Document) -> list[str]:
    return [
        f"system:serviceaccount:{s.get('namespace')}:{s['name']}" if s["kind"] == "ServiceAccount" else s["name"]
        for s in dig(binding, "subjects", default=())
    ]
