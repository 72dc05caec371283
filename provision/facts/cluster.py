"""One query of the API server, reduced to what is needed. Specs, and so environment variables, are dropped."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from ipaddress import IPv4Address, IPv4Network

from provision.addons import ADDONS
from provision.cni.footprints import network_of_agent
from provision.cni.networks import NETWORKS
from provision.model.documents import Document, dig
from provision.model.marks import MARKS_ANNOTATION
from provision.model.records import AppliedMarks
from provision.model.snapshot import ClusterFacts, Container, NodeFacts, Pod, Workload
from provision.model.version import Version
from provision.remote.kubectl import Kubectl

_KINDS = "nodes,leases.coordination.k8s.io,daemonsets.apps,deployments.apps,statefulsets.apps,pods"
_ANNOUNCEMENTS = {name for network in NETWORKS.values() for name in network.agent.annotations}
_SYSTEM_NAMESPACES = {
    "kube-system",
    *(name for network in NETWORKS.values() for name in network.namespaces),
    *(name for addon in ADDONS.values() for name in addon.namespaces),
}


def is_system(namespace: str) -> bool:
    """Whether kubeadm, a pod network or an add-on installs its parts there. Every other namespace is the user's."""
    return namespace in _SYSTEM_NAMESPACES


def observe_cluster(kubectl: Kubectl, seconds: int | None = None) -> ClusterFacts | str:
    """The cluster, or why the API did not answer."""
    asked = kubectl.shell.pace.clock.monotonic()
    output = kubectl("get", _KINDS, "--all-namespaces", "--output=json", seconds=seconds)
    if not output.ok:
        return (output.complaint.splitlines() or ["kubectl failed"])[-1]
    kubectl.shell.pace.api_answered(asked)
    return parse_cluster(json.loads(output.stdout)["items"])


def with_pools(kubectl: Kubectl, cluster: ClusterFacts) -> ClusterFacts:
    for network in (network_of_agent(workload.name) for workload in cluster.workloads):
        if network and network.pool_kind and (output := kubectl("get", network.pool_kind, "--output=json")).ok:
            return replace(cluster, pools=network.read_pools(json.loads(output.stdout)["items"]))
    return cluster


def parse_cluster(objects: Iterable[Document]) -> ClusterFacts:
    by_kind = defaultdict(list)
    for item in objects:
        by_kind[item["kind"]].append(item)
    leases = {
        lease["metadata"]["name"]: _time(dig(lease, "spec", "renewTime"))
        for lease in by_kind["Lease"]
        if lease["metadata"]["namespace"] == "kube-node-lease"
    }
    nodes = [_node(node, leases.get(node["metadata"]["name"])) for node in by_kind["Node"]]
    return ClusterFacts(
        nodes={node.name: node for node in nodes},
        pods=tuple(map(parse_pod, by_kind["Pod"])),
        workloads=tuple(
            _workload(item) for kind in ("DaemonSet", "Deployment", "StatefulSet") for item in by_kind[kind]
        ),
    )


def _time(text: str | None) -> float | None:
    return datetime.fromisoformat(text).timestamp() if text else None


def _condition(item: Document, kind: str) -> Document:
    return next((entry for entry in dig(item, "status", "conditions", default=()) if entry["type"] == kind), {})


def _node(node: Document, lease_renewed: float | None) -> NodeFacts:
    ready = _condition(node, "Ready")
    addresses = [a["address"] for a in dig(node, "status", "addresses", default=()) if a["type"] == "InternalIP"]
    taints = {f"{one['key']}:{one['effect']}": one.get("value", "") for one in dig(node, "spec", "taints", default=())}
    marks = dig(node, "metadata", "annotations", MARKS_ANNOTATION, default="")
    return NodeFacts(
        name=node["metadata"]["name"],
        ready=ready.get("status") == "True",
        reason=ready.get("message", ""),
        address=next((IPv4Address(text) for text in addresses if ":" not in text), None),
        pod_cidr=next((IPv4Network(t) for t in dig(node, "spec", "podCIDRs", default=()) if ":" not in t), None),
        taints=tuple(taints),
        taint_values=taints,
        marks=AppliedMarks.read(marks) or AppliedMarks(),
        labels=dig(node, "metadata", "labels", default={}),
        boot_id=dig(node, "status", "nodeInfo", "bootID", default=""),
        # A new kubelet's first lease comes 10 s late. Its status is as good a sign of life.
        lease_renewed=lease_renewed or _time(ready.get("lastHeartbeatTime")),
        pressures=tuple(k for k in ("DiskPressure", "MemoryPressure") if _condition(node, k).get("status") == "True"),
        announced={
            name.rpartition("/")[2]: value
            for name, value in dig(node, "metadata", "annotations", default={}).items()
            if name in _ANNOUNCEMENTS
        },
        kubelet=Version.find(dig(node, "status", "nodeInfo", "kubeletVersion", default="")),
    )


