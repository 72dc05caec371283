"""Image archives in a folder that the user names."""

import json
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from provision.cache.archives import named_entries
from provision.model.documents import dig
from provision.model.errors import InputError


@dataclass(frozen=True)
class ArchivedImage:
    name: str
    file: Path
    transport: str
    """How skopeo reads the archive."""
    reference: str
    """Which of the archive's images this is."""

    @property
    def stamp(self) -> str:
        status = self.file.stat()
        return f"{status.st_size} {status.st_mtime_ns}"


def archived_images(folder: Path) -> list[ArchivedImage]:
    if not folder.is_dir():
        raise InputError(f"sandbox.images: {folder} is not a folder.")
    images = []
    for file in sorted(folder.iterdir()):
        if file.name.endswith((".tar", ".tar.gz", ".tgz")):
            try:
                found = list(_images_in(file))
            except (tarfile.TarError, OSError, EOFError, ValueError, KeyError) as error:
                raise InputError(f"sandbox.images: {file} is not a Docker or OCI image archive ({error}).") from None
            if not found:
                raise InputError(f"sandbox.images: {file} names no image. Save the image by its name and tag.")
            images += found
    return images


def _images_in(file: Path) -> Iterator[ArchivedImage]:
    with tarfile.open(file) as archive:
        members = {member.name.removeprefix("./"): member for member in archive if member.isfile()}
        listing = archive.extractfile(members["manifest.json" if "manifest.json" in members else "index.json"])
        assert listing
        index = json.load(listing)
    for name, position, entry in named_entries(index):
        if isinstance(index, list):
            yield ArchivedImage(name, file, "docker-archive", f"@{position}")
        else:
            reference = dig(entry, "annotations", "org.opencontainers.image.ref.name", default="")
            yield ArchivedImage(name, file, "oci-archive", reference)
