"""Use each add-on as a user would: ask for metrics, call a LoadBalancer Service, write to a claim."""

import json
import secrets
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from provision.addons import local_path, metallb
from provision.engine.reporter import Reporter
from provision.model.addons import AddonFacts
from provision.model.documents import Document, dig
from provision.model.objects import CONTROL_PLANE_TAINTS
from provision.model.result import Check
from provision.model.upstream import PROBE_IMAGE
from provision.remote.kubectl import Kubectl
from provision.remote.pace import poll
from provision.verify.probes import IN_NAMESPACE, LIFETIME_SECONDS, PORT, labels, sweep

_LABEL = "provision-addon-probe"
_PART = f"{_LABEL}-part"
_SERVE = f"trap 'exit 0' TERM; echo ok > /tmp/index.html; httpd -f -p {PORT} -h /tmp & wait"


def check_addons(
    kubectl: Kubectl, found: AddonFacts, nodes: Sequence[str], seconds: float, reporter: Reporter
) -> list[Check]:
    trial = _Trial(kubectl, f"{_LABEL}-{secrets.token_hex(3)}", nodes)
    looks: list[Callable[[], Check]] = [trial.metrics] if "metrics-server" in found.ours else []
    objects: list[Document] = []
    if "metallb" in found.ours and found.pool:
        looks.append(trial.load_balancer)
        objects += _web_server(f"{trial.name}-web")
    if "local-path" in found.ours:
        looks.append(trial.storage)
        objects += _writer(f"{trial.name}-disk")
    for item in objects:
        item["metadata"]["labels"] |= labels(kubectl, _LABEL, trial.name)
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})

    def look() -> list[Check]:
        checks = [one() for one in looks]
        for check in [check for check in checks if not check.ok][:1]:
            reporter.progress(check.detail)
        return checks

    try:
        if objects and not (created := kubectl("create", IN_NAMESPACE, "-f=-", stdin=manifest)).ok:
            return [Check("addon-probes", False, f"the API server refused the probes: {created.complaint}")]
        return poll(look, lambda checks: all(check.ok for check in checks), seconds, every=1)
    finally:
        sweep(kubectl, "pods,services,persistentvolumeclaims", _LABEL, trial.name, "--timeout=20s")
        poll(trial.volumes, lambda names: not names, 30 if "local-path" in found.ours else 0)


@dataclass(frozen=True)
class _Trial:
    kubectl: Kubectl
    name: str
    nodes: Sequence[str]

    def metrics(self) -> Check:
        output = self.kubectl("top", "nodes", "--no-headers")
        measured = [line.split()[0] for line in output.text.splitlines() if line.strip() and "unknown" not in line]
        if missing := [node for node in self.nodes if node not in measured]:
            said = "" if output.ok else output.complaint
            detail = f"`kubectl top nodes` has no figures for {', '.join(missing)}. {said}"
            return Check("metrics", False, detail.strip())
        return Check("metrics", True, "`kubectl top nodes` has figures for every node")

    def load_balancer(self) -> Check:
        name = f"{self.name}-web"
        given = dig(self._get("service", name), "status", "loadBalancer", "ingress", default=[])
        events = self._events(name)
        if not given:
            if "no available IPs" in events.get("AllocationFailed", ""):  # Full, which is not broken.
                return Check("load-balancer", True, "MetalLB answers, but its pool has no address left to try")
            return Check("load-balancer", False, f"a LoadBalancer Service gets no address. {_last(events)}".strip())
        address = given[0]["ip"]
        # A node reaches the address through its own rules, so that alone would not show that others can.
        if "nodeAssigned" not in events:
            return Check("load-balancer", False, f"no node announces {address}. {_last(events)}".strip())
        answer = self.kubectl.shell.run(f"curl -fsS --max-time 3 {shlex.quote(f'http://{address}/')}", check=False)
        if not answer.ok:
            return Check("load-balancer", False, f"the Service on {address} does not answer: {answer.complaint}")
        return Check("load-balancer", True, f"a LoadBalancer Service is announced, and answers, on {address}")

    def storage(self) -> Check:
        name = f"{self.name}-disk"
        if (phase := dig(self._get("pod", name), "status", "phase")) == "Succeeded":
            return Check("storage", True, "a claim binds, and a pod writes to it")
        claim = dig(self._get("persistentvolumeclaim", name), "status", "phase")
        return Check("storage", False, f"a claim is {claim}, and its pod {phase}. {_last(self._events(name))}".strip())

    def volumes(self) -> list[str]:
        claims = self.kubectl("get", "persistentvolumes", "--output=jsonpath={.items[*].spec.claimRef.name}")
        return [name for name in claims.text.split() if name.startswith(self.name)]

    def _get(self, *what: str) -> Document:
        output = self.kubectl("get", *what, IN_NAMESPACE, "--output=json")
        return dict(json.loads(output.stdout)) if output.ok else {}

    def _events(self, name: str) -> dict[str, str]:
        events = self._get("events", f"--field-selector=involvedObject.name={name}").get("items", ())
        return {event.get("reason", ""): event.get("message", "") for event in events}


def _last(events: dict[str, str]) -> str:
    return next(reversed(events.values()), "")


def _web_server(name: str) -> list[Document]:
    spec = {"type": "LoadBalancer", "selector": {_PART: name}, "ports": [{"port": 80, "targetPort": PORT}]}
    service = _object("Service", name, spec)
    service["metadata"]["annotations"] = {"metallb.io/address-pool": metallb.POOL}
    return [service, _pod(name, _SERVE, {"emptyDir": {}})]


def _writer(name: str) -> list[Document]:
    size = {"requests": {"storage": "1Mi"}}
    spec = {"storageClassName": local_path.CLASS, "accessModes": ["ReadWriteOnce"], "resources": size}
    pod = _pod(name, "echo ok > /tmp/written", {"persistentVolumeClaim": {"claimName": name}})
    return [_object("PersistentVolumeClaim", name, spec), pod]


def _pod(name: str, script: str, tmp: Document) -> Document:
    container = {
        "name": "probe",
        "image": PROBE_IMAGE,
        "command": ["sh", "-c", script],
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    spec = {
        "containers": [container],
        "volumes": [{"name": "tmp", **tmp}],
        "tolerations": [{"key": key, "effect": "NoSchedule"} for key in CONTROL_PLANE_TAINTS],
        "restartPolicy": "Never",
        "activeDeadlineSeconds": LIFETIME_SECONDS,
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
    }
    return _object("Pod", name, spec)


def _object(kind: str, name: str, spec: Document) -> Document:
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "labels": {_PART: name}}, "spec": spec}
