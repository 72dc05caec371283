"""What is stored on the nodes. Each record states the version of its format."""

from datetime import datetime
from ipaddress import IPv4Address, IPv4Network
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from provision.model.documents import Document
from provision.model.fields import Encapsulation, KubeadmKind, Name
from provision.model.runtimes import Runtime


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    version: Literal[1] = 1

    @classmethod
    def read(cls, text: str) -> Self | None:
        """None for what is damaged, or of a newer format. Such a record is left alone."""
        try:
            return cls.model_validate_json(text)
        except ValidationError:
            return None

    @property
    def text(self) -> str:
        return self.model_dump_json(indent=2) + "\n"


class BuildSettings(Record):
    """The choices of an `up` that has not finished, which the cluster cannot yet be asked for."""

    cni: str
    encapsulation: Encapsulation | None
    pod_cidr: IPv4Network
    service_cidr: IPv4Network
    addons: tuple[str, ...] = ()


class UpgradeSettings(Record):
    """An upgrade that has begun, and so has made its save."""

    kubernetes: str


class AppliedOverrides(Record):
    """The `kubeadm` overrides that are in force on a node, so that one which leaves the inventory can be taken back."""

    ran_init: bool
    """Otherwise it joined."""
    kubeadm: dict[KubeadmKind, Document]


class AppliedMarks(Record):
    """What provision knows of a Node's labels and taints. It is an annotation there, so it goes where they go."""

    labels: tuple[str, ...] = ()
    """The keys of those that provision set, and so may remove."""
    taints: tuple[str, ...] = ()
    """The same, as key:effect."""
    listed_taints: tuple[str, ...] = ()
    """All that the inventory asks for, whoever set them."""


class MirrorEntry(BaseModel):
    """One value in one of a runtime's files."""

    model_config = ConfigDict(frozen=True)

    file: str
    key: str
    value: str
    has_login: bool = False


class AppliedMirrors(Record):
    """The registries' mirrors that provision put on a node, as against the user's own."""

    entries: tuple[MirrorEntry, ...] = ()


class SavedNode(BaseModel):
    model_config = ConfigDict(frozen=True)

    node_ip: IPv4Address | None
    kubelet: str | None
    etcd_directory: str | None
    # A save of version 1 has none of the rest.
    kubeadm: str | None = None
    kubectl: str | None = None
    runtime: Runtime | None = None
    """The one whose settings the save holds, beside the kubelet's."""
    holds: tuple[str, ...] = ()
    has_release_files: bool = False
    volumes: tuple[str, ...] = ()
    """The folders whose contents it holds."""


class Save(Record):
    """Describes a save. Every node that has a part of the save has this same record beside it."""

    version: Literal[1, 2] = 2  # type: ignore[assignment]
    name: Name
    kind: Literal["named", "auto", "partial"]
    """`auto` is a whole cluster before a reset; `partial`, whatever else a reset found."""
    number: int
    """Counts up from save to save, which clocks on suspended machines do not."""
    created: datetime
    kubernetes: str | None
    cni: str | None
    authority: str | None
    """A digest of the cluster's CA, which tells one cluster from the next."""
    nodes: dict[str, SavedNode]

    @property
    def has_volumes(self) -> bool:
        return any(node.volumes for node in self.nodes.values())
