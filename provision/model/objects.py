"""Kubernetes objects, as a parsed manifest has them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from provision.model.documents import Document, dig
from provision.model.upstream import PROBE_IMAGE

# 1.24 sets both.
CONTROL_PLANE_TAINTS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
GATEWAY_GROUP = "gateway.networking.k8s.io"
WORKLOADS = ("Deployment", "DaemonSet", "StatefulSet")
# Every cluster has this namespace, and exercises leave it alone. One of our own would take seconds to delete.
IN_PROBE_NAMESPACE = "--namespace=kube-public"
PROBE_LIFETIME_SECONDS = 1800
"""A probe ends by itself after this, in case its run is killed."""
PROBE_PORT = 8080
REFUSED_BY_A_RULE = (
    r"""(admission webhook \S+ denied|ValidatingAdmissionPolicy .* denied|(exceeded|failed) quota|"""
    r"""violates PodSecurity|(maximum|minimum) \S+ usage per)"""
)
"""In the API server's answer. Asking again does not change it."""


def identity(item: Document) -> tuple[str, str, str]:
    """Its kind, namespace and name."""
    return item["kind"], dig(item, "metadata", "namespace", default="default"), item["metadata"]["name"]


def kubectl_name(item: Document) -> str:
    """Such as deployment/coredns."""
    return f"{item['kind'].lower()}/{item['metadata']['name']}"


def api_group(item: Document) -> str:
    return str(item["apiVersion"]).rpartition("/")[0]


def defined_kinds(objects: Sequence[Document]) -> set[tuple[str, str]]:
    definitions = (item for item in objects if item["kind"] == "CustomResourceDefinition")
    return {(dig(item, "spec", "group"), dig(item, "spec", "names", "kind")) for item in definitions}


def named(objects: Iterable[Document], kind: str, name: str) -> Document:
    return next(item for item in objects if (item["kind"], item["metadata"]["name"]) == (kind, name))


def pod_specs(objects: Iterable[Document]) -> Iterator[Document]:
    places = {"Pod": ("spec",), "CronJob": ("spec", "jobTemplate", "spec", "template", "spec")}
    specs = (dig(item, *places.get(item["kind"], ("spec", "template", "spec"))) for item in objects)
    return (spec for spec in specs if isinstance(spec, dict))


def container(workload: Document, name: str) -> Document:
    containers: list[Document] = workload["spec"]["template"]["spec"]["containers"]
    return next(entry for entry in containers if entry["name"] == name)


def set_environment(target: Document, **values: str) -> None:
    kept = [entry for entry in target.get("env", ()) if entry["name"] not in values]
    target["env"] = kept + [{"name": name, "value": value} for name, value in values.items()]


def tolerate_control_planes(objects: Iterable[Document]) -> None:
    """The pod network has to start before there is a worker, and under either name of the taint."""
    for spec in pod_specs(objects):
        tolerations = spec.setdefault("tolerations", [])
        tolerated = {entry.get("key") for entry in tolerations if entry.get("effect") in (None, "NoSchedule")}
        if None not in tolerated:  # With no key, it tolerates every taint.
            tolerations += [
                {"key": key, "effect": "NoSchedule"} for key in CONTROL_PLANE_TAINTS if key not in tolerated
            ]


def containers_of(spec: Document) -> list[Document]:
    return [entry for key in ("initContainers", "containers") for entry in spec.get(key) or ()]


def images_of(objects: Iterable[Document]) -> list[str]:
    containers = (entry for spec in pod_specs(objects) for entry in containers_of(spec))
    return list(dict.fromkeys(qualified(entry["image"]) for entry in containers if isinstance(entry.get("image"), str)))


def qualified(image: str) -> str:
    """An image's name as the runtime stores it: with its registry and a tag."""
    first, slash, _ = image.partition("/")
    if not slash or not ("." in first or ":" in first or first == "localhost"):
        image = f"docker.io/{image}"
    if image.startswith("docker.io/") and image.count("/") == 1:
        image = image.replace("/", "/library/")
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"


def serving_probe(name: str, **service: object) -> list[Document]:
    """A Service on port 80, and a pod behind it that answers with that name."""
    script = f"trap 'exit 0' TERM; echo {name} > /tmp/index.html; httpd -f -p {PROBE_PORT} -h /tmp & wait"
    labels, ports = {"provision-serves": name}, [{"port": 80, "targetPort": PROBE_PORT}]
    return [
        probe_object("Service", name, {"selector": labels, "ports": ports, **service}),
        probe_pod(name, script, labels),
    ]


def probe_object(kind: str, name: str, spec: Document, labels: Mapping[str, str] | None = None) -> Document:
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "labels": dict(labels or {})}, "spec": spec}


def probe_pod(
    name: str, script: str, labels: Mapping[str, str] | None = None, tmp: Document | None = None, **placement: object
) -> Document:
    """A pod that even the strictest namespace admits. `tmp` is a volume for /tmp."""
    probe: Document = {
        "name": "probe",
        "image": PROBE_IMAGE,
        "command": ["sh", "-c", script],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    spec: Document = {
        "containers": [probe],
        "tolerations": [{"key": key, "effect": "NoSchedule"} for key in CONTROL_PLANE_TAINTS],
        "restartPolicy": "Never",
        "activeDeadlineSeconds": PROBE_LIFETIME_SECONDS,
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
    }
    if tmp:
        probe["volumeMounts"], spec["volumes"] = [{"name": "tmp", "mountPath": "/tmp"}], [{"name": "tmp", **tmp}]
    return probe_object("Pod", name, spec | placement, labels)
