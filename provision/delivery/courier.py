"""What bringing downloads from the cache and from a bundle have in common."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace

from provision.cache.blobs import Blob
from provision.cache.images import StoredImage
from provision.delivery.images import load
from provision.delivery.sending import send_files
from provision.engine.apply import Planned
from provision.engine.reporter import Reporter
from provision.model.change import Change
from provision.model.needs import Images, Need, Packages
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec
from provision.remote.fleet import Fleet
from provision.remote.shell import Shell
from provision.tasks.node.downloads import DELIVERED
from provision.tasks.node.images import pull_script

_IMAGES_AT_ONCE = 3


class Courier(ABC):
    def __init__(self, fleet: Fleet, reporter: Reporter) -> None:
        self._fleet, self._reporter = fleet, reporter
        self._loading = {host: threading.Semaphore(_IMAGES_AT_ONCE) for host in fleet}

    @abstractmethod
    def expect(self, cluster: ClusterSpec, snapshot: Snapshot, plan: Sequence[Planned]) -> None:
        """Called before a run's first change."""

    @abstractmethod
    def supply(self, host: str, change: Change) -> Change:
        """Bring what the change needs. Returns the change as it has to be made after that."""

    def _send_release_files(self, host: str, files: Mapping[str, Blob]) -> None:
        send_files(self._fleet[host], DELIVERED, files, "release files")

    def _load(self, host: str, image: StoredImage, need: Images) -> None:
        with self._loading[host]:
            self._reporter.progress(f"{host}: loading {image.name}")
            load(self._fleet[host], image, need.runtime, need.architecture)


def need_of(shell: Shell, change: Change) -> Need | None:
    """What the change will download on that host."""
    need = change.needs
    return None if isinstance(need, Packages) and need.unless and shell.run(need.unless, check=False).ok else need


def after(first: str, change: Change) -> Change:
    return replace(change, script=f"{first}\n{change.script}")


def pulling_only(names: Sequence[str], change: Change, need: Images) -> Change:
    """A script that is still to be worked out looks for itself at what is missing."""
    if not isinstance(change.script, str):
        return change
    return replace(change, script=pull_script(names, need.pull_each_line) if names else "true")
