"""Everything that a diagnosis is made from. A report holds one, so it can be diagnosed elsewhere."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from provision.model.result import Check
from provision.model.snapshot import Snapshot
from provision.model.upstream import DEFAULT_KUBERNETES
from provision.model.version import Version
from provision.model.vitals import Vitals


@dataclass(frozen=True)
class PodWarning:
    pod: str
    node: str
    reason: str
    message: str
    time: float


@dataclass(frozen=True)
class Agent:
    """The pod network's DaemonSet."""

    namespace: str
    name: str
    container: str
    arguments: tuple[str, ...]
    environment: Mapping[str, str]
    """Only the variables that rules read."""
    probe_timeouts: Mapping[str, int]
    has_operator: bool


@dataclass(frozen=True)
class ClusterDetails:
    warnings: tuple[PodWarning, ...] = ()
    agent: Agent | None = None
    settings: Mapping[str, str] = field(default_factory=dict)
    """A few keys of the ConfigMaps of the pod network and CoreDNS."""
    api_versions: tuple[str, ...] = ()
    token_ids: tuple[str, ...] | None = None
    """Of the bootstrap tokens that have not expired."""


@dataclass(frozen=True)
class Expectations:
    """What the inventory says that the hosts cannot."""

    roles: Mapping[str, str] = field(default_factory=dict)
    """Empty where hosts were named without an inventory."""
    node_ips: Mapping[str, str] = field(default_factory=dict)
    cni: str | None = None
    manifest_kinds: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Each manifest's kinds, such as "policy/v1 PodDisruptionBudget"."""
    kubernetes: Version = DEFAULT_KUBERNETES
    eviction: Mapping[str, str] = field(default_factory=dict)
    """The kubelet's evictionHard, where the inventory sets it."""


@dataclass(frozen=True)
class Examination:
    snapshot: Snapshot
    vitals: Mapping[str, Vitals]
    lead: str | None
    """The control plane from which the API was asked."""
    details: ClusterDetails
    expected: Expectations
    unreachable: Mapping[str, str] = field(default_factory=dict)
    traffic: tuple[Check, ...] = ()
    new_checksum_errors: Mapping[str, int] = field(default_factory=dict)
    """How many each host counted while the traffic was sent."""
