"""Images that the user has: in an archive, or in this computer's Docker or Podman."""

import json
import lzma
import shutil
import subprocess
import tarfile
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from posixpath import normpath
from typing import Any

from provision.cache.blobs import Blob
from provision.cache.images import OCI_MANIFEST, ImageError, StoredImage, descriptor, sha256_in
from provision.model.documents import Document, dig
from provision.model.errors import InputError
from provision.model.fields import is_image_name
from provision.model.objects import qualified

_ARCHIVE_ENDINGS = (".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2")
_ENGINES = ("docker", "podman")
_COMPRESSIONS = {b"\x1f\x8b": "+gzip", b"\x28\xb5": "+zstd"}
_DAMAGE = (tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, ValueError, LookupError, TypeError, AttributeError)


@dataclass(frozen=True)
class LocalImage:
    name: str
    root: Document
    blobs: Mapping[str, Blob]

    def built_for(self, architecture: str) -> StoredImage:
        try:
            return StoredImage.gather(self.name, self.root, architecture, lambda entry: self.blobs[sha256_in(entry)])
        except ImageError as error:
            advice = f"Build or pull it with `--platform linux/{architecture}`, and save it again."
            raise InputError(f"{self.name} {error}. {advice}") from None


def local_images(source: str, scratch: Path) -> list[LocalImage]:
    """`source` is an archive's path or an image's name. The images can be read for as long as `scratch` exists."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    if Path(source).is_file():
        return _unpack(Path(source), folder)
    if source.endswith(_ARCHIVE_ENDINGS) or not is_image_name(source):
        raise InputError(f"There is no file {source}, and that is not the name of an image.")
    has_tag = ":" in source.rpartition("/")[2]
    _save(source if has_tag else f"{source}:latest", folder / "saved")  # Or Docker would save every tag.
    # Under the name as it was typed, which is what a pod will say. Podman's own starts with localhost/.
    return _unpack(folder / "saved", folder, qualified(source))


def named_entries(listing: Any) -> Iterator[tuple[str, int, Document]]:
    """Each name in an archive's manifest.json or index.json, with the position and the entry that have it."""
    for position, entry in enumerate(_entries(listing)):
        reference = dig(entry, "annotations", "org.opencontainers.image.ref.name", default="")
        annotated = dig(entry, "annotations", "io.containerd.image.name", default=reference)
        for name in entry.get("RepoTags") or [annotated]:
            if ":" in name:
                yield qualified(name), position, entry


def _entries(listing: Any) -> list[Document]:
    return listing if isinstance(listing, list) else list(listing["manifests"])


def _save(image: str, file: Path) -> None:
    refusals = []
    for engine in filter(None, map(shutil.which, _ENGINES)):
        done = subprocess.run([engine, "save", "--output", file, image], capture_output=True, check=False)
        if done.returncode == 0:
            return
        refusals.append(f"{Path(engine).stem}: {done.stderr.decode(errors='replace').strip()}")
    why = "\n".join(refusals) or "Neither Docker nor Podman is installed here."
    raise InputError(f"There is no file {image}, and no image of that name on this computer.\n{why}")


def _unpack(file: Path, folder: Path, only_name: str | None = None) -> list[LocalImage]:
    files: dict[str, Blob] = {}
    try:
        with tarfile.open(file) as archive:
            for number, member in enumerate(archive):
                if content := archive.extractfile(member):
                    with (folder / str(number)).open("wb") as copy:  # By number: the archive chooses no path.
                        shutil.copyfileobj(content, copy)
                    files[normpath(member.name)] = Blob.of_file(folder / str(number))
        listing = json.loads((files.get("manifest.json") or files["index.json"]).read())
        named = {name: entry for name, _, entry in named_entries(listing)}
        if only_name:
            named = {only_name: _entries(listing)[0]}
        images = [_image(name, entry, files) for name, entry in named.items()]
    except _DAMAGE:
        raise InputError(f"{file} is not a whole image archive, such as `docker save` writes.") from None
    if not images:
        raise InputError(f"{file} names no image. Save the image by its name and tag.")
    return images


def _image(name: str, entry: Document, files: Mapping[str, Blob]) -> LocalImage:
    if not is_image_name(name):
        raise ValueError(name)
    blobs = {blob.sha256: blob for blob in files.values()}
    if "digest" in entry:
        return LocalImage(name, entry, blobs)
    config = descriptor(files[normpath(entry["Config"])], "application/vnd.oci.image.config.v1+json")
    layers = [_layer(files[normpath(path)]) for path in entry["Layers"]]
    document = {"schemaVersion": 2, "mediaType": OCI_MANIFEST, "config": config, "layers": layers}
    manifest = Blob.of(json.dumps(document).encode())
    return LocalImage(name, descriptor(manifest, OCI_MANIFEST), blobs | {manifest.sha256: manifest})


def _layer(blob: Blob) -> Document:
    """Docker's manifest.json does not say how a layer is compressed."""
    with blob.open() as content:
        return descriptor(blob, f"application/vnd.oci.image.layer.v1.tar{_COMPRESSIONS.get(content.read(2), '')}")
