"""Fill the cache with what a run is going to ask for. A wrong guess or a failure here costs only the download."""

import re
from collections.abc import Sequence
from contextlib import suppress

from provision.cache.images import ImageError
from provision.cache.upstream import Upstream
from provision.delivery.apt import AptFile, field_of, indexes_in
from provision.delivery.images import can_load
from provision.files.downloads import DownloadError
from provision.model.errors import ProvisionError
from provision.model.needs import Images, Need, Packages
from provision.model.spec import Release
from provision.model.upstream import kubernetes_repository
from provision.model.version import Version
from provision.tasks.node.distributions.base import KUBERNETES

_FAILURES = (DownloadError, ImageError, ProvisionError)


def fetch_ahead(upstream: Upstream, release: Release, needs: Sequence[Need]) -> None:
    """One file at a time, in the order of need, so that what a host is waiting for has most of the line."""
    version = release.kubernetes
    for need in needs:
        if isinstance(need, Packages) and any(word.startswith("kubeadm=") for word in need.arguments):
            with suppress(*_FAILURES):
                site = f"{release.mirrors.address('packages')}/{kubernetes_repository(version, 'deb').path}"
                for name, (found, file) in _newest(site, _index(upstream, site), need, release.kubernetes).items():
                    version = found if name == "kubeadm" else version
                    file.fetched(upstream)
    for images in (need for need in needs if isinstance(need, Images)):
        tagged = [f"{name}:v{version}" for name in images.of_the_release if version.patch is not None]
        for name in (name for name in (*images.names, *tagged) if can_load(name, images.runtime)):
            with suppress(*_FAILURES):
                upstream.image(name, images.architecture, images.mirrors)


def _index(upstream: Upstream, site: str) -> str:
    listed = indexes_in(upstream.text(f"{site}InRelease").decode(errors="replace"))
    if "Packages" not in listed:
        return ""
    sha256, size = listed["Packages"]
    return (
        upstream.file(f"{site}Packages", sha256, "Kubernetes' list of packages", size).read().decode(errors="replace")
    )


def _newest(site: str, index: str, need: Packages, wanted: Version) -> dict[str, tuple[Version, AptFile]]:
    """What apt will most likely choose from Kubernetes' repository, which the host does not list yet."""
    asked = set(re.findall(r"[\w-]+", " ".join(need.arguments)))
    newest: dict[str, tuple[Version, AptFile]] = {}
    for stanza in index.split("\n\n"):
        name, path, size, sha256 = (field_of(key, stanza) for key in ("Package", "Filename", "Size", "SHA256"))
        version = Version.find(field_of("Version", stanza))
        fits = name in asked and field_of("Architecture", stanza) == need.system.architecture
        is_sound = size.isdecimal() and re.fullmatch("[0-9a-f]{64}", sha256)
        if not (version and fits and is_sound) or (name in KUBERNETES and not wanted.accepts(version)):
            continue
        if name not in newest or not version.is_older_than(newest[name][0]):
            newest[name] = version, AptFile(site + path, path.rpartition("/")[2], int(size), sha256)
    return newest
