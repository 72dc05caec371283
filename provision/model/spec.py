"""The cluster that a run aims at: the inventory with every choice made."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network

from provision.model.charts import Charts
from provision.model.documents import Document, dig
from provision.model.fields import DownloadsVia, Encapsulation, Endpoint, KubeadmKind, Mirrors, Proxy, file_name_in
from provision.model.host_facts import HostFacts
from provision.model.hosts import Role
from provision.model.marks import Taint
from provision.model.records import AppliedOverrides, Save
from provision.model.runtimes import Runtime
from provision.model.version import Version


@dataclass(frozen=True)
class Reconfiguration:
    """What changed `kubeadm` overrides come to on one member."""

    files: Mapping[str, str]
    """The new text of static pods and of the kubelet's settings, by path."""
    stored: Mapping[KubeadmKind, str]
    """The same for the cluster's ConfigMaps."""
    certificates: tuple[str, ...]
    """Those to make again, by kubeadm's names for them."""
    config: str
    """To make them from."""
    images: Mapping[str, str]
    """By workload."""
    on_node: tuple[tuple[str, str], ...]
    """kubectl's verb and argument, for each taint and label."""
    record: AppliedOverrides


@dataclass(frozen=True)
class NodeSpec:
    host: str
    """Its name in the inventory."""
    name: str
    """Its name in Kubernetes."""
    role: Role
    node_ip: IPv4Address
    network: IPv4Network
    mtu: int
    untaint: bool | None = None
    """None leaves the taint as it is."""
    runtime: Runtime = "containerd"
    joining: bool = False
    """It is not in the cluster yet."""
    needs_upgrade: bool = False
    """An upgrade has still to be done or finished here."""
    has_systemd_resolved: bool = False
    reconfiguration: Reconfiguration | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()


@dataclass(frozen=True)
class OtherNode:
    """A member that this run does not reach: the inventory does not list it, or it is down."""

    name: str
    role: Role
    node_ip: IPv4Address


@dataclass(frozen=True)
class Balancer:
    """The host that runs haproxy."""

    host: str
    address: IPv4Address
    port: int
    is_the_users: bool = False
    """A frontend of theirs already serves this cluster."""


@dataclass(frozen=True)
class Manifest:
    source: str
    objects: tuple[Document, ...]
    why: str | None = None
    """What an add-on is for."""

    @property
    def name(self) -> str:
        return file_name_in(self.source)


@dataclass(frozen=True)
class Release:
    """A version of Kubernetes, and where to get it."""

    kubernetes: Version
    mirrors: Mirrors


@dataclass(frozen=True)
class ClusterSpec:
    name: str
    kubernetes: Version
    """It has no patch only until kubeadm is installed."""
    suitable_kubernetes: Version
    """Installed programs that this version accepts are kept."""
    cni: str
    pod_cidr: IPv4Network
    service_cidr: IPv4Network
    nodes: tuple[NodeSpec, ...]
    mirrors: Mirrors
    proxy: Proxy | None
    kubeadm: Mapping[KubeadmKind, Document]
    manifests: tuple[Manifest, ...] = ()
    encapsulation: Encapsulation | None = None
    cni_manifest: Manifest | None = None
    """Set for this cluster, and there only when the pod network has still to be installed."""
    cgroup_driver: str = "systemd"
    local_ip: IPv4Address | None = None
    """This computer's address on the nodes' network."""
    addons: tuple[str, ...] = ()
    """All that it has or will have, whoever installed them."""
    addon_manifests: Mapping[str, Manifest] = field(default_factory=dict)
    """The manifests of the add-ons that this run installs or updates."""
    retired_addons: tuple[Manifest, ...] = ()
    """The objects to delete, of those that the inventory no longer lists."""
    endpoint: Endpoint | None = None
    """The address that stands for all control planes."""
    balancer: Balancer | None = None
    other_nodes: tuple[OtherNode, ...] = ()
    images: tuple[str, ...] = ()
    """Those that the inventory lists for every node."""
    downloads_via: DownloadsVia = None
    charts: Charts | None = None
    patience: float = 600
    """The seconds that a chart may take to run."""

    @property
    def release(self) -> Release:
        return Release(self.kubernetes, self.mirrors)

    @property
    def members(self) -> tuple[NodeSpec | OtherNode, ...]:
        """In an order that does not depend on which of them answer."""
        everyone: tuple[NodeSpec | OtherNode, ...] = (*self.nodes, *self.other_nodes)
        return tuple(sorted(everyone, key=lambda node: (node.role is not Role.CONTROL_PLANE, node.name)))

    @property
    def control_planes(self) -> tuple[NodeSpec | OtherNode, ...]:
        return tuple(node for node in self.members if node.role is Role.CONTROL_PLANE)

    @property
    def api_port(self) -> int:
        return int(dig(self.kubeadm, "InitConfiguration", "localAPIEndpoint", "bindPort", default=6443))

    @property
    def facts_for_users(self) -> Document:
        """What playbooks and the values of charts can name."""
        api = self.endpoint or Endpoint(str(self.control_planes[0].node_ip), self.api_port)
        texts = {key: str(getattr(self, key)) for key in ("name", "kubernetes", "cni", "pod_cidr", "service_cidr")}
        return {**texts, "api_address": api.address, "api_port": api.port, "mtu": self.mtu}

    @property
    def mtu(self) -> int:
        return min(node.mtu for node in self.nodes)

    @property
    def first_control_plane(self) -> NodeSpec:
        return self.nodes[0]

    def node(self, host: str) -> NodeSpec:
        return {node.host: node for node in self.nodes}[host]


@dataclass(frozen=True)
class Departure:
    """What the cluster holds of a machine that leaves it, or has left."""

    name: str
    has_node: bool
    etcd_members: tuple[str, ...]
    """Their ids."""


@dataclass(frozen=True)
class Teardown:
    """What this run may destroy, and the save that it makes first. By default, nothing."""

    hosts: tuple[str, ...] = ()
    save: Save | None = None
    old_saves: tuple[str, ...] = ()
    """The automatic saves that the new one pushes out."""
    restore: Save | None = None
    departures: tuple[Departure, ...] = ()
    mirrors: Mirrors = field(default_factory=Mirrors)
    """Where a restore gets the save's programs."""

    def spares(self, host: HostFacts) -> bool:
        """Whether the host is in a cluster and stays there."""
        return host.kubernetes.joined and host.name not in self.hosts
