"""What a cluster has still to do before it counts as settled. Pure."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from provision.addons.base import ADDON_LABEL
from provision.cni.footprints import is_network_pod
from provision.facts.cluster import is_system
from provision.model.host_facts import HostFacts
from provision.model.snapshot import CONTROL_PLANE_PODS, FRESH_LEASE_SECONDS, ClusterFacts, Container, NodeFacts, Pod

NODES, WORKLOADS, STABILITY = "nodes-ready", "system-workloads", "stability"

_STEADY_SECONDS = 30
_SHORT_RUN_SECONDS = 120
_CATCH_UP_SECONDS = 150  # A client waits up to a minute to watch again, and another to list again.


@dataclass(frozen=True)
class Pending:
    check: str
    text: str
    host: str | None = None
    may_be_stale: bool = False
    """A new kubelet may take 10 s to report that a static pod is ready."""
    up_for: float = 0
    """The age in seconds of a container that runs, and has only to stay up."""


@dataclass(frozen=True)
class ProofScope:
    hosts: Mapping[str, HostFacts]
    """By node name."""
    has_pod_network: bool = True

    def host_of(self, node: str | None) -> str | None:
        return self.hosts[node].name if node and node in self.hosts else None

    def clock_of(self, node: str | None, now: float) -> float:
        return now + (self.hosts[node].system.clock_offset if node and node in self.hosts else 0)

    def has_rebooted(self, node: NodeFacts) -> bool:
        """Since its kubelet last reported."""
        return node.name in self.hosts and node.boot_id != self.hosts[node.name].system.boot_id


def system_pods(cluster: ClusterFacts) -> list[Pod]:
    """Those that are meant to be running. A controller replaces the finished ones, and its own count says if it has."""
    return [
        pod
        for pod in cluster.pods
        if is_system(pod.namespace)
        and not pod.terminating
        and pod.owner != "Job"
        and not (pod.phase == "Succeeded" or (pod.phase == "Failed" and pod.owner not in (None, "Node")))
    ]


def without_the_dead(cluster: ClusterFacts, expected: ProofScope) -> ClusterFacts:
    """A node that is down, and that the run does not expect, is reported apart. Its pods count for nothing here."""
    dead = {name for name, node in cluster.nodes.items() if name not in expected.hosts and not node.ready}
    lost = Counter((pod.namespace, pod.workload) for pod in cluster.pods if pod.node in dead and not pod.terminating)
    workloads = (
        replace(w, wanted=max(w.wanted - lost[w.namespace, f"{w.kind.lower()}/{w.name}"], min(w.wanted, 1)))
        for w in cluster.workloads
    )
    return replace(cluster, pods=tuple(pod for pod in cluster.pods if pod.node not in dead), workloads=tuple(workloads))


def restart_counts(cluster: ClusterFacts) -> dict[str, int]:
    """Two observations agree if this is equal."""
    return {pod.uid: sum(container.restarts for container in pod.containers) for pod in system_pods(cluster)}


def excused_restarts(cluster: ClusterFacts, expected: ProofScope) -> dict[str, int]:
    """Those so far, and the one that each container owes to a reboot which its node has yet to report."""
    rebooted = {name for name, node in cluster.nodes.items() if expected.has_rebooted(node)}
    return {pod.uid: sum(c.restarts + (pod.node in rebooted) for c in pod.containers) for pod in system_pods(cluster)}


def pending(cluster: ClusterFacts, expected: ProofScope, now: float) -> list[Pending]:
    """Causes come before their effects."""
    pods = [pod for pod in system_pods(cluster) if expected.has_pod_network or _needs_no_network(pod)]
    return [
        *_nodes(cluster, expected, now),
        *_control_planes(cluster, expected),
        *(_not_ready(pod, expected) for pod in pods if not pod.ready),
        *_workloads(cluster, expected),
        *(item for pod in pods for item in _unsteady(pod, expected, now)),
    ]


def is_time_up(waiting: Sequence[Pending], seconds_left: float) -> bool:
    """Containers that started in time, and have only to stay up, are let finish."""
    return seconds_left <= 0 and not all(item.up_for > -seconds_left for item in waiting)


def can_start_pods(cluster: ClusterFacts, waiting: Sequence[Pending]) -> bool:
    """The nodes and the pod network are up, so a pod that starts now gets its proper address."""
    agents = [w for w in cluster.workloads if w.kind == "DaemonSet" and is_system(w.namespace)]
    are_up = all(agent.available >= agent.wanted for agent in agents if agent.name != "kube-proxy")
    return are_up and not any(item.check == NODES for item in waiting)


def proxies_may_lag(cluster: ClusterFacts, expected: ProofScope, now: float) -> bool:
    """A kube-proxy that has lived through an outage of the API server takes its time to learn of new Services."""

    def ages(label: str, name: str) -> list[float]:
        pods = (pod for pod in system_pods(cluster) if pod.labels.get(label) == name)
        return [expected.clock_of(p.node, now) - c.running_since for p in pods for c in p.containers if c.running_since]

    oldest_proxy = max(ages("k8s-app", "kube-proxy"), default=0)
    return any(age < min(oldest_proxy, _CATCH_UP_SECONDS) for age in ages("component", "kube-apiserver"))


def _nodes(cluster: ClusterFacts, expected: ProofScope, now: float) -> Iterator[Pending]:
    for name, host in expected.hosts.items():
        node = cluster.nodes.get(name)
        if node is None:
            problem = "has not joined the cluster"
        elif node.lease_renewed is None:
            problem = "has no lease yet"
        # Until its kubelet reports, a node and its pods keep whatever status they last had.
        elif (age := expected.clock_of(name, now) - node.lease_renewed) > FRESH_LEASE_SECONDS:
            problem = f"is silent: its kubelet last renewed its lease {age // 5 * 5:.0f} s ago"
        elif expected.has_rebooted(node):
            problem = "has not reported since it rebooted"
        elif not node.ready and expected.has_pod_network:
            problem = f"is not Ready: {node.reason}"
        else:
            continue
        yield Pending(NODES, f"{host.name} {problem}", host.name)
    for name, other in cluster.nodes.items():
        if name not in expected.hosts and other.ready and cluster.is_silent(name):
            yield Pending(NODES, f"{name} is silent, and Services send it traffic until it is marked NotReady")


def _control_planes(cluster: ClusterFacts, expected: ProofScope) -> Iterator[Pending]:
    running = {(pod.node, pod.labels.get("component")) for pod in system_pods(cluster)}
    for name, host in expected.hosts.items():
        if control_plane := host.kubernetes.control_plane:
            for component in CONTROL_PLANE_PODS:
                if (name, component) not in running and (component != "etcd" or control_plane.has_local_etcd):
                    yield Pending(WORKLOADS, f"{host.name} has no {component} pod", host.name)


def _workloads(cluster: ClusterFacts, expected: ProofScope) -> Iterator[Pending]:
    for workload in cluster.workloads:
        counts = is_system(workload.namespace) if expected.has_pod_network else workload.name == "kube-proxy"
        if counts and workload.available < workload.wanted:
            text = f"{workload.kind} {workload.full_name} has {workload.available} of {workload.wanted} pods available"
            yield Pending(WORKLOADS, text)


def _not_ready(pod: Pod, expected: ProofScope) -> Pending:
    is_new = all(container.running_since and not container.restarts for container in pod.containers)
    return Pending(WORKLOADS, _why_not_ready(pod), expected.host_of(pod.node), pod.owner == "Node" and is_new)


def _why_not_ready(pod: Pod) -> str:
    if pod.node is None:
        return f"{pod.full_name} is not scheduled: {pod.unscheduled_because}".removesuffix(": ")
    waiting = next((container.waiting for container in pod.containers if container.waiting), "")
    return f"{pod.full_name} on {pod.node} is not ready: {waiting or pod.phase}"


def _needs_no_network(pod: Pod) -> bool:
    return pod.owner == "Node" or pod.labels.get("k8s-app") == "kube-proxy"


def _unsteady(pod: Pod, expected: ProofScope, now: float) -> Iterator[Pending]:
    for container in pod.containers:
        if container.running_since is not None:
            needed = _seconds_to_stay_up(pod, container)
            age = expected.clock_of(pod.node, now) - container.running_since
            if needed and age < needed:
                since = f"restart {container.restarts}" if container.restarts else "its start"
                text = f"{pod.full_name} on {pod.node} has to stay up for {needed:.0f} s after {since}"
                yield Pending(STABILITY, text, expected.host_of(pod.node), up_for=age)


def _seconds_to_stay_up(pod: Pod, container: Container) -> float:
    if container.restarts and not container.follows_reboot:
        last = container.previous_run_seconds or 0
        return max(_STEADY_SECONDS, last + 10 if last < _SHORT_RUN_SECONDS else 0)
    # The traffic exercises the cluster's own parts. For any other pod, only time can speak.
    exercised = _needs_no_network(pod) or pod.labels.get("k8s-app") == "kube-dns" or is_network_pod(pod)
    exercised = exercised or ADDON_LABEL in pod.labels  # Its add-on's check sends requests through it.
    return 0 if exercised else _STEADY_SECONDS
