"""Content that is known by its SHA-256. It is read in pieces, so its size costs no memory."""

import hashlib
import io
import tarfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Self

from provision.files.downloads import checksum

_CHUNK = 2**17


@dataclass(frozen=True)
class Blob:
    sha256: str
    size: int
    open: Callable[[], IO[bytes]] = field(compare=False, repr=False)

    @classmethod
    def of(cls, content: bytes) -> Self:
        return cls(hashlib.sha256(content).hexdigest(), len(content), lambda: io.BytesIO(content))

    @classmethod
    def of_file(cls, file: Path, sha256: str | None = None) -> Self:
        return cls(sha256 or checksum(file), file.stat().st_size, lambda: file.open("rb"))

    def read(self) -> bytes:
        with self.open() as content:
            return content.read()

    def chunks(self) -> Iterator[bytes]:
        with self.open() as content:
            while chunk := content.read(_CHUNK):
                yield chunk


def as_tar(files: Mapping[str, Blob]) -> Iterator[bytes]:
    """A tar archive, made while it is sent."""
    for name, blob in files.items():
        entry = tarfile.TarInfo(name)
        entry.size = blob.size
        yield entry.tobuf()
        yield from blob.chunks()
        yield bytes(-blob.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def megabytes(size: float) -> str:
    return f"{size / 1e6:.{0 if size >= 1e7 else 1}f} MB"
