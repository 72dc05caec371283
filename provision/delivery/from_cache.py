"""Bring downloads through this computer's cache. What does not come this way, the change downloads as it would have."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from urllib.parse import urlsplit

from provision.cache.blobs import Blob
from provision.cache.images import ImageError
from provision.cache.upstream import Upstream
from provision.delivery import apt
from provision.delivery.ahead import fetch_ahead
from provision.delivery.courier import Courier, after, need_of, pulling_only
from provision.delivery.images import can_load
from provision.delivery.sending import is_near, send_files
from provision.engine.apply import Planned
from provision.engine.reporter import Reporter
from provision.files.downloads import DownloadError
from provision.model.change import Change
from provision.model.errors import TaskError
from provision.model.needs import Images, Packages, ReleaseFiles, SigningKey
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec
from provision.remote.fleet import Fleet, in_parallel
from provision.tasks.node.distributions.apt import SKIP_THE_UPDATE


class CacheCourier(Courier):
    def __init__(self, fleet: Fleet, reporter: Reporter, upstream: Upstream) -> None:
        super().__init__(fleet, reporter)
        self._upstream = upstream
        self._is_near = cache(self._measure)
        self._foreseen: list[threading.Thread] = []

    def expect(self, cluster: ClusterSpec, snapshot: Snapshot, plan: Sequence[Planned]) -> None:
        """What can be foreseen is fetched while the first packages are installed, when the line would be idle."""
        needs = [(one.record.host, one.change.needs) for one in plan if one.change.needs]
        in_parallel(self._is_near, dict(needs))
        if near := [need for host, need in needs if self._is_near(host)]:
            arguments = self._upstream, cluster.release, near
            self._foreseen = [threading.Thread(target=fetch_ahead, args=arguments, daemon=True)]
        if not any(isinstance(need, Packages) for need in near):
            self._start_on_the_foreseen()

    def _start_on_the_foreseen(self) -> None:
        with suppress(IndexError):  # Another host was first.
            self._foreseen.pop().start()

    def supply(self, host: str, change: Change) -> Change:
        need = change.needs
        if isinstance(need, SigningKey) or not need_of(self._fleet[host], change) or not self._is_near(host):
            return change
        with self._or_by_itself(host):
            match need:
                case Packages():
                    return after(SKIP_THE_UPDATE, change) if self._bring_packages(host, need) else change
                case ReleaseFiles():
                    self._send_release_files(host, self._upstream.release_files(need))
                case Images():
                    return pulling_only(self._bring_images(host, need), change, need)
        return change

    def _measure(self, host: str) -> bool:
        if not (near := is_near(self._fleet[host])):
            self._reporter.note(f"{host} is far from this computer or slow to reach, so it downloads for itself.")
        return near

    def _bring_packages(self, host: str, need: Packages) -> bool:
        """Returns whether apt has them all."""
        shell, fetched = self._fleet[host], dict[str, Blob]()

        def fetch(file: apt.AptFile) -> None:
            with self._or_by_itself(host):
                fetched[file.name] = file.fetched(self._upstream)

        apt.send_indexes(shell, self._upstream)
        try:
            missing = apt.missing_packages(shell, need)
        except TaskError as error:
            if need.instead and error.output and re.search(need.refusal, error.output.stderr.decode(errors="replace")):
                self._send_release_files(host, self._upstream.release_files(need.instead))
            raise
        in_parallel(fetch, missing)
        self._start_on_the_foreseen()
        send_files(shell, f"{apt.ARCHIVES}/partial", fetched, "packages")
        return len(fetched) == len(missing)

    def _bring_images(self, host: str, need: Images) -> list[str]:
        """Returns those that are left to pull."""
        loaded: set[str] = set()

        def bring(name: str) -> None:
            with self._or_by_itself(host):
                self._load(host, self._upstream.image(name, need.architecture, need.mirrors), need)
                loaded.add(name)

        in_parallel(bring, [name for name in need.names if can_load(name, need.runtime)])
        return [name for name in need.names if name not in loaded]

    @contextmanager
    def _or_by_itself(self, host: str) -> Iterator[None]:
        """If the host fails too, its own error is the one to show."""
        try:
            yield
        except (DownloadError, ImageError, TaskError) as error:
            self._reporter.log.write(host, f"left to the host: {error}")
            if isinstance(error, DownloadError) and error.is_out_of_reach:
                site = urlsplit(error.url).hostname
                self._reporter.note(f"This computer cannot reach {site}, so the hosts download from it themselves.")
