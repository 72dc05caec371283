"""Objects in the cluster, against those that kubeadm or a manifest makes."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product

import yaml

from provision.baseline import corefile, texts, values
from provision.model.comparison import Difference, NewText, Patch, SettingSource
from provision.model.documents import Document, dig
from provision.model.objects import identity, kubectl_name
from provision.remote.kubectl import Kubectl
from provision.remote.shell import failure

# The API server fills in many fields. These it never does, so a value there is somebody's own.
_NEVER_DEFAULTED = re.compile(r"^--|^(args|command|selector|nodeSelector|nodeName|affinity|hostNetwork|resources)\b")


def as_they_are(kubectl: Kubectl, component: str, expected: list[Document]) -> list[tuple[Document, Document | None]]:
    """Each object, and what the cluster has under its name."""
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": expected})
    answer = kubectl("get", "-f=-", "--ignore-not-found", "--show-managed-fields", "--output=json", stdin=listed)
    if not answer.ok:
        raise failure(answer, f"reading the objects of {component}")
    found = {identity(item): item for item in dig(json.loads(answer.stdout or "{}"), "items", default=())}
    return [(item, found.get(identity(item))) for item in expected]


def differences(component: str, expected: Document, found: Document | None) -> Iterator[Difference]:
    source = SettingSource(
        component, kubectl_name(expected), namespace=expected["metadata"].get("namespace", "kube-system")
    )
    if found is None:
        yield Difference(source, flaw="is missing", remedy=NewText(json.dumps(expected)))
    elif expected["kind"] == "ConfigMap":
        for key, text in expected.get("data", {}).items():
            yield from _in_a_config_map(source, key, dig(found, "data", key), text)
    elif "rules" in expected:
        yield from _missing_rules(source, found.get("rules") or [], expected["rules"])
    else:
        for difference in values.differences(source, _body(found), _body(expected)):
            if (difference.key, difference.found) == ("replicas", "0"):
                yield replace(difference, flaw="leaves it no pod")
            elif difference.expected is not None or _NEVER_DEFAULTED.search(difference.key):
                yield difference


def _in_a_config_map(source: SettingSource, key: str, found: str | None, expected: str) -> Iterator[Difference]:
    part = replace(source, part=key, text=found or "")
    if key == "Corefile":
        yield from corefile.differences(part, expected)
    elif source.component == "kube-proxy" or (texts.is_json(expected) and texts.is_json(part.text)):
        yield from texts.differences(part, yaml.safe_load(expected))
    else:
        yield from values.differences(source, {} if found is None else {key: found}, {key: expected}, "/data")


def _body(item: Mapping[str, object]) -> Document:
    return {key: value for key, value in item.items() if key not in ("metadata", "status")}


def _missing_rules(source: SettingSource, found: list[Document], expected: list[Document]) -> Iterator[Difference]:
    def allows(rule: Document, request: tuple[str, ...]) -> bool:
        return all({word, "*"} & set(rule.get(field, ())) for field, word in zip(fields, request, strict=True))

    fields = ("verbs", "resources", "apiGroups")
    for rule in expected:
        requests = product(*(rule.get(field, ()) for field in fields))
        if lacking := [request for request in requests if not any(allows(own, request) for own in found)]:
            verbs = ", ".join(dict.fromkeys(verb for verb, _, _ in lacking))
            resources = ", ".join(dict.fromkeys(f"{kind}.{group}".rstrip(".") for _, kind, group in lacking))
            remedy = Patch(({"op": "add", "path": "/rules", "value": [*found, rule]},))
            yield Difference(source, f"{verbs} on {resources}", None, "allowed", is_standard=True, remedy=remedy)