def parse_pod(pod: Document) -> Pod:
    metadata, status = pod["metadata"], pod.get("status", {})
    unfinished_init = [c for c in status.get("initContainerStatuses", ()) if not c.get("ready")]
    return Pod(
        namespace=metadata["namespace"],
        name=metadata["name"],
        uid=metadata["uid"],
        node=dig(pod, "spec", "nodeName"),
        labels=metadata.get("labels", {}),
        owner=next((owner["kind"] for owner in metadata.get("ownerReferences", ())), None),
        phase=status.get("phase", "Pending"),
        ready=_condition(pod, "Ready").get("status") == "True",
        terminating="deletionTimestamp" in metadata,
        address=status.get("podIP"),
        containers=tuple(map(_container, [*unfinished_init, *status.get("containerStatuses", ())])),
        unscheduled_because=_condition(pod, "PodScheduled").get("message", ""),
        workload=_replaced_by(metadata),
        host_network=dig(pod, "spec", "hostNetwork", default=False),
        tolerates=tuple(
            toleration.get("key", "")
            for toleration in dig(pod, "spec", "tolerations", default=())
            if toleration.get("effect", "NoSchedule") == "NoSchedule"
        ),
        node_selector=dig(pod, "spec", "nodeSelector", default={}),
    )


def _replaced_by(metadata: Document) -> str | None:
    for owner in metadata.get("ownerReferences", ()):
        if suffix := dig(metadata, "labels", "pod-template-hash"):
            return f"deployment/{owner['name'].removesuffix(f'-{suffix}')}"
        if owner["kind"] in ("DaemonSet", "StatefulSet", "ReplicaSet"):
            return f"{owner['kind'].lower()}/{owner['name']}"
    return None


def _container(status: Document) -> Container:
    waiting = dig(status, "state", "waiting", default={})
    last = dig(status, "lastState", "terminated", default={})
    started, finished = _time(last.get("startedAt")), _time(last.get("finishedAt"))
    ended = dig(status, "state", "terminated", default=last)
    return Container(
        name=status["name"],
        image=status.get("image", ""),
        restarts=status.get("restartCount", 0),
        running_since=_time(dig(status, "state", "running", "startedAt")),
        waiting=": ".join(filter(None, (waiting.get("reason"), waiting.get("message")))),
        previous_run_seconds=finished - started if started and finished and last.get("reason") != "Unknown" else None,
        last_crash=_time(ended.get("finishedAt")) if ended.get("reason") in ("Error", "OOMKilled") else None,
        follows_reboot=last.get("reason") == "Unknown",
    )


def _workload(item: Document) -> Workload:
    metadata, status = item["metadata"], item.get("status", {})
    if item["kind"] == "DaemonSet":
        wanted = status.get("desiredNumberScheduled", 0)
        available = min(status.get("numberAvailable", 0), status.get("updatedNumberScheduled", 0))
    else:
        wanted = dig(item, "spec", "replicas", default=1)
        available = min(status.get("availableReplicas", 0), status.get("updatedReplicas", 0))
    if status.get("observedGeneration", 0) < metadata.get("generation", 0):  # Its controller has not seen it yet.
        wanted, available = max(wanted, 1), 0
    refusal = _condition(item, "ReplicaFailure").get("message", "") if is_system(metadata["namespace"]) else ""
    of_helm = (dig(metadata, "annotations", f"meta.helm.sh/release-{key}") for key in ("namespace", "name"))
    release = "/".join(filter(None, of_helm))
    return Workload(item["kind"], metadata["namespace"], metadata["name"], wanted, available, refusal, release)
