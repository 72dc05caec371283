"""What the API server says of a cluster. Times are seconds since the epoch, by the clock of the node concerned."""

from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network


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


@dataclass(frozen=True)
class Container:
    name: str
    image: str
    restarts: int
    running_since: float | None
    waiting: str
    previous_run_seconds: float | None
    """How long it lasted last time, unless a reboot ended it."""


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


@dataclass(frozen=True)
class Workload:
    kind: str
    namespace: str
    name: str
    wanted: int
    available: int
    """Available and up to date."""


@dataclass(frozen=True)
class CalicoPool:
    network: IPv4Network
    ipip: bool


@dataclass(frozen=True)
class ClusterFacts:
    nodes: Mapping[str, NodeFacts]
    pods: tuple[Pod, ...]
    workloads: tuple[Workload, ...]
    calico_pool: CalicoPool | None = None
