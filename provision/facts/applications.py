"""Follow the references of the objects in a user's namespace. Of Secrets and ConfigMaps, only the keys are read."""

import json
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from provision.model.documents import Document, dig
from provision.model.errors import InputError
from provision.model.examination import BrokenReference
from provision.remote.kubectl import Kubectl
from provision.remote.shell import failure

_KINDS = (
    "pods,services,deployments,statefulsets,daemonsets,jobs,events,"
    "persistentvolumeclaims,networkpolicies,storageclasses"
)
_KEYS = (
    "-o=go-template={{range .items}}{{.kind}} {{.metadata.name}}"
    '{{range $key, $_ := .data}} {{$key}}{{end}}{{range $key, $_ := .binaryData}} {{$key}}{{end}}{{"\\n"}}{{end}}'
)
_KEEPERS = {"configMap": "ConfigMap", "secret": "Secret"}
_DNS_PORT = 53


def observe_applications(kubectl: Kubectl, namespace: str) -> list[BrokenReference]:
    if "NotFound" in kubectl("get", "namespace", "--", namespace).complaint:
        raise InputError(f"The cluster has no namespace {namespace}.")
    listed = kubectl("get", _KINDS, f"--namespace={namespace}", "-o=json")
    keys = kubectl("get", "configmaps,secrets", f"--namespace={namespace}", _KEYS)
    for answer in (answer for answer in (listed, keys) if not answer.ok):
        raise failure(answer, f"reading the namespace {namespace}")
    held = {(kind, name): own for kind, name, *own in map(str.split, keys.text.splitlines())}
    objects = _Namespace(kubectl, namespace, json.loads(listed.stdout)["items"], held)
    return list(
        dict.fromkeys(
            [*objects.settings(), *objects.claims(), *objects.placement(), *objects.services(), *objects.name_lookups()]
        )
    )


