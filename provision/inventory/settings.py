"""What the user asks for. None means "not said": the cluster's own value, or else a default."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from provision.model.addons import Addons
from provision.model.documents import Document
from provision.model.errors import InputError
from provision.model.events import Note
from provision.model.fields import (
    AnyCase,
    ApiEndpoint,
    AutoBool,
    AutoRange,
    Encapsulation,
    KubeadmKind,
    KubernetesVersion,
    LocalPath,
    Machines,
    Mirrors,
    Name,
    OneLine,
    Proxy,
    Settings,
    Sha256,
    Source,
    Word,
)
from provision.model.hosts import Host, Role
from provision.model.runtimes import Runtime
from provision.model.upstream import DEFAULT_KUBERNETES
from provision.model.version import Version

GROUP_NAMES = (
    "all",
    "nodes",
    "control_planes",
    "first_control_plane",
    "other_control_planes",
    "workers",
    "load_balancer",
)
CniName = Literal["calico", "flannel", "bridge", "none"]


class CniSettings(Settings):
    name: Annotated[CniName, AnyCase] | None = None
    encapsulation: Annotated[Encapsulation, AnyCase] | None = None
    manifest: Source | None = None
    sha256: Sha256 | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_bare_name_will_do(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _is_one_network(self) -> Self:
        if bool(self.name) == bool(self.manifest):
            raise ValueError("give either a name or a manifest")
        if self.encapsulation and self.name != "calico":
            raise ValueError("only calico has a choice of encapsulation")
        if self.sha256 and not self.manifest:
            raise ValueError("sha256 is for a manifest of your own")
        return self


class ClusterSettings(Settings):
    name: Name = "lab"
    kubernetes: KubernetesVersion = None
    cni: CniSettings | None = None
    pod_cidr: AutoRange = None
    service_cidr: AutoRange = None
    untaint: AutoBool = None
    runtime: Annotated[Runtime, AnyCase] | None = None
    endpoint: ApiEndpoint = None

    @model_validator(mode="after")
    def _kubernetes_can_use_the_ranges(self) -> Self:
        if self.pod_cidr and not 8 <= self.pod_cidr.network.prefixlen <= 24:
            raise ValueError(f"pod_cidr {self.pod_cidr.written} must be between a /8 and a /24: each node takes a /24")
        if self.service_cidr and not 12 <= self.service_cidr.network.prefixlen <= 28:
            raise ValueError(f"service_cidr {self.service_cidr.written} must be between a /12 and a /28")
        return self


def _debian(value: Any) -> int | dict[str, int]:
    def number(written: Any) -> int:
        if str(written) not in ("12", "13"):
            raise ValueError(f"the sandbox has Debian 12 and 13, not {written}")
        return int(written)

    return {str(hosts): number(given) for hosts, given in value.items()} if isinstance(value, dict) else number(value)


class SandboxSettings(Settings):
    debian: Annotated[int | dict[str, int], BeforeValidator(_debian)] = {}
    images: LocalPath | None = None
    packages: tuple[Word, ...] = ()
    upstream_urls: bool = False
    binaries: bool = False
    files: LocalPath | None = None


class VagrantSettings(Settings):
    """Read by the Vagrantfile that `provision init` writes."""

    box: OneLine | None = None
    box_url: OneLine | None = Field(default=None, repr=False)
    box_version: OneLine | None = None


class LabSettings(Settings):
    """Everything in an inventory but the hosts."""

    cluster: ClusterSettings = ClusterSettings()
    machines: Machines = None
    sandbox: SandboxSettings = SandboxSettings()
    vagrant: VagrantSettings = VagrantSettings()
    mirrors: Mirrors = Mirrors()
    proxy: Proxy | None = None
    kubeadm: dict[KubeadmKind, Document] = {}
    addons: Addons | None = None
    manifests: tuple[Source, ...] = ()
    vars: dict[str, Any] = {}


class Inventory(LabSettings):
    path: Path
    hosts: tuple[Host, ...]
    limit: str | None = None
    """The --limit that it was read with, for commands that the user is told to run."""
    left_alone: tuple[str, ...] = ()
    """The hosts of an Ansible inventory or a Vagrant project that have no role."""
    obstacles: tuple[str, ...] = ()
    """What it asks of the cluster that cannot be honoured."""
    notes: tuple[Note, ...] = ()
    has_roles: bool = True
    """False for hosts that were only named, whose roles here are placeholders."""
    left_out: tuple[str, ...] = ()
    """The hosts that it lists and that this run goes on without."""
    default_kubernetes: Version = DEFAULT_KUBERNETES
    """A source of machines that cannot get the usual default names another."""

    @property
    def all_obstacles(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.obstacles, *(why for host in self.hosts for why in host.obstacles.values()))))

    @property
    def control_planes(self) -> tuple[Host, ...]:
        return self._with_role(Role.CONTROL_PLANE)

    @property
    def workers(self) -> tuple[Host, ...]:
        return self._with_role(Role.WORKER)

    @property
    def load_balancers(self) -> tuple[Host, ...]:
        return self._with_role(Role.LOAD_BALANCER)

    @property
    def nodes(self) -> tuple[Host, ...]:
        return self.control_planes + self.workers

    def with_logins(self, settings: Mapping[str, Any]) -> Self:
        """These settings for every host, also in place of any that could not be read."""

        def changed(host: Host) -> Host:
            obstacles = {key: why for key, why in host.obstacles.items() if key not in settings}
            return host.model_copy(update={**settings, "obstacles": obstacles})

        return self.model_copy(update={"hosts": tuple(map(changed, self.hosts))})

    def led_by(self, name: str) -> Self:
        """With this control plane as the first."""
        return self.model_copy(update={"hosts": tuple(sorted(self.hosts, key=lambda host: host.name != name))})

    def without(self, names: Collection[str]) -> Self:
        hosts = tuple(host for host in self.hosts if host.name not in names)
        return self.model_copy(update={"hosts": hosts, "left_out": (*self.left_out, *names)})

    def select(self, pattern: str) -> tuple[Host, ...]:
        """The hosts that a comma-separated list of host and group names stands for."""
        groups = (
            self.hosts,
            self.nodes,
            self.control_planes,
            self.control_planes[:1],
            self.control_planes[1:],
            self.workers,
            self.load_balancers,
        )
        known = dict(zip(GROUP_NAMES, groups, strict=True)) | {host.name: (host,) for host in self.hosts}
        chosen: set[str] = set()
        for name in map(str.strip, pattern.split(",")):
            if name not in known:
                raise InputError(f"{self.path.name} has no host or group {name!r}. It has: {', '.join(known)}.")
            chosen.update(host.name for host in known[name])
        return tuple(host for host in self.hosts if host.name in chosen)

    def _with_role(self, role: Role) -> tuple[Host, ...]:
        return tuple(host for host in self.hosts if host.role is role)
