"""Kubernetes, CoreDNS, Helm and Traefik from conda-forge."""

import asyncio
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from provision.machines.computer import building
from provision.machines.mirror.debian import BUILT
from provision.model.errors import InputError, TaskError
from provision.model.version import Version

if TYPE_CHECKING:  # Only Linux has it, so it is imported where it is used.
    from rattler import RepoDataRecord

_PROGRAMS = BUILT / "programs"
_KUBERNETES_PACKAGES = ("kubernetes-server", "kubernetes-node", "kubernetes-client")


def cached_kubernetes(wanted: Version) -> Version | None:
    cached = [Version.find(path.name) for path in _PROGRAMS.glob("kubernetes-*[0-9]")]
    return _newest(wanted, [version for version in cached if version])


def download_kubernetes(wanted: Version) -> Version:
    records = _records(*_KUBERNETES_PACKAGES)
    offered = [Version.parse(str(r.version)) for r in records if r.name.normalized == "kubernetes-server"]
    version = _newest(wanted, offered)
    if version is None:
        usable = sorted({(v.minor, str(v)) for v in offered if v.minor >= 24})
        raise InputError(
            f"The sandbox cannot get Kubernetes {wanted}. It can get {', '.join(text for _, text in usable)}."
        )
    _unpack([record for record in records if str(record.version) == str(version)], kubernetes_programs(version))
    return version


def kubernetes_programs(version: Version) -> Path:
    return _PROGRAMS / f"kubernetes-{version}"


def coredns_program() -> Path:
    directory = _PROGRAMS / "coredns"
    if not directory.exists():
        _unpack(_records("coredns"), directory)
    return directory / "coredns"


def program_of(package: str, name: str, version: Version) -> Path:
    directory = _PROGRAMS / f"{name}-{version}"
    if not directory.exists():
        _unpack([record for record in _records(package) if str(record.version) == str(version)], directory)
    return directory / name


def _newest(wanted: Version, versions: list[Version]) -> Version | None:
    return max(filter(wanted.accepts, versions), key=lambda version: version.patch or 0, default=None)


def _records(*names: str) -> "list[RepoDataRecord]":
    from rattler import Gateway, Subdir

    async def query() -> "list[RepoDataRecord]":
        gateway = Gateway(cache_dir=BUILT / "conda-index")
        found = await gateway.query(["conda-forge"], [Subdir.current()], names, recursive=False)
        return [record for records in found for record in records]

    try:
        return asyncio.run(query())
    except Exception as error:  # rattler's errors share no base class.
        raise TaskError(f"The sandbox cannot read conda-forge's index: {error}") from None


def _unpack(records: "list[RepoDataRecord]", directory: Path) -> None:
    """Keep only the programs, from the newest build of each package."""
    from rattler import Client
    from rattler.package_streaming import download_and_extract

    newest = {r.name.normalized: r for r in sorted(records, key=lambda r: (r.version, r.build_number))}
    if not newest:
        raise TaskError(f"conda-forge has no {directory.name} for this processor.")

    async def download(into: Path) -> None:
        for name, record in newest.items():
            await download_and_extract(Client(), record.url, into / f".{name}", record.sha256)

    with building(directory) as partial:
        try:
            asyncio.run(download(partial))
        except Exception as error:
            raise TaskError(f"The sandbox cannot download {directory.name} from conda-forge: {error}") from None
        for name in newest:
            for program in (partial / f".{name}" / "bin").iterdir():
                program.rename(partial / program.name)
            shutil.rmtree(partial / f".{name}")