@dataclass(frozen=True)
class _Namespace:
    kubectl: Kubectl
    name: str
    items: list[Document]
    keys: Mapping[tuple[str, str], list[str]]

    def _all(self, kind: str) -> dict[str, Document]:
        return {item["metadata"]["name"]: item for item in self.items if item["kind"] == kind}

    @property
    def _pods(self) -> list[Document]:
        pods = self._all("Pod").values()
        return [
            p
            for p in pods
            if p["status"]["phase"] in ("Pending", "Running") and "deletionTimestamp" not in p["metadata"]
        ]

    def _of(self, item: Document) -> str:
        return f"{item['kind'].lower()} {self.name}/{item['metadata']['name']}"

    def settings(self) -> Iterator[BrokenReference]:
        for pod in self._pods:
            for kind, name, key in _settings_needed(pod["spec"]):
                if (kind, name) not in self.keys:
                    there = ", ".join(other for its_kind, other in self.keys if its_kind == kind) or "none"
                    yield BrokenReference(
                        "setting",
                        f"{self._of(pod)} needs the {kind} {name}, which does not exist",
                        f"the {kind}s there: {there}",
                    )
                elif key and key not in self.keys[kind, name]:
                    there = ", ".join(self.keys[kind, name]) or "none"
                    yield BrokenReference(
                        "setting",
                        f"{self._of(pod)} needs the key {key}, which the {kind} {name} lacks",
                        f"its keys: {there}",
                    )

    def claims(self) -> Iterator[BrokenReference]:
        claims, classes = self._all("PersistentVolumeClaim"), self._all("StorageClass")
        for pod in self._pods:
            for name in filter(
                None, (dig(v, "persistentVolumeClaim", "claimName") for v in pod["spec"].get("volumes", ()))
            ):
                wanted = dig(claims.get(name), "spec", "storageClassName")
                if name not in claims:
                    yield BrokenReference(
                        "claim",
                        f"{self._of(pod)} needs the claim {name}, which does not exist",
                        f"the claims there: {', '.join(claims) or 'none'}",
                    )
                elif claims[name]["status"]["phase"] == "Pending" and wanted not in classes:
                    why = f"there is no StorageClass {wanted}" if wanted else "it has no StorageClass"
                    yield BrokenReference(
                        "claim",
                        f"the claim {self.name}/{name} gets no volume: none fits, and {why}",
                        f"the StorageClasses: {', '.join(classes) or 'none'}",
                    )

    def placement(self) -> Iterator[BrokenReference]:
        for item in (*self._all("Deployment").values(), *self._pods):
            for condition in dig(item, "status", "conditions", default=()):
                said = condition.get("message", "").partition(" preemption:")[0]
                if (condition["type"], condition["status"]) == ("ReplicaFailure", "True"):
                    yield BrokenReference("pod", f"the API server refuses the pods of {self._of(item)}", said)
                elif condition.get("reason") == "Unschedulable" and "persistentvolumeclaim" not in said.lower():
                    yield BrokenReference("pod", f"no node takes {self._of(item)}", said)
        # The other workloads tell of a refusal only in an event.
        events = sorted(self._all("Event").values(), key=lambda event: event.get("lastTimestamp") or "")
        latest = {event["involvedObject"].get("uid"): event for event in events}
        for item in (one for kind in ("StatefulSet", "DaemonSet", "Job") for one in self._all(kind).values()):
            if (event := latest.get(item["metadata"]["uid"], {})).get("reason") == "FailedCreate":
                yield BrokenReference("pod", f"the API server refuses the pods of {self._of(item)}", event["message"])

    def services(self) -> Iterator[BrokenReference]:
        for service in (s for s in self._all("Service").values() if s["spec"].get("selector")):
            selector = service["spec"]["selector"]
            pods = [pod for pod in self._pods if _selects({"matchLabels": selector}, pod)]
            if not pods:
                labels = dict.fromkeys(
                    _labels({k: v for k, v in _labels_of(pod).items() if k != "pod-template-hash"})
                    for pod in self._pods
                )
                yield BrokenReference(
                    "service",
                    f"{self._of(service)} selects {_labels(selector)}, which no pod has",
                    f"the pods have: {'; '.join(labels) or 'there are none'}",
                )
            for port in service["spec"].get("ports", ()) if pods else ():
                yield from self._port(service, pods[0], port["targetPort"], port["protocol"])

    def _port(self, service: Document, pod: Document, target: int | str, protocol: str) -> Iterator[BrokenReference]:
        declared = {
            p.get("name", p["containerPort"]): p["containerPort"]
            for c in pod["spec"]["containers"]
            for p in c.get("ports", ())
        }
        number = target if isinstance(target, int) else declared.get(target)
        sends = f"{self._of(service)} sends to port {target}"
        if number and (policies := self._closed_by(pod, "Ingress", number)):
            yield BrokenReference(
                "policy", f"{sends}, and no NetworkPolicy lets that in", f"the pod is under {policies}"
            )
        elif not number or (protocol == "TCP" and self._refuses(pod, number)):
            yield BrokenReference(
                "service",
                f"{sends}, which {self._of(pod)} does not open",
                f"it declares: {', '.join(map(str, declared)) or 'no port'}",
            )

    def name_lookups(self) -> Iterator[BrokenReference]:
        for pod in self._pods:
            if policies := self._closed_by(pod, "Egress", _DNS_PORT):
                yield BrokenReference(
                    "policy",
                    f"no NetworkPolicy lets {self._of(pod)} reach DNS on port 53",
                    f"the pod is under {policies}",
                )

    def _refuses(self, pod: Document, port: int) -> bool:
        """A pod need not declare its ports, so only a connection can tell."""
        address = dig(pod, "status", "podIP") if pod["status"]["phase"] == "Running" else None
        url = shlex.quote(f"telnet://{address}:{port}")
        script = f"LC_ALL=C curl -sv --noproxy '*' -m 2 {url} < /dev/null 2>&1 > /dev/null | grep -q refused"
        return bool(address) and self.kubectl.shell.run(script, check=False, log_as=f"try port {port} of a pod").ok

    def _closed_by(self, pod: Document, way: Literal["Ingress", "Egress"], port: int) -> str:
        """The policies that isolate the pod, if none of them opens the port to anyone."""
        policies = {
            n: p["spec"]
            for n, p in self._all("NetworkPolicy").items()
            if way in p["spec"]["policyTypes"] and _selects(p["spec"].get("podSelector", {}), pod)
        }
        openings = [
            entry
            for spec in policies.values()
            for rule in spec.get(way.lower()) or ()
            for entry in rule.get("ports") or [{}]
        ]
        is_open = any(
            isinstance(first := entry.get("port", port), str) or first <= port <= entry.get("endPort", first)
            for entry in openings
        )
        return "" if is_open else ", ".join(policies)


def _settings_needed(spec: Document) -> Iterator[tuple[str, str, str | None]]:
    """The kind, the name and perhaps the key of each that is not optional."""
    containers = [*spec.get("initContainers", ()), *spec["containers"]]
    volumes = [part for v in spec.get("volumes", ()) for part in dig(v, "projected", "sources", default=[v])]
    for field, kind in _KEEPERS.items():
        references = [
            *(dig(entry, "valueFrom", f"{field}KeyRef") for c in containers for entry in c.get("env", ())),
            *(entry.get(f"{field}Ref") for c in containers for entry in c.get("envFrom", ())),
            *(volume.get(field) for volume in volumes),
        ]
        for reference in (reference for reference in references if reference and not reference.get("optional")):
            for item in reference.get("items") or [reference]:
                yield kind, reference.get("name") or reference["secretName"], item.get("key")


def _labels_of(pod: Document) -> Document:
    return dict(dig(pod, "metadata", "labels", default={}))


def _labels(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items()) or "no label"


def _selects(selector: Document, pod: Document) -> bool:
    labels = _labels_of(pod)

    def holds(test: Document) -> bool:
        is_so = labels.get(test["key"]) in test["values"] if test.get("values") else test["key"] in labels
        return is_so == (test["operator"] in ("In", "Exists"))

    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        map(holds, selector.get("matchExpressions", ()))
    )
