"""metrics-server, from the files at its release tag, put together as its kustomization would."""

from collections.abc import Sequence

from provision.model.documents import Document
from provision.model.objects import container, named
from provision.model.upstream import METRICS_SERVER_IMAGE
from provision.model.version import Version

WHY = "metrics-server collects CPU and memory use, for `kubectl top` and for autoscalers."


def configure(objects: Sequence[Document], version: Version) -> None:
    labels = {"k8s-app": "metrics-server"}
    deployment = named(objects, "Deployment", "metrics-server")
    for item in (*objects, deployment["spec"]["template"]):
        item.setdefault("metadata", {}).setdefault("labels", {}).update(labels)
    deployment["spec"]["selector"] = {"matchLabels": dict(labels)}
    named(objects, "Service", "metrics-server")["spec"]["selector"] = dict(labels)
    server = container(deployment, "metrics-server")
    server["image"] = f"{METRICS_SERVER_IMAGE}:v{version}"
    server["args"].append("--kubelet-insecure-tls")  # kubeadm's kubelets sign their own serving certificates.
