"""metrics-server, from the files at its release tag, put together as its kustomization would."""

from collections.abc import Sequence

from provision.cni.objects import Release, container, named
from provision.model.documents import Document
from provision.model.version import Version

WHY = "metrics-server collects CPU and memory use, for `kubectl top` and for autoscalers."

_RBAC = "510be174d47ae7d05ae6908ccb7ca7111008f18b5d1a920ebc6de6582c23b854"
_API_SERVICE = "03266df7891b56dfffebb855a031b524ed20c6736846417ccd491dd91c6c0ec3"
_SERVICE = "1ce19a57f4769906255c3410a38a01fb0f803e21976ce160f506a90638cbb5c7"
_OLD_SERVICE = "edc364d4570b528cb0910ffcd94d7820b4786d38d0d0eb3da0e443af42581d1e"
_DEPLOYMENT = "18970227f17d0c6cb8e7a4a1cdde847117703afd3b0777badf8a006cfea252c2"
_OLD_DEPLOYMENT = "0b1c3886c12570a8298e185aefef57af70a48d53f9828b1619f78464ccc2de98"
# The oldest Kubernetes minor that each release is used for.
_RELEASES = (
    (34, "v0.9.0", _SERVICE, _DEPLOYMENT),
    (31, "v0.8.1", _SERVICE, _DEPLOYMENT),
    (27, "v0.7.2", _OLD_SERVICE, _DEPLOYMENT),
    (0, "v0.6.4", _OLD_SERVICE, _OLD_DEPLOYMENT),
)


def _release(kubernetes: Version) -> tuple[int, str, str, str]:
    return next(entry for entry in _RELEASES if kubernetes.minor >= entry[0])


def releases_for(kubernetes: Version) -> list[Release]:
    _, tag, service, deployment = _release(kubernetes)
    folder = f"https://raw.githubusercontent.com/kubernetes-sigs/metrics-server/{tag}/manifests/base"
    parts = {"rbac": _RBAC, "service": service, "deployment": deployment, "apiservice": _API_SERVICE}
    return [Release(f"metrics-server-{tag}-{p}.yaml", f"{folder}/{p}.yaml", sha256) for p, sha256 in parts.items()]


def configure(objects: Sequence[Document], kubernetes: Version) -> None:
    labels = {"k8s-app": "metrics-server"}
    deployment = named(objects, "Deployment", "metrics-server")
    for item in (*objects, deployment["spec"]["template"]):
        item.setdefault("metadata", {}).setdefault("labels", {}).update(labels)
    deployment["spec"]["selector"] = {"matchLabels": dict(labels)}
    named(objects, "Service", "metrics-server")["spec"]["selector"] = dict(labels)
    server = container(deployment, "metrics-server")
    server["image"] = f"registry.k8s.io/metrics-server/metrics-server:{_release(kubernetes)[1]}"
    server["args"].append("--kubelet-insecure-tls")  # kubeadm's kubelets sign their own serving certificates.
