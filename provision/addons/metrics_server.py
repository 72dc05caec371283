"""metrics-server, from the files at its release tag, put together as its kustomization would."""

from provision.addons.base import Addon, AddonTrial
from provision.model.documents import Document
from provision.model.objects import container, named
from provision.model.result import Check
from provision.model.snapshot import Workload
from provision.model.upstream import Component, at_tag
from provision.model.version import Version

IMAGE = "registry.k8s.io/metrics-server/metrics-server"
_SERVICE = "1ce19a57f4769906255c3410a38a01fb0f803e21976ce160f506a90638cbb5c7"
_OLD_SERVICE = "edc364d4570b528cb0910ffcd94d7820b4786d38d0d0eb3da0e443af42581d1e"
_DEPLOYMENT = "18970227f17d0c6cb8e7a4a1cdde847117703afd3b0777badf8a006cfea252c2"
_OLD_DEPLOYMENT = "0b1c3886c12570a8298e185aefef57af70a48d53f9828b1619f78464ccc2de98"


def _release(version: str, oldest_minor: int, service: str, deployment: str) -> Component:
    parts = {
        "rbac": "510be174d47ae7d05ae6908ccb7ca7111008f18b5d1a920ebc6de6582c23b854",
        "service": service,
        "deployment": deployment,
        "apiservice": "03266df7891b56dfffebb855a031b524ed20c6736846417ccd491dd91c6c0ec3",
    }
    project = "kubernetes-sigs/metrics-server"
    manifests = (
        at_tag(project, version, f"manifests/base/{part}.yaml", sha256, f"metrics-server-v{version}-{part}.yaml")
        for part, sha256 in parts.items()
    )
    return Component(Version.parse(version), tuple(manifests), Version(1, oldest_minor))


class MetricsServer(Addon):
    why = "metrics-server collects CPU and memory use, for `kubectl top` and for autoscalers."
    releases = (
        _release("0.9.0", 34, _SERVICE, _DEPLOYMENT),
        _release("0.8.1", 31, _SERVICE, _DEPLOYMENT),
        _release("0.7.2", 27, _OLD_SERVICE, _DEPLOYMENT),
        _release("0.6.4", 24, _OLD_SERVICE, _OLD_DEPLOYMENT),
    )

    def owns(self, deployment: Workload) -> bool:
        return deployment.name.endswith("metrics-server")

    def assembled(self, objects: list[Document], version: Version) -> list[Document]:
        labels = {"k8s-app": "metrics-server"}
        deployment = named(objects, "Deployment", "metrics-server")
        for item in (*objects, deployment["spec"]["template"]):
            item.setdefault("metadata", {}).setdefault("labels", {}).update(labels)
        deployment["spec"]["selector"] = {"matchLabels": dict(labels)}
        named(objects, "Service", "metrics-server")["spec"]["selector"] = dict(labels)
        server = container(deployment, "metrics-server")
        server["image"] = f"{IMAGE}:v{version}"
        server["args"].append("--kubelet-insecure-tls")  # kubeadm's kubelets sign their own serving certificates.
        return objects

    def check(self, trial: AddonTrial) -> Check:
        output = trial.kubectl("top", "nodes", "--no-headers")
        measured = [line.split()[0] for line in output.text.splitlines() if line.strip() and "unknown" not in line]
        if missing := [node for node in trial.nodes if node not in measured]:
            said = "" if output.ok else output.complaint
            detail = f"`kubectl top nodes` has no figures for {', '.join(missing)}. {said}"
            return Check("metrics", False, detail.strip())
        return Check("metrics", True, "`kubectl top nodes` has figures for every node")


METRICS_SERVER = MetricsServer("metrics-server")
