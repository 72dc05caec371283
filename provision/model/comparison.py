"""How a cluster differs from what kubeadm would make of its config. Most differences are somebody's tuning."""

from dataclasses import dataclass, field

from provision.model.documents import Document

POD_NETWORK = "pod-network"
"""The name of that component, whichever network it is."""


@dataclass(frozen=True)
class SettingSource:
    """Where a component gets settings from: a file on a host, an object, or one key of a ConfigMap."""

    component: str
    name: str
    """A path, or an object as kubectl names it: configmap/coredns."""
    host: str = ""
    """Empty for an object."""
    part: str = ""
    text: str = field(default="", repr=False, compare=False)
    """What a file or a part holds. Only repairs read it."""
    namespace: str = "kube-system"

    def __str__(self) -> str:
        return f"the {self.part} of {self.name}" if self.part else self.name


@dataclass(frozen=True)
class Patch:
    operations: tuple[Document, ...]
    """As in a JSON patch."""


@dataclass(frozen=True)
class NewText:
    text: str


@dataclass(frozen=True)
class Phase:
    """Only kubeadm can make this file again, since it holds a key."""

    words: str
    config: str


@dataclass(frozen=True)
class Difference:
    source: SettingSource
    key: str = ""
    """Empty if it concerns the whole source."""
    found: str | None = None
    expected: str | None = None
    """None stands for a value that is not there."""
    expected_key: str = ""
    """Where it is the key that differs."""
    is_standard: bool = False
    """kubeadm or the package sets this value, and does not leave it to a default."""
    flaw: str = ""
    """Why it cannot work, whatever was meant."""
    remedy: Patch | NewText | Phase | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        if not self.key:
            return f"{self.source} {self.flaw}"
        if self.expected_key:
            return f"{self.source} has `{self.key}` in place of `{self.expected_key}`"
        if self.found is None:
            return f"{self.source} lacks `{self.key}`" + (f", which should be {self.expected}" if self.expected else "")
        found = f"`{self.key}` in {self.source} is {self.found}" if self.found else f"{self.source} has `{self.key}`"
        if self.expected is None:
            return f"{found}, which {self.flaw or 'is not set as a rule'}"
        return f"{found}, and should be {self.expected or 'empty'}"


@dataclass(frozen=True)
class Denial:
    """A request that a system pod's log calls forbidden, and that the API server still forbids."""

    pod: str
    host: str
    user: str
    request: str
    roles: tuple[str, ...]
    """The ClusterRoles that are bound to the user."""


@dataclass(frozen=True)
class Installed:
    """A workload of the pod network or of an add-on, whose manifest was compared."""

    component: str
    name: str


@dataclass(frozen=True)
class Comparison:
    differences: tuple[Difference, ...] = ()
    denials: tuple[Denial, ...] = ()
    unread: tuple[str, ...] = ()
    cleared: tuple[Difference, ...] = ()
    """Those that were put back to no effect."""
    installed: tuple[Installed, ...] = ()
