"""Get the box for a provider and a processor once, and keep it."""

import json
import platform
import shutil
import tarfile
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from provision.machines.boxes.download import download_verified
from provision.machines.boxes.maker import Libvirt, Maker, VirtualBoxOnArm
from provision.model.errors import InputError
from provision.model.upstream import BOX_SOURCES, CLOUD_IMAGES, BoxSource

_MAKERS: dict[tuple[str, str], Callable[[], Maker]] = {
    ("libvirt", "amd64"): Libvirt,
    ("virtualbox", "arm64"): VirtualBoxOnArm,
}


@dataclass(frozen=True)
class Box:
    file: Path
    release: str


def this_architecture() -> str:
    # On Apple Silicon a Python built for Intel says x86_64, but the kernel's version gives the processor away.
    if platform.system() == "Darwin" and "ARM64" in platform.version():
        return "arm64"
    name = platform.machine().lower()
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(name, name)


def default_box(provider: str, architecture: str, mirror: str, progress: Callable[[str], None]) -> Box:
    """The file takes its name only when it is complete, so a run can be stopped at any point."""
    source = _source(provider, architecture)
    cache = user_cache_path("provision", appauthor=False) / "boxes"
    box = Box(cache / f"ubuntu-{source.release}-{provider}-{architecture}.box", source.release)
    if box.file.exists():
        return box
    maker = None if source.is_box else _MAKERS[provider, architecture]()  # A missing tool shows before the download.
    url, sums_url = (mirror.rstrip("/") + url.removeprefix(CLOUD_IMAGES) for url in (source.url, source.sums_url))
    work = box.file.with_suffix(".unfinished")
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(box.file.with_suffix(".lock")):
            if box.file.exists():  # Another run made it while this one waited.
                return box
            file = download_verified(url, sums_url, work, progress)
            if maker:
                progress(f"Making a box for {provider} from it")
                file = _make(maker, file, {"provider": provider, "architecture": architecture})
            file.replace(box.file)
            shutil.rmtree(work, ignore_errors=True)
    except OSError as error:
        raise InputError(f"Cannot write the box in {cache}: {error.strerror}. It needs up to 5 GB.") from None
    return box


def _source(provider: str, architecture: str) -> BoxSource:
    if source := BOX_SOURCES.get((provider, architecture)):
        return source
    advice = (
        f"Set the environment variable PROVISION_BOX_URL to the URL or path of a Debian or Ubuntu box for {provider},"
        "\nor PROVISION_BOX to the name of one in `vagrant box list`. In the inventory, those are vagrant.box_url and"
        " vagrant.box."
    )
    if others := [name for name, served in BOX_SOURCES if served == architecture]:
        advice += f"\nOr use {' or '.join(others)}, with nothing to set: vagrant up --provider {others[0]}"
    raise InputError(f"Ubuntu has no box for {provider} on {architecture}, and provision cannot make one.\n{advice}")


def _make(maker: Maker, download: Path, metadata: dict[str, str]) -> Path:
    """The download stays as it is, for the next try if this one fails."""
    for abandoned in download.parent.glob("try-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    # A new name each time, since VirtualBox remembers the paths of disks.
    scratch = Path(tempfile.mkdtemp(prefix="try-", dir=download.parent))
    (contents := scratch / "contents").mkdir()
    own_metadata = maker.fill(contents, download, scratch)
    (contents / "metadata.json").write_text(json.dumps(metadata | own_metadata), encoding="utf-8")
    with tarfile.open(scratch / "made.box", "w") as archive:  # The disks are compressed already.
        for file in sorted(contents.iterdir()):
            archive.add(file, file.name)
    return scratch / "made.box"
