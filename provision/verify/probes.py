"""The short-lived pods and the Service that the traffic test uses, and how they are removed."""

import json
import re
import secrets
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime

from provision.facts.cluster import parse_pod
from provision.model.documents import Document, dig
from provision.model.errors import ClusterError
from provision.model.objects import (
    CONTROL_PLANE_TAINTS,
    IN_PROBE_NAMESPACE,
    PROBE_LIFETIME_SECONDS,
    PROBE_PORT,
    REFUSED_BY_A_RULE,
    probe_object,
    probe_pod,
)
from provision.model.snapshot import ClusterFacts, Pod
from provision.remote.kubectl import Kubectl
from provision.remote.pace import poll

PAYLOAD_BYTES = 131072  # Many full-size packets.
GREETING = "probe started"
_LABEL = "provision-probe"
_SERVES = "provision-probe-serves"
_SERVE = (
    f"trap 'exit 0' TERM; head -c {PAYLOAD_BYTES} /dev/urandom > /tmp/payload; echo ok > /tmp/small; "
    f"echo {GREETING}; httpd -f -p {PROBE_PORT} -h /tmp & wait"
)
_EXCLUSIVE = "provision-exclusive"
_FINAL = re.compile(rf'{REFUSED_BY_A_RULE}|calling webhook .* service "\S+" not found|database space exceeded')


@dataclass(frozen=True)
class ProbeState:
    pods: list[Pod]
    """Those that were put on their nodes."""
    ordinary: Pod | None
    """The one that is left to the scheduler."""
    service_address: str | None
    endpoints: int


@dataclass(frozen=True)
class Probes:
    kubectl: Kubectl
    run_id: str
    nodes: Sequence[str]

    def look(self) -> ProbeState:
        selector = f"--selector={_LABEL}={self.run_id}"
        pace = self.kubectl.shell.pace
        asked = pace.clock.monotonic()
        output = self.kubectl("get", "pods,services,endpointslices", IN_PROBE_NAMESPACE, selector, "-o=json")
        if output.ok:
            pace.api_answered(asked)
        items = json.loads(output.stdout)["items"] if output.ok else []
        endpoints = [endpoint for item in items for endpoint in item.get("endpoints") or ()]
        pods = [parse_pod(item) for item in items if item["kind"] == "Pod"]
        return ProbeState(
            pods=[pod for pod in pods if _SERVES in pod.labels],
            ordinary=next((pod for pod in pods if _SERVES not in pod.labels), None),
            service_address=next((dig(item, "spec", "clusterIP") for item in items if item["kind"] == "Service"), None),
            endpoints=sum(bool(dig(endpoint, "conditions", "ready")) for endpoint in endpoints),
        )

    def last_event(self, pod: Pod) -> str:
        selector = f"--field-selector=involvedObject.name={pod.name},type=Warning"
        return self.kubectl("get", "events", IN_PROBE_NAMESPACE, selector, "-o=jsonpath={.items[-1:].message}").text


def ordinary_tolerations(cluster: ClusterFacts | None) -> list[Document]:
    """For the taints that are no fault: the inventory's, and where there is no worker, a control plane's."""
    meant = [taint for node in (cluster.nodes.values() if cluster else ()) for taint in node.marks.listed_taints]
    if not (cluster and cluster.has_workers):
        meant += [f"{key}:NoSchedule" for key in CONTROL_PLANE_TAINTS]
    return [
        {"key": key, "operator": "Exists", "effect": effect} for key, _, effect in (t.partition(":") for t in meant)
    ]


@contextmanager
def probes_on(
    kubectl: Kubectl, on: Collection[str], tolerations: list[Document], retry: bool = True
) -> Iterator[Probes]:
    run_id, nodes = secrets.token_hex(3), list(on) * (2 if len(on) == 1 else 1)
    name, own = f"{_LABEL}-{run_id}", probe_labels(kubectl, _LABEL, run_id)
    serving, anywhere = {**own, _SERVES: "yes"}, [{"operator": "Exists"}]
    objects = [
        probe_object("Service", name, {"selector": serving, "ports": [{"port": 80, "targetPort": PROBE_PORT}]}, own),
        *(probe_pod(f"{name}-{i:03}", _SERVE, serving, nodeName=n, tolerations=anywhere) for i, n in enumerate(nodes)),
        probe_pod(f"{_LABEL}-ordinary-{run_id}", _SERVE, own, tolerations=tolerations),
    ]
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    try:
        # A new cluster takes a moment to give its namespaces their service accounts.
        created = poll(
            lambda: kubectl("apply", IN_PROBE_NAMESPACE, "--validate=false", "--server-side", "-f=-", stdin=manifest),
            lambda output: output.ok or _FINAL.search(output.complaint),
            2 * kubectl.patience if retry else 0,  # Outlasts one request that hangs.
            clock=kubectl.shell.pace.clock,
        )
        if not created.ok:
            raise ClusterError(f"The API server would not create the probe pods.\n{created.complaint}")
        yield Probes(kubectl, run_id, nodes)
    finally:
        # A kubelet stops a pod that has gone. Its confirmation would take seconds, or for ever if it is dead.
        sweep(kubectl, "pods,services", _LABEL, run_id, "--force", "--wait=false")


class EarlyProbes(ExitStack):
    """Probes that start while the rest of the cluster does. What befalls them before it has settled is no failure."""

    def __init__(self, kubectl: Kubectl, on: Collection[str]) -> None:
        super().__init__()
        self._kubectl, self._on = kubectl, on
        self._probes: Probes | None = None

    def try_to_start(self, tolerations: list[Document]) -> None:
        with suppress(ClusterError):
            self._probes = self._probes or self.enter_context(
                probes_on(self._kubectl, self._on, tolerations, retry=False)
            )

    def take(self, tolerations: list[Document]) -> Probes:
        if probes := self._probes:
            if sum(pod.phase in ("Pending", "Running") for pod in probes.look().pods) == len(probes.nodes):
                return probes
            self.close()
        return self.enter_context(probes_on(self._kubectl, self._on, tolerations))


def probe_labels(kubectl: Kubectl, key: str, run: str) -> dict[str, str]:
    """Only one run holds the lock at a time, so the next to hold it knows that such probes are left over."""
    return {key: run, **({_EXCLUSIVE: "yes"} if kubectl.shell.run_id else {})}


def sweep(kubectl: Kubectl, kinds: str, key: str, run: str, *how: str) -> None:
    listed = kubectl("get", kinds, IN_PROBE_NAMESPACE, f"--selector={key}", "--output=json")
    found = [item["metadata"] for item in json.loads(listed.stdout)["items"]] if listed.ok else []
    times = [datetime.fromisoformat(metadata["creationTimestamp"]) for metadata in found]
    runs = {run}
    for metadata, created in zip(found, times, strict=True):
        # By the cluster's clock, not this one's.
        is_old = (max(times) - created).total_seconds() > PROBE_LIFETIME_SECONDS
        if is_old or (kubectl.shell.run_id and _EXCLUSIVE in metadata["labels"]):
            runs.add(metadata["labels"][key])
    kubectl("delete", kinds, IN_PROBE_NAMESPACE, f"--selector={key} in ({','.join(runs)})", *how)
