"""Everything that a diagnosis is made from, beyond a snapshot. A report holds one, so it can be diagnosed elsewhere.

Times are seconds since the epoch, by the host's own clock.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from provision.model.charts import StuckRelease
from provision.model.comparison import Comparison
from provision.model.result import Check
from provision.model.snapshot import EtcdMember, Snapshot
from provision.model.upstream import DEFAULT_KUBERNETES
from provision.model.version import Version

Field = Literal["source", "destination", "protocol", "port", "in", "out", "state"]
Action = Literal["accept", "drop", "return", "jump", "goto"]
IPIP = "4"
"""The protocol's number, since its name in /etc/protocols differs between distributions. It has no ports."""


@dataclass(frozen=True)
class Match:
    field: Field
    values: tuple[str, ...]
    """Networks, ranges of ports as low-high, or shell patterns. Any one will do."""
    negated: bool = False


@dataclass(frozen=True)
class FilterRule:
    matches: tuple[Match, ...]
    understood: bool
    """It tests nothing besides these matches."""
    action: Action
    target: str
    position: int
    """Its number in an iptables chain, or its nftables handle."""
    text: str


@dataclass(frozen=True)
class Chain:
    tool: str
    """iptables-nft, iptables-legacy or nft."""
    table: str
    name: str
    hook: str
    """Empty for a chain that only other chains lead to."""
    drops_by_default: bool
    rules: tuple[FilterRule, ...]


@dataclass(frozen=True)
class Certificate:
    not_before: float
    not_after: float
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Kubeconfig:
    server: str
    authority: str
    """The digest of the CA that it trusts."""
    token_id: str = ""
    """The public half of its bootstrap token."""
    certificate_file: str = ""


@dataclass(frozen=True)
class Containerd:
    """The settings in force, which need not be what its config file seems to say."""

    serves_cri: bool
    systemd_cgroups: bool
    sandbox_image: str
    plugin_directories: tuple[str, ...]


@dataclass(frozen=True)
class Kubelet:
    settings: Mapping[str, str] = field(default_factory=dict)
    """Some of those in force, from flags or its config file, by the flag's name."""
    unknown_flags: tuple[str, ...] = ()
    """Those that it is given and does not know."""
    resolvers: tuple[str, ...] = ()
    """Those that it hands to CoreDNS."""
    places: Mapping[str, str] = field(default_factory=dict)
    """For its settings and its unknown flags: the key and the file, in words."""


@dataclass(frozen=True)
class StaticPod:
    flags: Mapping[str, str]
    """Some of its flags."""
    proxy: Mapping[str, str]


@dataclass(frozen=True)
class ListeningPort:
    port: int
    process: str
    owner: str
    """Its systemd unit, or "pod"."""


@dataclass(frozen=True)
class Disk:
    path: str
    free_mb: int
    free_percent: int
    free_inodes_percent: int


@dataclass(frozen=True)
class Kernel:
    in_container: bool = False
    seconds_since_boot: float = 0
    machine_id: str = ""
    """A digest of it."""
    lacks_vxlan: bool = False
    inotify_used: int = 0
    inotify_limit: int = 0
    oom_kills: int = 0
    udp_checksum_errors: int = 0
    offloading_links: tuple[str, ...] = ()
    pressure: Mapping[str, float] = field(default_factory=dict)
    """The share of the last five minutes, in percent, in which something waited for cpu, io or memory."""
    selinux_denials: tuple[str, ...] = ()
    sysctls_turned_off: Mapping[str, str] = field(default_factory=dict)
    """The lines that turn forwarding or bridge filtering off, by their file."""


@dataclass(frozen=True)
class Vitals:
    now: float
    kernel: Kernel
    proxies: Mapping[str, Mapping[str, str]]
    """The proxy variables of each unit's process, in lower case."""
    runtime_answers: bool
    containerd: Containerd | None
    cri_sockets: tuple[str, ...]
    kubelet: Kubelet
    static_pods: Mapping[str, StaticPod]
    processes: Mapping[str, str]
    """The state letter of the cluster's programs that have a process."""
    listeners: tuple[ListeningPort, ...]
    disks: tuple[Disk, ...]
    authority: str
    """The digest of the cluster's CA."""
    certificates: Mapping[str, Certificate]
    kubeconfigs: Mapping[str, Kubeconfig]
    cni_programs: Mapping[str, tuple[str, ...]]
    """The config versions that each plugin supports, by its path. Only the plugins that a config names."""
    cni_config_changed: float
    cni_token_is_refused: bool
    """By the API server, from the pod network's plugin."""
    managed_links: Mapping[str, str]
    """The network manager of each link that has one."""
    chains: tuple[Chain, ...]
    answers: Mapping[str, int | None]
    """The HTTP status of each URL tried from here: None for no connection, 0 for a connection and no answer."""
    pings: Mapping[int, bool]
    """Whether a packet of each size reached the next node over the pod network's path."""
    etcd_members: tuple[EtcdMember, ...]
    etcd_file_is_damaged: bool
    logs: Mapping[str, tuple[str, ...]]
    """The last error lines of each unit, and of each system pod by its name."""
    files: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The files that give the kubelet its flags. Only repairs read them."""
    unknown: tuple[str, ...] = ()
    etcd_alarms: tuple[str, ...] = ()
    etcd_bytes: int = 0
    unresolved_server: str = ""
    """The name of the kubelet's API server, if it does not resolve."""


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
class Callee:
    """A webhook or an APIService, with the Service that the API server calls for it."""

    owner: str
    """The object, as kubectl names it."""
    name: str
    service: str
    exists: bool
    complaint: str = ""


@dataclass(frozen=True)
class BrokenReference:
    """Something that a user's object names, and that is not there."""

    kind: Literal["setting", "claim", "pod", "service", "policy", "controller", "backend"]
    summary: str
    evidence: str


@dataclass(frozen=True)
class ClusterDetails:
    warnings: tuple[PodWarning, ...] = ()
    agent: Agent | None = None
    settings: Mapping[str, str] = field(default_factory=dict)
    """A few keys of the ConfigMaps of the pod network and CoreDNS."""
    api_versions: tuple[str, ...] = ()
    token_ids: tuple[str, ...] | None = None
    """Of the bootstrap tokens that have not expired."""
    refusal: str = ""
    """Why the API server would not take a probe pod."""
    webhooks: tuple[Callee, ...] = ()
    api_services: tuple[Callee, ...] = ()
    stuck_releases: tuple[StuckRelease, ...] = ()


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
    runs_here: bool = False
    """The machines run on this computer, and so should show its time."""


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
    comparison: Comparison | None = None
    """Made only when something fails that no rule explains."""
    applications: tuple[BrokenReference, ...] = ()
