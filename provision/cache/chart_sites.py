"""The versions of a chart that a repository or a registry offers. Nothing here is kept."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from http.client import HTTPResponse
from typing import Any
from urllib.parse import urljoin, urlsplit

from provision.cache.blobs import Blob
from provision.cache.images import ImageError
from provision.cache.registry import ImageRepository
from provision.files.charts import as_text_only, read_archive
from provision.files.downloads import DownloadError, open_url, reaching, retry_hiccups
from provision.files.yaml_file import suggestion
from provision.model.charts import ChartSettings
from provision.model.documents import dig
from provision.model.errors import InputError
from provision.model.fields import DownloadSettings
from provision.model.limits import FILE_MB
from provision.model.secrets import redact
from provision.model.upstream import SANDBOX_MIRROR

Offers = Mapping[str, Callable[[], bytes]]
"""By version, the way to get each archive."""
_CHART_LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
_EXACT_VERSION = re.compile(r"v?\d+\.\d+\.\d+([-+][\w.+-]+)?")
_MOST_PAGES = 200


@dataclass(frozen=True)
class ChartSites:
    """Raises DownloadError where a site does not answer as it should."""

    settings: DownloadSettings

    def offers(self, chart: ChartSettings) -> Offers:
        if chart.source.startswith("oci://"):
            return self._in_registry(chart)
        if chart.repo:
            return self._in_repository(chart.repo, chart.chart)
        content = _read(chart.chart, self._open)
        return {read_archive(chart.source, content).version: lambda: content}

    def _in_repository(self, repo: str, name: str) -> Offers:
        site = urlsplit(repo)
        index_url = site._replace(path=f"{site.path.removesuffix('/index.yaml').rstrip('/')}/index.yaml").geturl()
        shown = redact(index_url.partition("?")[0])
        entries = dig(as_text_only(shown, _read(index_url, self._open)), "entries")
        if not isinstance(entries, dict):
            raise InputError(f"{shown} is not the index of a chart repository. `repo` is what `helm repo add` takes.")
        if not isinstance(entries.get(name), list):
            raise InputError(f"{shown} lists no chart {name}.{suggestion(name, entries)}")

        def archive(entry: Any) -> bytes:
            url = urlsplit(urljoin(index_url, str(next(iter(entry["urls"])))))
            if url.scheme == "oci":  # Some repositories only point to a registry.
                return self._pull(url.geturl())
            if (url.scheme, url.hostname, url.port) == (site.scheme, site.hostname, site.port):
                url = url._replace(netloc=site.netloc, query=url.query or site.query)  # The login goes nowhere else.
            return _read(url.geturl(), self._open, entry.get("digest"))

        usable = (entry for entry in entries[name] if dig(entry, "version") and dig(entry, "urls"))
        return {str(entry["version"]): partial(archive, entry) for entry in usable}

    def _in_registry(self, chart: ChartSettings) -> Offers:
        repository = self._repository(chart.source)
        if repository.tag or repository.digest:
            content = self._pull(chart.source)
            return {read_archive(chart.source, content).version: lambda: content}
        if chart.version and _EXACT_VERSION.fullmatch(chart.version):
            try:  # Not every registry lists its tags.
                content = self._pull(f"{chart.source}:{chart.version}")
                return {chart.version: lambda: content}
            except DownloadError as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise
        versions = filter(_EXACT_VERSION.fullmatch, (tag.replace("_", "+") for tag in _tags(repository)))
        return {version: partial(self._pull, f"{chart.source}:{version}") for version in versions}

    def _pull(self, reference: str) -> bytes:
        repository = self._repository(reference)
        url = repository.url("manifests", repository.digest or repository.tag or "")
        manifest = _parsed(url, _read(url, repository.open, repository.digest))
        for layer in dig(manifest, "layers", default=()):
            if dig(layer, "mediaType") == _CHART_LAYER:
                return _read(repository.url("blobs", layer["digest"]), repository.open, layer["digest"])
        raise InputError(f"{reference} is not a chart. It may be an image.")

    def _repository(self, reference: str) -> ImageRepository:
        name = reference.removeprefix("oci://").replace("+", "_")  # A tag cannot hold a plus.
        try:
            return ImageRepository.of(name, self.settings.mirrors.registries, self._open)
        except ImageError:
            raise InputError(f"{redact(reference)} is not a reference such as oci://ghcr.io/owner/chart.") from None

    def _open(self, url: str, headers: Mapping[str, str] | None = None, **options: Any) -> HTTPResponse:
        parts, sandbox = urlsplit(url), self.settings.local_mirror
        if parts.scheme not in ("http", "https"):
            raise ValueError("it is no HTTP address")
        if sandbox and parts.hostname == SANDBOX_MIRROR:  # Only the nodes know that name.
            return open_url(parts._replace(scheme="http", netloc=sandbox).geturl(), headers, use_proxy=False, **options)
        return open_url(url, headers, **options)


def _tags(repository: ImageRepository) -> list[str]:
    url, tags = repository.url("tags", "list"), list[str]()
    for _ in range(_MOST_PAGES):
        with reaching(url), repository.open(url) as response:
            tags += map(str, dig(_parsed(url, response.read(FILE_MB * 2**20)), "tags", default=()))
            if not (more := re.search("<(.*?)>", response.headers["Link"] or "")):
                break
        url = urljoin(url, more[1])
    return tags


def _parsed(url: str, content: bytes) -> Any:
    try:
        return json.loads(content)
    except ValueError:
        raise DownloadError(url, "it does not answer as a registry does") from None


@retry_hiccups
def _read(url: str, opener: Callable[[str], HTTPResponse], digest: str | None = None) -> bytes:
    with reaching(url.partition("?")[0]), opener(url) as response:
        content = response.read(FILE_MB * 2**20)
        if response.read(1):
            raise ValueError(f"it is larger than {FILE_MB} MB")
        response.read()  # Raises if the server hung up early.
        if digest and (found := Blob.of(content).sha256) != str(digest).removeprefix("sha256:"):
            raise ValueError(f"its checksum (SHA-256) is {found}, and should be {digest}")
    return content
