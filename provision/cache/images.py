"""A container image as blobs, wherever they are kept, and the archive from which a runtime loads it."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

from provision.cache.blobs import Blob, as_tar
from provision.model.documents import Document, dig
from provision.remote.fleet import in_parallel

OCI_INDEX, OCI_MANIFEST = (f"application/vnd.oci.image.{kind}.v1+json" for kind in ("index", "manifest"))
MANIFEST_TYPES = (
    OCI_INDEX,
    OCI_MANIFEST,
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_MOST_JSON = 4 * 2**20
_BASELINE_VARIANTS = (None, "", "v1", "v8")


class ImageError(Exception):
    """Why an image is of no use. Its text follows the image's name."""


@dataclass(frozen=True)
class StoredImage:
    """As much of an image as one architecture needs."""

    name: str
    manifests: tuple[Blob, ...]
    """The one that the name stands for comes first, so that the image keeps its digest."""
    config: Blob
    layers: tuple[Blob, ...]

    @classmethod
    def gather(cls, name: str, root: Document, architecture: str, blob_of: Callable[[Document], Blob]) -> Self:
        """`root`, and what `blob_of` gets, are OCI descriptors."""
        try:
            manifests = [blob_of(root)]
            while "manifests" in (document := _parsed(manifests[-1])):
                manifests.append(blob_of(_entry_for(architecture, document["manifests"])))
            config = blob_of(document["config"])
            if (built_for := _parsed(config).get("architecture", architecture)) != architecture:
                raise ImageError(f"is built for {built_for}, not for {architecture}")
            return cls(name, tuple(manifests), config, tuple(in_parallel(blob_of, document["layers"])))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ImageError(f"is not a whole Docker or OCI image ({error})") from None

    @property
    def blobs(self) -> tuple[Blob, ...]:
        return (*self.manifests, self.config, *self.layers)

    def archive(self) -> Iterator[bytes]:
        """An OCI layout for containerd, which also has the manifest.json that Docker and skopeo read."""
        root = self.manifests[0]
        kind = _parsed(root).get("mediaType") or (OCI_INDEX if self.manifests[1:] else OCI_MANIFEST)
        entry = descriptor(root, kind) | {"annotations": {"io.containerd.image.name": self.name}}
        layers = [_path(layer) for layer in self.layers]
        listings = {
            "oci-layout": {"imageLayoutVersion": "1.0.0"},
            "index.json": {"schemaVersion": 2, "manifests": [entry]},
            "manifest.json": [{"Config": _path(self.config), "RepoTags": [self.name], "Layers": layers}],
        }
        files = {name: Blob.of(json.dumps(listing).encode()) for name, listing in listings.items()}
        return as_tar(files | {_path(blob): blob for blob in self.blobs})


def descriptor(blob: Blob, kind: str) -> Document:
    return {"mediaType": kind, "digest": f"sha256:{blob.sha256}", "size": blob.size}


def sha256_in(entry: Document) -> str:
    """A descriptor's digest. It becomes a file's name, so nothing else may pass."""
    if not (found := re.fullmatch("sha256:([0-9a-f]{64})", entry["digest"])):
        raise ValueError("a digest is no SHA-256")
    return found[1]


def _entry_for(architecture: str, entries: list[Document]) -> Document:
    for entry in entries:
        platform = entry.get("platform") or {"os": "linux", "architecture": architecture}
        fits = (platform["os"], platform["architecture"]) == ("linux", architecture)
        if fits and platform.get("variant") in _BASELINE_VARIANTS:
            return entry
    others = sorted({dig(entry, "platform", "architecture") for entry in entries} - {"unknown"})
    raise ImageError(f"is built for {', '.join(others)}, not for Linux on {architecture}")


def _parsed(blob: Blob) -> Document:
    if blob.size > _MOST_JSON:
        raise ValueError("a manifest is too large")
    document: Document = json.loads(blob.read())
    return document


def _path(blob: Blob) -> str:
    return f"blobs/sha256/{blob.sha256}"
