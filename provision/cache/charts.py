"""Get a chart's archive: from a folder, the bundle, this computer's cache, or its site."""

import gzip
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from pathlib import Path

from provision.cache.blobs import Blob
from provision.cache.bundle import Bundle
from provision.cache.chart_sites import ChartSites, Offers
from provision.cache.chart_versions import as_number, suits
from provision.cache.store import Store
from provision.files.charts import as_text_only, check_chart_path, files_of_chart, packed, read_archive
from provision.files.downloads import DownloadError
from provision.model.charts import ChartArchive, ChartSettings
from provision.model.documents import dig
from provision.model.errors import InputError
from provision.model.fields import DownloadSettings

_NOT_THERE = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)


def get_chart(chart: ChartSettings, settings: DownloadSettings, installed: str | None = None) -> ChartArchive:
    """`installed` is the version to keep, if it suits and can still be had."""
    with _reading(chart):
        archive = _local(Path(chart.chart), settings) if chart.is_local else _remote(chart, settings, installed)
    if not suits(archive.version, chart.version):
        raise InputError(f"{chart.source} is version {archive.version}, and `version` asks for {chart.version}.")
    return archive


def own_content(chart: ChartSettings) -> bytes:
    """Of a local chart, all that need not be downloaded. It is unpacked, since systems compress differently."""
    with _reading(chart):
        return gzip.decompress(_local(Path(chart.chart), None).content)


@contextmanager
def _reading(chart: ChartSettings) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or chart.source}: {error.strerror or error}.") from None


def _best(offers: Offers, wanted: str | None, installed: str | None) -> str | None:
    if installed and installed in offers and suits(installed, wanted):
        return installed
    suitable = [version for version in offers if as_number(version) and suits(version, wanted or "*")]
    only = next(iter(offers)) if len(offers) == 1 and not wanted else None  # Such as a pre-release in an archive.
    return max(suitable, key=as_number, default=only)  # type: ignore[arg-type]


def _remote(chart: ChartSettings, settings: DownloadSettings, installed: str | None) -> ChartArchive:
    label, store = f"the chart {chart.source} ", Store()
    if settings.bundle:
        bundle = Bundle.at(settings.bundle)
        held = {one: partial(bundle.content, sha) for one, sha in bundle.index.charts.get(chart.source, {}).items()}
        if not (version := _best(held, chart.version, installed)):
            what = f"{label}{chart.version or ''}".strip()
            raise InputError(f"The bundle {bundle.path} lacks {what}. `provision bundle` makes a new one.")
        content = held[version]()
    else:
        version, content = _through_the_cache(chart, ChartSites(settings), store.named(label), installed)
        with suppress(DownloadError):  # A cache that cannot be written to costs only the next download.
            store.get(Blob.of(content).sha256, label + version, partial(_write, content))
    return replace(read_archive(chart.source, content), downloads={(chart.source, version): content})


def _write(content: bytes, file: Path) -> None:
    file.write_bytes(content)


def _through_the_cache(
    chart: ChartSettings, sites: ChartSites, kept: dict[str, bytes], installed: str | None
) -> tuple[str, bytes]:
    """A version that is named exactly is downloaded once. For any other, the cache serves when the site does not."""
    exact = installed if installed and suits(installed, chart.version) else chart.version
    if exact and exact in kept:
        return exact, kept[exact]
    try:
        offers = sites.offers(chart)
        if not (version := _best(offers, chart.version, installed)):
            newest = sorted(filter(as_number, offers), key=as_number, reverse=True)[:5]  # type: ignore[arg-type]
            wanted = f"version {chart.version}" if chart.version else "stable version"
            raise InputError(f"The chart {chart.source} has no {wanted}. Its newest: {', '.join(newest) or 'none'}.")
        return version, kept.get(version) or offers[version]()
    except DownloadError as error:
        copies = {version: partial(bytes, content) for version, content in kept.items()}
        if (error.is_out_of_reach or error.may_pass) and (version := _best(copies, chart.version, installed)):
            return version, kept[version]
        if error.status in _NOT_THERE:
            raise InputError(f"There is no chart {chart.source}, or it needs a login.\n{error}") from None
        raise InputError(f"This computer cannot get the chart {chart.source}.\n{error}") from None


def _local(path: Path, settings: DownloadSettings | None, within: tuple[Path, ...] = ()) -> ChartArchive:
    """A folder gets the dependencies that its `charts` folder lacks, since this computer need have no Helm.

    With no `settings`, it gets only those that are on this computer.
    """
    check_chart_path(path)
    if path.is_file():
        return read_archive(str(path), path.read_bytes())
    if path.resolve() in within:
        raise InputError(f"The chart {path} depends on itself.")
    files, downloads = files_of_chart(path), dict[tuple[str, str], bytes]()

    def dependencies(file: str) -> list[dict[str, str]]:
        listed = dig(as_text_only(str(path / file), files.get(file, b"")), "dependencies") or ()
        return [entry for entry in listed if dig(entry, "name") and "://" in str(dig(entry, "repository"))]

    needed = [entry for entry in dependencies("Chart.yaml") if f"charts/{entry['name']}/Chart.yaml" not in files]
    for entry in needed:
        name, repo, wanted = entry["name"], entry["repository"], entry.get("version") or None
        ranges = [other.get("version") or None for other in needed if other["name"] == name]
        for file, version in _archives_of(name, files).items():
            if not any(suits(version, one) for one in ranges):  # Helm would install such a leftover as well.
                del files[file]
        if any(suits(version, wanted) for version in _archives_of(name, files).values()):
            continue
        if repo.startswith("file://"):
            part = _local(path / repo.removeprefix("file://"), settings, (*within, path.resolve()))
        elif settings:
            locked = (one.get("version", "") for one in dependencies("Chart.lock") if one["name"] == name)
            remote = ChartSettings.model_construct(name=name, repo=repo, chart=name, version=wanted)
            part = _remote(remote, settings, next((one for one in locked if suits(one, wanted)), None))
        else:
            continue
        files[f"charts/{name}-{part.version}.tgz"] = part.content
        downloads |= part.downloads
    return replace(read_archive(str(path), packed(files)), downloads=downloads)


def _archives_of(name: str, files: Iterable[str]) -> dict[str, str]:
    """The version in each."""
    found = (re.fullmatch(rf"charts/{re.escape(name)}-(v?\d+\.\d.*)\.tgz", file) for file in files)
    return {one[0]: one[1] for one in found if one}
