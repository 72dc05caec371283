"""What one host is like right now."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Interface, IPv4Network
from typing import Literal

from provision.model.paths import CRIO_BUNDLE_MARK, KUBELET_DROP_IN
from provision.model.records import BuildSettings, Save
from provision.model.runtimes import Runtime
from provision.model.version import Version


@dataclass(frozen=True)
class System:
    hostname: str
    description: str
    families: tuple[str, ...]
    """The distribution's id, then those that it is like."""
    architecture: str
    cpus: int
    memory_mb: int
    boot_id: str
    clock_offset: float
    """How many seconds the host's clock is ahead of this computer's."""
    has_systemd: bool
    cgroup_v2: bool
    has_overlayfs: bool
    may_lower_oom_score: bool
    ufw_is_on: bool = False
    package_manager: Literal["apt", "dnf"] | None = "apt"
    """None where upstream's packages do not fit, whatever else it has: ALT's apt-get installs RPMs of its own."""
    selinux_enforces: bool = False
    kernel: str = ""
    missing_cpu_flags: tuple[str, ...] = ()
    """Those of x86-64-v2 that an amd64 processor lacks."""


@dataclass(frozen=True)
class Account:
    name: str
    home: str


@dataclass(frozen=True)
class Link:
    name: str
    kind: str
    mtu: int
    up: bool
    addresses: tuple[IPv4Interface, ...] = ()
    dhcp: bool = False
    mac: str = ""
    vxlan_port: int | None = None


@dataclass(frozen=True)
class Route:
    network: IPv4Network
    link: str | None
    via: IPv4Address | None = None
    protocol: str = ""
    table: str = "main"
    source: IPv4Address | None = None


@dataclass(frozen=True)
class Swap:
    active: tuple[str, ...]
    units: Mapping[str, str]
    """The swap units that the next boot would start, with their state."""


@dataclass(frozen=True)
class FileSystem:
    mount: str
    size_mb: int
    free_mb: int


@dataclass(frozen=True)
class Package:
    version: str
    held: bool


@dataclass(frozen=True)
class Service:
    file_state: str = ""
    """enabled, disabled or masked. Empty if there is no such unit."""
    active: bool = False
    state: str = "dead"
    """systemd's detailed state: running, dead, failed, auto-restart."""
    crashed: bool = False
    """It has failed, or systemd refuses its unit."""
    starting: bool = False
    """systemd is about to start it."""
    stale: bool = False
    """The settings that provision writes for it changed after it started."""

    @property
    def exists(self) -> bool:
        return bool(self.file_state)

    @property
    def enabled(self) -> bool:
        return self.file_state == "enabled"


@dataclass(frozen=True)
class Docker:
    """The settings in force, which may come from flags."""

    cgroup_driver: str = ""
    live_restore: bool = False
    in_swarm: bool = False
    adapter_command: str = field(default="", repr=False)
    """How cri-dockerd's unit starts it, leaving provision's drop-in aside."""


@dataclass(frozen=True)
class ControlPlane:
    """The control plane that kubeadm wrote on a host, read from its files, so known while the API is down."""

    version: Version | None
    address: IPv4Address | None
    pod_cidr: IPv4Network | None
    service_cidr: IPv4Network | None
    server: str
    has_local_etcd: bool
    etcd_directory: str = "/var/lib/etcd"
    port: int = 6443

    @property
    def own_server(self) -> str:
        """`server` is this too, unless the cluster has an endpoint."""
        return f"https://{self.address}:{self.port}" if self.address else self.server


@dataclass(frozen=True)
class Rootless:
    """A node that an ordinary user runs under rootlesskit, as podsec does on ALT Linux."""

    user: str
    pid: int | None
    """A process in its namespaces. None while it is stopped."""


