"""Everything observed at one moment. Times are seconds since the epoch, by the clock of the node concerned."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network

from provision.model.host_facts import HostFacts
from provision.model.records import AppliedMarks
from provision.model.version import Version

FRESH_LEASE_SECONDS = 25  # A kubelet renews every 10 s.
CORDON = "node.kubernetes.io/unschedulable:NoSchedule"
CONTROL_PLANE_PODS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
ELECTED = ("kube-controller-manager", "kube-scheduler")
LONG_LEASES = {
    "leader-elect-lease-duration": "120s",
    "leader-elect-renew-deadline": "100s",
    "leader-elect-retry-period": "5s",
}
"""Flags with which the elected outlast a stall."""


@dataclass(frozen=True)
class NodeFacts:
    name: str
    ready: bool
    reason: str
    address: IPv4Address | None
    pod_cidr: IPv4Network | None
    taints: tuple[str, ...]
    labels: Mapping[str, str]
    boot_id: str
    lease_renewed: float | None
    pressures: tuple[str, ...] = ()
    """The conditions such as DiskPressure that hold."""
    announced: Mapping[str, str] = field(default_factory=dict)
    """What the pod network's agent tells the other nodes, by the last part of the annotation's name."""
    kubelet: Version | None = None
    taint_values: Mapping[str, str] = field(default_factory=dict)
    marks: AppliedMarks = field(default_factory=AppliedMarks)

    @property
    def is_control_plane(self) -> bool:
        return "node-role.kubernetes.io/control-plane" in self.labels


@dataclass(frozen=True)
class Container:
    name: str
    image: str
    restarts: int
    running_since: float | None
    waiting: str
    previous_run_seconds: float | None
    """How long it lasted last time, unless a reboot ended it."""
    last_crash: float | None = None
    follows_reboot: bool = False
    """Its last run ended with its machine's, which says nothing against it."""

    @property
    def lacks_its_image(self) -> bool:
        return self.waiting.startswith(("ErrImage", "ImagePullBackOff", "InvalidImageName"))


@dataclass(frozen=True)
class Pod:
    namespace: str
    name: str
    uid: str
    node: str | None
    labels: Mapping[str, str]
    owner: str | None
    phase: str
    ready: bool
    terminating: bool
    address: str | None
    containers: tuple[Container, ...]
    unscheduled_because: str = ""
    workload: str | None = None
    """What would replace it, as kubectl names that: deployment/coredns."""
    host_network: bool = False
    tolerates: tuple[str, ...] = ()
    """The keys of the NoSchedule taints that it tolerates. An empty key stands for all."""
    node_selector: Mapping[str, str] = field(default_factory=dict)

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True)
class Workload:
    kind: str
    namespace: str
    name: str
    wanted: int
    available: int
    """Available and up to date."""
    refusal: str = ""
    """Why the API server does not take the pods of a system workload."""
    release: str = ""
    """The Helm release that it is a part of, as namespace/name."""

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True)
class PodPool:
    """A range that the pod network keeps itself, and which need not be the one that kubeadm was given."""

    name: str
    network: IPv4Network
    modes: Mapping[str, str]
    """How its traffic is tunnelled, in the network's own words."""


@dataclass(frozen=True)
class ClusterFacts:
    nodes: Mapping[str, NodeFacts]
    pods: tuple[Pod, ...]
    workloads: tuple[Workload, ...]
    pools: tuple[PodPool, ...] = ()

    @property
    def has_workers(self) -> bool:
        """A dead one's Node stays until it is removed, and takes no pods."""
        return any(node.ready and not node.is_control_plane for node in self.nodes.values())

    def is_silent(self, name: str) -> bool:
        """For a node whose clock is not known. Its lease shows this half a minute before its status does."""
        newest = max(node.lease_renewed or 0 for node in self.nodes.values())
        return newest - (self.nodes[name].lease_renewed or 0) > FRESH_LEASE_SECONDS


@dataclass(frozen=True)
class EtcdMember:
    id: str
    name: str
    address: str
    learner: bool
    healthy: bool | None = None
    """None where it was not asked."""


@dataclass(frozen=True)
class Snapshot:
    hosts: Mapping[str, HostFacts]
    cluster: ClusterFacts | None = None
    """None while there is no cluster, or its API does not answer."""
    api_error: str = ""
    etcd: tuple[EtcdMember, ...] = ()
    """Read only by a survey, and only of a cluster that has an endpoint."""
