"""What the user asks for. None means "not said": the cluster's own value, or else a default."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    InstanceOf,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    create_model,
    model_validator,
)

from provision.addons import ADDONS
from provision.addons.base import AddonSettings
from provision.cni.networks import INSTALLABLE, NETWORKS
from provision.files.yaml_file import suggestion
from provision.inventory.ansible.patterns import matching
from provision.inventory.ansible.sources import Sources
from provision.model.charts import ChartSettings
from provision.model.documents import Document
from provision.model.errors import InputError
from provision.model.fields import (
    AnyCase,
    ApiEndpoint,
    AutoBool,
    AutoRange,
    DownloadSettings,
    DownloadsVia,
    Encapsulation,
    ImageName,
    KubeadmKind,
    KubernetesVersion,
    LocalPath,
    ManifestSource,
    Mirrors,
    Name,
    OneLine,
    Proxy,
    Settings,
    Sha256,
    Word,
)
from provision.model.hosts import Host, Role
from provision.model.result import Note
from provision.model.runtimes import Runtime
from provision.model.scripts import as_typed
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
CNI_NAMES = (*INSTALLABLE, "none")
if TYPE_CHECKING:
    CniName = str
else:
    CniName = Literal[CNI_NAMES]


class CniSettings(Settings):
    name: Annotated[CniName, AnyCase] | None = None
    """One of the pod networks that provision installs, or `none`. `cni: NAME` is short for `cni: {name: NAME}`."""
    encapsulation: Annotated[Encapsulation, AnyCase] | None = None
    """How traffic is carried between nodes, for a pod network that has a choice: `vxlan` or `ipip`."""
    manifest: ManifestSource | None = None
    """The path or URL of another pod network's manifest, in place of `name`."""
    sha256: Sha256 | None = None
    """The checksum that this manifest must have."""
    chart: ChartSettings | None = None
    """A Helm chart, in place of `name`, with the keys of an entry in `charts`. They may stand right under `cni`."""

    @model_validator(mode="before")
    @classmethod
    def _spelt_out(cls, value: Any) -> Any:
        if isinstance(value, dict) and isinstance(value.get("chart"), str):
            value = {"chart": value}
        if isinstance(value, dict) and isinstance(chart := value.get("chart"), dict):
            file = re.split(r"[/\\]", str(chart.get("chart")).rstrip("/\\"))[-1]
            name = re.match(r"[a-z][a-z0-9]*(-(?!v?\d)[a-z0-9]+)*", file.lower())
            defaults = {"name": name[0] if name else "cni", "namespace": "kube-system"}
            value = value | {"chart": defaults | {key: given for key, given in chart.items() if given is not None}}
        return {"name": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _is_one_network(self) -> Self:
        if sum(map(bool, (self.name, self.manifest, self.chart))) != 1:
            raise ValueError("give either a name or a manifest or a chart")
        having = [name for name, network in NETWORKS.items() if self.encapsulation in network.encapsulations]
        if self.encapsulation and self.name not in having:
            raise ValueError(f"only {' or '.join(having)} has a choice of encapsulation")
        if self.sha256 and not self.manifest:
            raise ValueError("sha256 is for a manifest of your own")
        return self


class ClusterSettings(Settings):
    name: Name = "lab"
    """The cluster's name, which its kubeconfig and its sandbox take too."""
    kubernetes: KubernetesVersion = None
    """A minor version such as `1.34`, which means its newest patch, or an exact one such as `1.34.3`."""
    cni: CniSettings | None = None
    """The pod network, which connects the pods."""
    pod_cidr: AutoRange = None
    """The range of the pods' addresses, from a /8 to a /24, or `auto`."""
    service_cidr: AutoRange = None
    """The range of the Services' addresses, from a /12 to a /28, or `auto`."""
    untaint: AutoBool = None
    """Whether control planes run ordinary pods. With `auto`, they do if there is no worker or they are workers too."""
    runtime: Annotated[Runtime, AnyCase] | None = None
    """The program that runs containers: `containerd`, `cri-o` or `docker`."""
    endpoint: ApiEndpoint = None
    """The `ADDRESS:PORT` that stands for all control planes, such as a load balancer of your own."""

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


def _machines(value: Any) -> Any:
    if value is not None and not isinstance(value, str):
        raise ValueError("expected sandbox, vagrant, or the path of an Ansible inventory")
    return value and value.strip()


class SandboxSettings(Settings):
    debian: Annotated[int | dict[str, int], BeforeValidator(_debian)] = {}
    """The nodes' Debian, 12 or 13: one number for all, or one for each host or group. The default is 13."""
    images: LocalPath | None = None
    """A folder of image archives for the sandbox's registry to serve."""
    packages: tuple[Word, ...] = ()
    """More Debian packages for the sandbox's mirror to serve."""
    upstream_urls: bool = False
    """Set no mirrors on the nodes, and answer in place of pkgs.k8s.io, registry.k8s.io and the rest."""
    binaries: bool = False
    """Also serve release files, laid out like dl.k8s.io and GitHub."""
    files: LocalPath | None = None
    """A folder for the mirror to serve, ahead of its own files."""


class VagrantSettings(Settings):
    """Read by the Vagrantfile that `provision init` writes."""

    box: OneLine | None = None
    """The name of a Debian or Ubuntu box. Without it, the machines run Ubuntu."""
    box_url: OneLine | None = Field(default=None, repr=False)
    """The URL or path of that box's file or catalogue."""
    box_version: OneLine | None = None
    """A version in the catalogue."""


def _addons(value: Any, info: ValidationInfo) -> dict[str, AddonSettings]:
    """A list of names will do, and so will true or false in place of settings."""
    given: dict[str, Any] = {}
    for entry in value if isinstance(value, list) else [value]:
        for written, settings in entry.items() if isinstance(entry, dict) else [(str(entry), None)]:
            name = written.strip().lower()
            if name not in ADDONS:
                hint = suggestion(name, ADDONS)
                raise ValueError(f"there is no add-on {written}; there are {', '.join(ADDONS)}.{hint}")
            if name in given:
                raise ValueError(f"{name} is given twice")
            given[name] = _addon_settings(name, settings)
    wanted = {name: settings for name, settings in given.items() if settings is not None}
    models: dict[str, Any] = {name: (ADDONS[name].settings, ...) for name in wanted}
    return dict(create_model("Addons", **models).model_validate(wanted, context=info.context))


def _addon_settings(name: str, written: Any) -> dict[str, Any] | None:
    """None for an add-on that is turned off."""
    if isinstance(written, dict):
        if written and not ADDONS[name].settings.model_fields:
            raise ValueError(f"{name} has no settings")
        return written
    try:
        return {} if written is None or TypeAdapter(bool).validate_python(written) else None
    except ValidationError:
        raise ValueError(f"expected true or false after {name}, or its settings as keys and values") from None


Addons = Annotated[dict[str, AddonSettings], PlainValidator(_addons)]


def _each_release_once(charts: tuple[ChartSettings, ...]) -> tuple[ChartSettings, ...]:
    for (name, namespace), times in Counter((chart.name, chart.namespace) for chart in charts).items():
        if times > 1:
            raise ValueError(f"{name} is given twice in the namespace {namespace}")
    return charts


Playbooks = Annotated[
    tuple[LocalPath, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]


class PlaybookSettings(Settings):
    before: Playbooks = ()
    """The playbooks that `up` and `prepare` run first, in order."""
    after: Playbooks = ()
    """The playbooks that `up` runs once the cluster is proven."""


class LabSettings(Settings):
    """Everything in an inventory but the hosts."""

    cluster: ClusterSettings = ClusterSettings()
    """What cluster to build."""
    machines: Annotated[str | None, BeforeValidator(_machines)] = None
    """Where the hosts come from: `sandbox`, `vagrant`, or an Ansible inventory's path. Leave it out for your own."""
    sandbox: SandboxSettings = SandboxSettings()
    """Settings for `machines: sandbox`."""
    vagrant: VagrantSettings = VagrantSettings()
    """Settings for the Vagrantfile that `provision init` writes."""
    mirrors: Mirrors = Mirrors()
    """Servers to download from, in place of the usual sites."""
    proxy: Proxy | None = None
    """An HTTP proxy for the nodes' downloads."""
    cache: AutoBool = None
    """Whether downloads go through this computer's cache. With `auto` they do, except in the sandbox."""
    bundle: LocalPath | None = None
    """A file that `provision bundle` wrote. All downloads then come from it."""
    images: tuple[ImageName, ...] = ()
    """More images for every node to have, and for a bundle to hold."""
    kubeadm: dict[KubeadmKind, Document] = {}
    """Settings to merge over kubeadm's configuration, under the kind of document that they belong to."""
    addons: Addons | None = None
    """The add-ons to install: a list of names, or each name with its settings."""
    charts: Annotated[tuple[ChartSettings, ...], AfterValidator(_each_release_once)] | None = None
    """The Helm charts to install, in order."""
    manifests: tuple[ManifestSource, ...] = ()
    """The paths or URLs of manifests to apply, in order."""
    playbooks: PlaybookSettings = PlaybookSettings()
    """Playbooks of your own that are a part of the lab."""
    vars: dict[str, Any] = {}
    """Variables for playbooks, on all hosts."""


class Inventory(LabSettings):
    path: Path
    hosts: tuple[Host, ...]
    limit: str | None = None
    """The --limit that it was read with, for commands that the user is told to run."""
    was_found: bool = False
    """Nobody named the file."""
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
    local_mirror: str | None = None
    """The address of a server on this computer that answers the nodes in place of every site."""
    has_chosen_ssh_addresses: bool = True
    """False where a provider hands them out, and may change them."""
    ansible: InstanceOf[Sources] | None = Field(default=None, repr=False)
    """The Ansible inventory that its hosts come from."""

    @property
    def all_obstacles(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.obstacles, *(why for host in self.hosts for why in host.obstacles.values()))))

    @property
    def downloads_via(self) -> DownloadsVia:
        """None if the hosts download for themselves."""
        uses_cache = not self.local_mirror if self.cache is None else self.cache  # Such a mirror is a cache already.
        return "bundle" if self.bundle else "cache" if uses_cache else None

    @property
    def download_settings(self) -> DownloadSettings:
        return DownloadSettings(self.mirrors, self.local_mirror, self.bundle)

    @property
    def uses_helm(self) -> bool:
        return self.charts is not None or self.network_chart is not None

    @property
    def network_chart(self) -> ChartSettings | None:
        return self.cluster.cni.chart if self.cluster.cni else None

    @property
    def control_planes(self) -> tuple[Host, ...]:
        return self._with_role(Role.CONTROL_PLANE)

    @property
    def lead(self) -> Host:
        """The control plane that a run works through. `led_by` chooses it."""
        return self.control_planes[0]

    @property
    def workers(self) -> tuple[Host, ...]:
        return self._with_role(Role.WORKER)

    @property
    def load_balancers(self) -> tuple[Host, ...]:
        return self._with_role(Role.LOAD_BALANCER)

    @property
    def nodes(self) -> tuple[Host, ...]:
        return self.control_planes + self.workers

    @property
    def title(self) -> str:
        """For whatever destroys, so that the user sees which lab is meant."""
        return f"the lab {self.cluster.name} ({self.path})"

    def command(self, name: str, *arguments: str) -> str:
        """What the user types to run a command on this lab."""
        path, limit = [] if self.was_found else [str(self.path)], ["--limit", self.limit] if self.limit else []
        return f"provision {name} {as_typed(*limit, *path, *arguments)}".rstrip()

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

    def groups(self) -> dict[str, list[str]]:
        """Ours, and then those of an Ansible inventory. Only hosts with a role are in them."""
        planes = self.control_planes
        ours = (self.hosts, self.nodes, planes, planes[:1], planes[1:], self.workers, self.load_balancers)
        groups = {name: [host.name for host in hosts] for name, hosts in zip(GROUP_NAMES, ours, strict=True)}
        for name in self.ansible.tree.groups if self.ansible else ():
            members = self.ansible.tree.members(name) if self.ansible else []
            with_role = [member for member in members if member in groups["all"]]
            if with_role or not members:
                groups.setdefault(name, with_role)
        return groups

    def select(self, pattern: str) -> tuple[Host, ...]:
        """The hosts that one of Ansible's patterns stands for, such as `workers,cp1` or `nodes:!w1`."""
        groups = self.groups()
        try:
            chosen = matching(pattern, groups)
        except KeyError as error:
            known = ", ".join(dict.fromkeys([*groups, *groups["all"]]))
            raise InputError(f"{self.path.name} has no host or group {error.args[0]!r}. It has: {known}.") from None
        return tuple(host for host in self.hosts if host.name in chosen)

    def _with_role(self, role: Role) -> tuple[Host, ...]:
        return tuple(host for host in self.hosts if host.role is role)
