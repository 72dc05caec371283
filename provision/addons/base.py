"""What provision has to know of an add-on."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Address

from provision.files.manifests import read_component
from provision.model.documents import Document
from provision.model.fields import Settings
from provision.model.objects import IN_PROBE_NAMESPACE
from provision.model.result import Check, Note
from provision.model.snapshot import Snapshot, Workload
from provision.model.spec import ClusterSpec
from provision.model.upstream import Component, release_for
from provision.model.version import Version
from provision.remote.kubectl import Kubectl

ADDON_LABEL = "provision-addon"  # On the Deployment of each add-on that provision installed.
AddressesInUse = Callable[[Sequence[IPv4Address]], Collection[IPv4Address]]
"""Asks the nodes' network which of some addresses are taken."""


class AddonSettings(Settings):
    """An add-on's keys in the inventory."""


@dataclass(frozen=True)
class AddonFacts:
    ours: tuple[str, ...] = ()
    """Those that provision installed."""
    objects: Mapping[str, Sequence[Document]] = field(default_factory=dict)
    """By add-on: the cluster's objects of the kind that it `reads`."""


@dataclass(frozen=True)
class AddonSetup:
    """What an add-on is set up from."""

    cluster: ClusterSpec
    snapshot: Snapshot
    settings: AddonSettings | None
    found: Sequence[Document]
    rebuilding: bool
    """True if the cluster is being rebuilt, so the objects in `found` will be deleted."""
    addresses_in_use: AddressesInUse

    def users_own(self, kind: str) -> list[Document]:
        return [item for manifest in self.cluster.manifests for item in manifest.objects if item["kind"] == kind]


@dataclass(frozen=True)
class AddonTrial:
    """One add-on's part in the proof."""

    kubectl: Kubectl
    name: str
    """The name given to each of this add-on's probe objects."""
    nodes: Sequence[str]

    def get(self, *what: str) -> Document:
        output = self.kubectl("get", *what, IN_PROBE_NAMESPACE, "--output=json")
        return dict(json.loads(output.stdout)) if output.ok else {}

    def events(self) -> dict[str, str]:
        """Its probes' messages, by reason."""
        events = self.get("events", f"--field-selector=involvedObject.name={self.name}").get("items", ())
        return {event.get("reason", ""): event.get("message", "") for event in events}

    def last_event(self) -> str:
        return next(reversed(self.events().values()), "")


class Addon(ABC):
    why: str
    """One sentence on what it is for."""
    releases: tuple[Component, ...]
    """Newest first."""
    namespaces: tuple[str, ...] = ()
    """Besides kube-system."""
    settings: type[AddonSettings] = AddonSettings
    ports: tuple[tuple[str, int], ...] = ()
    """The protocols and ports that firewalls have to open between the nodes."""
    reads = ""
    """A kind of object that the cluster is asked for, and that the methods below get as `found`."""
    needs_strict_arp = False

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def owns(self, deployment: Workload) -> bool:
        """Whether this Deployment is the add-on's, whoever installed it. Helm adds a prefix to names."""

    def observe(self, kubectl: Kubectl) -> list[Document]:
        return kubectl.objects(self.reads) if self.reads else []

    def release(self, kubernetes: Version, settings: AddonSettings | None) -> Component:
        return release_for(self.releases, kubernetes)

    def upstream_objects(self, kubernetes: Version, settings: AddonSettings | None = None) -> list[Document]:
        release = self.release(kubernetes, settings)
        return self.assembled(read_component(release), release.version)

    def objects_to_remove(self, kubernetes: Version, found: Sequence[Document]) -> list[Document]:
        return self.upstream_objects(kubernetes)

    def assembled(self, objects: list[Document], version: Version) -> list[Document]:
        """For a release whose files are not yet a whole manifest."""
        return objects

    def configure(self, objects: list[Document], setup: AddonSetup) -> Iterable[Note]:
        """Change the objects to suit the cluster, and say what the user should know of that."""
        return ()

    def probes(self, name: str, found: Sequence[Document]) -> list[Document] | None:
        """The objects, all of that name, that `check` needs. None where there is nothing to try."""
        return []

    @abstractmethod
    def check(self, trial: AddonTrial) -> Check:
        """Use it as a user would. This is called again until it passes."""

    def directions(self, trial: AddonTrial) -> str:
        """What the user has to know in order to use it, once its check has passed."""
        return ""

    def losses(self, kubectl: Kubectl, found: Sequence[Document]) -> Iterable[str]:
        """Describe what the user would lose if the add-on were removed."""
        return ()
