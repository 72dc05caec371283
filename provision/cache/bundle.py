"""One file with all that a lab downloads: a ZIP archive of `bundle.json` and of blobs named by their SHA-256.

It is never unpacked, and no name in it becomes a path on this computer.
"""

import hashlib
import json
import shutil
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Annotated, Self

from pydantic import BaseModel, ConfigDict

from provision.cache.blobs import Blob
from provision.cache.images import StoredImage, sha256_in
from provision.files.text import check_folder_of
from provision.model.errors import InputError
from provision.model.fields import Sha256, shaped, split_credentials
from provision.model.host_facts import System
from provision.model.records import Record
from provision.model.version import Version

_INDEX = "bundle.json"
_MOST_INDEX = 32 * 2**20
_AGAIN = "Copy it again, or make it afresh with `provision bundle`."
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, LookupError, TypeError, RuntimeError, OSError)


class BundledPackage(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    version: str
    sha256: Sha256
    stanza: str
    """Its entry in the repository's index, as apt had verified it."""


class BundleIndex(Record):
    kubernetes: Annotated[str, shaped(r"\d+\.\d+\.\d+", "a version")]
    systems: dict[str, tuple[BundledPackage, ...]]
    """By `system_name`."""
    images: dict[str, dict[str, Sha256]]
    """By architecture and then by name, the digest of each image."""
    files: dict[str, Sha256]
    """Release files by their path on their site, and keyrings by their path on a node."""
    manifests: dict[str, Sha256]
    """By `manifest_key`."""
    charts: dict[str, dict[str, Sha256]] = {}
    """By where each comes from, and then by version."""
    blobs: dict[Sha256, str]
    """What each is, or is a part of."""


def system_name(system: System) -> str:
    return f"{system.description} on {system.architecture}"


def manifest_key(url: str) -> str:
    """A URL may hold a password or a token, so the bundle has only a digest, of the URL without its login."""
    return hashlib.sha256(split_credentials(url)[0].encode()).hexdigest()


@dataclass(frozen=True)
class Bundle:
    path: Path
    index: BundleIndex
    sizes: dict[str, int]

    @classmethod
    def at(cls, path: Path) -> Self:
        try:
            file = path.open("rb")
        except OSError as error:
            raise InputError(f"Cannot read the bundle {path}: {error.strerror}.") from None
        try:
            with file, zipfile.ZipFile(file) as archive, archive.open(_INDEX) as member:
                written = json.loads(member.read(_MOST_INDEX))
                sizes = {entry.filename.removeprefix("blobs/"): entry.file_size for entry in archive.infolist()}
            if (version := written["version"]) != 1:
                raise InputError(f"{path} is a bundle of version {version}. Upgrade provision to use it.")
            return cls(path, BundleIndex.model_validate(written), sizes)
        except _DAMAGE:
            raise InputError(f"{path} is not a bundle, or is cut short or damaged. {_AGAIN}") from None

    @property
    def kubernetes(self) -> Version:
        return Version.parse(self.index.kubernetes)

    def verify(self) -> None:
        self._require_whole(self.index.blobs)

    def blob(self, sha256: str) -> Blob:
        def open_member() -> IO[bytes]:
            with zipfile.ZipFile(self.path) as archive:  # The file stays open for as long as its member does.
                return archive.open(f"blobs/{sha256}")

        if sha256 not in self.index.blobs or sha256 not in self.sizes:
            raise InputError(f"The bundle {self.path} is damaged. It lacks the blob {sha256}. {_AGAIN}")
        return Blob(sha256, self.sizes[sha256], open_member)

    def content(self, sha256: str) -> bytes:
        """Of a small blob, without a look at the rest."""
        self._require_whole([sha256])
        return self.blob(sha256).read()

    def image(self, name: str, architecture: str) -> StoredImage:
        root = {"digest": f"sha256:{self.index.images[architecture][name]}"}
        return StoredImage.gather(name, root, architecture, lambda entry: self.blob(sha256_in(entry)))

    def _require_whole(self, blobs: Iterable[str]) -> None:
        if damaged := dict.fromkeys(self.index.blobs.get(one, one) for one in blobs if not self._is_whole(one)):
            raise InputError(f"The bundle {self.path} is damaged. It lacks a whole {', '.join(damaged)}. {_AGAIN}")

    def _is_whole(self, sha256: str) -> bool:
        digest = hashlib.sha256()
        try:
            for chunk in self.blob(sha256).chunks():
                digest.update(chunk)
        except (InputError, *_DAMAGE):
            return False
        return digest.hexdigest() == sha256


def check_destination(path: Path) -> None:
    check_folder_of(path)
    if path.exists():
        try:
            Bundle.at(path)
        except InputError:
            raise InputError(f"{path} exists and is not a bundle. Choose another name, or delete it first.") from None


def write_bundle(path: Path, index: BundleIndex, blobs: Iterable[Blob]) -> None:
    """An older bundle stays until the new one is whole."""
    part = path.with_name(f".{path.name}.part")
    try:
        with zipfile.ZipFile(part, "w") as archive:  # Packages and layers are compressed already.
            archive.writestr(_INDEX, index.text)
            for blob in blobs:
                with blob.open() as content, archive.open(f"blobs/{blob.sha256}", "w", force_zip64=True) as member:
                    shutil.copyfileobj(content, member)
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)