@dataclass(frozen=True)
class Kubernetes:
    """What kubeadm has done on a host."""

    joined: bool = False
    node_name: str | None = None
    node_ip: IPv4Address | None = None
    ca_certificate: str | None = None
    cgroup_driver: str | None = None
    control_plane: ControlPlane | None = None
    current_kubeconfigs: tuple[str, ...] = ()
    """The users' kubeconfigs that hold this cluster's admin certificate."""
    has_extra_kubelet_flags: bool = False
    has_files: bool = False
    """There are certificates, kubeconfigs or static pods, however far kubeadm got."""
    has_etcd_data: bool = False
    init_finished: bool = False
    interrupted: bool = False
    """provision started kubeadm here, and never saw it end well."""
    others: tuple[str, ...] = ()
    """The services and data of other kinds of Kubernetes, such as k3s."""
    runtime: Runtime = "containerd"
    """The one that its kubelet is set to use."""
    cluster_name: str | None = None
    """As a control plane's admin.conf has it."""
    rootless: Rootless | None = None


@dataclass(frozen=True)
class NetworkState:
    """Where pod networks leave things, besides links and routes. It is everyone's; `cni` tells whose is whose."""

    iptables: Mapping[str, str] = field(default_factory=dict, repr=False)
    """What each `iptables-save` prints, by its name less that ending: iptables-nft, ip6tables-legacy."""
    nft_tables: tuple[str, ...] = ()
    ipsets: tuple[str, ...] = ()
    ip_rules: tuple[tuple[int, str], ...] = ()
    """Each policy rule's priority and table."""
    idle_namespaces: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()


@dataclass(frozen=True)
class HostFacts:
    name: str
    ssh_address: str | None
    login: Account
    system: System
    links: Mapping[str, Link]
    routes: tuple[Route, ...]
    resolvers: tuple[IPv4Address, ...]
    swap: Swap
    sysctls: Mapping[str, str]
    packages: Mapping[str, Package]
    programs: Mapping[str, Version | None]
    """The programs of interest that are installed, with their version where it matters."""
    services: Mapping[str, Service]
    cni_plugins: tuple[str, ...]
    images: tuple[str, ...]
    """containerd's. `images_in` knows every runtime's."""
    kubeadm_images: tuple[str, ...]
    """What the installed kubeadm would pull with its default settings."""
    containerd_is_stale: bool
    """Its settings changed after it started."""
    kubernetes: Kubernetes
    files: Mapping[str, str] = field(repr=False)
    """The text of the files that are edited or parsed."""
    digests: Mapping[str, str] = field(repr=False)
    """The SHA-256 of the files that are only compared."""
    kubernetes_sources: tuple[str, ...] = ()
    """The repositories of Kubernetes and CRI-O that apt knows from files other than ours."""
    network_state: NetworkState = field(default_factory=NetworkState, repr=False)
    saves: tuple[Save, ...] = ()
    unfinished_build: BuildSettings | None = None
    unfinished_restore: Save | None = None
    unknown: tuple[str, ...] = ()
    """The facts that could not be read."""
    other_images: Mapping[Runtime, tuple[str, ...]] = field(default_factory=dict)
    crictl_runtime: Runtime | None = None
    docker: Docker = Docker()
    file_systems: Mapping[str, FileSystem] = field(default_factory=dict)
    """Where each of these keeps its data, or would: programs, kubelet, etcd, and every runtime by its name."""

    def service(self, name: str) -> Service:
        return self.services.get(name, Service())

    def images_in(self, runtime: Runtime) -> tuple[str, ...]:
        return self.images if runtime == "containerd" else self.other_images.get(runtime, ())

    @property
    def has_release_files(self) -> bool:
        """provision has installed Kubernetes from upstream's release files, not from packages."""
        return KUBELET_DROP_IN in self.digests

    @property
    def has_crio_bundle(self) -> bool:
        """The same for CRI-O."""
        return CRIO_BUNDLE_MARK in self.digests

    @property
    def has_replaceable_crio(self) -> bool:
        return "cri-o" in self.packages or self.has_crio_bundle

    @property
    def has_replaceable_kubernetes(self) -> bool:
        """kubespray's programs, in /usr/local/bin, would hide any package."""
        strangers = {"kubeadm", "kubelet"} & set(self.programs) - set(self.packages)
        return not (self.system.package_manager and strangers) or self.has_release_files

    @property
    def has_usable_containerd(self) -> bool:
        version = self.programs.get("containerd")
        return version is not None and not version.is_older_than(Version(1, 6))  # The first with CRI v1.
