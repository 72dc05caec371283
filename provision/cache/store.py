"""The cache's folder: one file for each digest, shared by every run and every lab of this user."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from provision.cache.blobs import Blob
from provision.files.downloads import DownloadError, checksum
from provision.model.errors import ProvisionError

_FULL = (errno.ENOSPC, errno.EDQUOT)


@dataclass(frozen=True)
class Kept:
    """A package, a file, or all that was downloaded for one image."""

    name: str
    size: int
    last_used: datetime


class Store:
    def __init__(self) -> None:
        self.folder = user_cache_path("provision", appauthor=False) / "blobs-1"
        self._verified: set[str] = set()

    def get(self, sha256: str, name: str, complete: Callable[[Path], None]) -> Blob:
        """`complete` downloads the rest of a file. What is kept is checked again in every run."""
        file = self.folder / sha256
        with self._writing(name, file.with_suffix(".part")):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(file.with_suffix(".lock")):
                if not (file.exists() and (sha256 in self._verified or checksum(file) == sha256)):
                    file.unlink(missing_ok=True)
                    file.with_suffix(".name").write_text(name, encoding="utf-8")
                    _download(file, name, complete)
                self._verified.add(sha256)
                os.utime(file)  # `prune` goes by the last use.
                return Blob.of_file(file, sha256)

    def kept(self) -> list[Kept]:
        by_name: dict[str, list[os.stat_result]] = {}
        for file in self._files():
            with suppress(FileNotFoundError):  # Another run may be at work.
                label = file.with_suffix(".name")
                name = label.read_text(encoding="utf-8", errors="replace") if label.exists() else file.stem[:12]
                by_name.setdefault(name + (" (unfinished)" if file.suffix else ""), []).append(file.stat())
        return [
            Kept(name, sum(file.st_size for file in files), max(map(_last_use, files)))
            for name, files in sorted(by_name.items())
        ]

    def named(self, prefix: str) -> dict[str, bytes]:
        """The small files whose names start so, by the rest of the name."""
        found = {}
        for file in (file for file in self._files() if not file.suffix):
            with suppress(OSError):
                name = file.with_suffix(".name").read_text(encoding="utf-8", errors="replace")
                if name.startswith(prefix) and checksum(file) == file.name:
                    found[name.removeprefix(prefix)] = file.read_bytes()
        return found

    def prune(self, unused_for: timedelta) -> int:
        """Returns the bytes freed. A download that is under way stays."""
        freed = 0
        for file in self._files():
            # Windows refuses to delete what another run is reading.
            with suppress(TimeoutError, FileNotFoundError, PermissionError), FileLock(file.with_suffix(".lock"), 0):
                if datetime.now(UTC) - _last_use(status := file.stat()) >= unused_for or not unused_for:
                    file.unlink()
                    freed += status.st_size
                    file.with_suffix(".name").unlink()
        return freed

    def _files(self) -> list[Path]:
        return [file for file in self.folder.glob("*") if file.suffix in ("", ".part")]

    @contextmanager
    def _writing(self, name: str, part: Path) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in _FULL:
                raise DownloadError(name, f"the cache in {self.folder} cannot be used: {error.strerror}") from None
            part.unlink(missing_ok=True)
            raise ProvisionError(
                f"This computer's disk is full: {self.folder} has no room for {name}.\n"
                "Make room, with `provision cache prune --all` for one, and run this again. "
                "With `cache: false` in the inventory, the nodes download for themselves."
            ) from None


def _download(file: Path, name: str, complete: Callable[[Path], None]) -> None:
    part = file.with_suffix(".part")
    for _ in range(2 if part.exists() else 1):  # What an earlier run left may be what is wrong.
        try:
            complete(part)
        finally:
            if part.exists() and not part.stat().st_size:
                part.unlink()
        part.touch()
        if (found := checksum(part)) == file.name:
            part.replace(file)
            return
        part.unlink()
    raise DownloadError(name, f"its checksum (SHA-256) is {found}, and should be {file.name}")


def _last_use(status: os.stat_result) -> datetime:
    return datetime.fromtimestamp(status.st_mtime, UTC)
