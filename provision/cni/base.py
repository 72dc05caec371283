"""What provision has to know of a pod network."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from ipaddress import IPv4Network

from provision.model.change import Change
from provision.model.documents import Document
from provision.model.fields import Encapsulation
from provision.model.host_facts import HostFacts
from provision.model.snapshot import ClusterFacts, PodPool, Snapshot
from provision.model.spec import ClusterSpec, NodeSpec
from provision.model.upstream import Component
from provision.model.version import Version

Patterns = tuple[str, ...]
HEX = "[0-9a-f]"


@dataclass(frozen=True)
class Footprint:
    """Names are shell patterns, each as narrow as the network's own form: what is only alike is somebody else's."""

    daemon_sets: Patterns = ()
    plugins: Patterns = ()
    links: Mapping[str, str] = field(default_factory=dict)
    """Each with the kinds of link that it can be."""
    route_protocols: Patterns = ()
    route_tables: Patterns = ()
    paths: Patterns = ()
    mounts: Patterns = ()
    chains: Patterns = ()
    main_chains: Patterns = ()
    """Those that show which back end of iptables it uses."""
    opaque_chains: Patterns = ()
    """Chains that match on marks and ipsets, so `doctor` cannot trace a packet through them."""
    rule_comments: Patterns = ()
    nft_tables: Patterns = ()
    ipsets: Patterns = ()


def cni_state(network: str) -> Patterns:
    """What the reference plugins and the runtime keep under a network's name."""
    return f"/var/lib/cni/networks/{network}", f"/var/lib/cni/results/{network}-*"


def prefixed(prefix: str, endings: str) -> Patterns:
    return tuple(prefix + ending for ending in endings.split())


def matches(name: str | None, patterns: Patterns) -> bool:
    return name is not None and any(fnmatchcase(name, pattern) for pattern in patterns)


@dataclass(frozen=True)
class Tunnel:
    port: int | None
    """VXLAN's UDP port. IPIP has none."""
    overhead: int


@dataclass(frozen=True)
class AgentNames:
    """The network's DaemonSet and ConfigMap, as upstream's manifests have them."""

    names: Patterns = ()
    selector: str = ""
    config_map: str = ""
    config_key: str = ""
    """Holds the template of the nodes' CNI config."""
    other_keys: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    """Those of its environment that `doctor` reads. No other leaves the cluster."""
    annotations: tuple[str, ...] = ()
    """On a Node: what the agent tells the other nodes."""
    backend_variable: str = ""
    """Chooses between iptables' two back ends."""


class PodNetwork:
    """One that provision only recognises needs a footprint. One that it installs also needs `releases`."""

    footprint = Footprint()
    namespaces: tuple[str, ...] = ()
    """Besides kube-system."""
    releases: tuple[Component, ...] = ()
    """Newest first."""
    encapsulations: tuple[Encapsulation, ...] = ()
    """Where there is a choice. The first is the default."""
    image_mb = 0
    uses_bridge = False
    """Its pods sit on cni0, with addresses from their node's share of kubeadm's pod range."""
    needs_one_subnet = False
    enforces_policies = False
    tolerates_no_execute = True
    """Its pods stay on a node that has a taint with that effect."""

    # For one that has no pods, and that provision sets up on each node.
    own_config = ""
    saved_files: tuple[str, ...] = ()
    resume = ""
    """The script that starts it from its saved files."""

    # The rest only lets `doctor` see more.
    agent = AgentNames()
    tunnels: Mapping[str, Tunnel] = {}
    """By the name of the link."""
    pod_link_prefix = ""
    """The prefix of pods' link names, if each pod gets its own routed link."""
    plugin_kubeconfig = ""
    """The path of the kubeconfig that the CNI plugin uses, if it has one."""
    pool_kind = ""
    """Where it keeps address pools of its own: kubectl's name for them."""
    state_files: tuple[str, ...] = ()
    admits_own_tunnel = False
    """True if the network puts a rule that accepts its tunnel first in iptables' filter table."""
    peering: tuple[int, str] | None = None
    """The TCP port on which its agents talk, and what they log while they cannot."""

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def title(self) -> str:
        return self.name.title()

    @property
    def can_install(self) -> bool:
        return bool(self.releases or self.own_config)

    def configure(self, objects: Sequence[Document], cluster: ClusterSpec) -> None:
        """Set upstream's manifest up for this cluster."""

    def ports(self, encapsulation: Encapsulation | None) -> list[tuple[str, int | None]]:
        """The protocols and ports that firewalls have to open between the nodes."""
        return []

    def set_up_node(
        self, host: HostFacts, node: NodeSpec, cluster: ClusterSpec, snapshot: Snapshot
    ) -> Iterable[Change]:
        return ()

    def node_config(self, node_range: IPv4Network, mtu: int) -> str:
        """The text of `own_config`."""
        raise NotImplementedError

    def encapsulation_in_use(self, pools: Sequence[PodPool], host: HostFacts) -> Encapsulation | None:
        return None

    def cpu_shortfall(self, host: HostFacts, kubernetes: Version, running: ClusterFacts | None) -> str | None:
        """Why its programs would not start on this processor."""
        return None

    def read_pools(self, items: Iterable[Document]) -> tuple[PodPool, ...]:
        return ()

    def pool_object(self, pool: PodPool) -> Document:
        raise NotImplementedError

    def needs_vxlan(self, settings: Mapping[str, str], pools: Sequence[PodPool]) -> bool:
        return False

    def mtu_settings(self, settings: Mapping[str, str], mtu: int) -> tuple[dict[str, str], str] | None:
        """What to put in its ConfigMap for that MTU, and grep's arguments that show a node has taken it up."""
        return None
