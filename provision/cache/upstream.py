"""The servers that nodes download from, as this computer reaches them through its cache."""

import re
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.client import HTTPResponse
from ipaddress import IPv4Address
from pathlib import Path
from posixpath import basename
from typing import Any, TypeVar
from urllib.parse import urlsplit

from provision.cache.blobs import Blob
from provision.cache.images import MANIFEST_TYPES, OCI_INDEX, StoredImage, sha256_in
from provision.cache.meter import Meter
from provision.cache.registry import ImageRepository
from provision.cache.store import Store
from provision.files.downloads import DownloadError, Opener, carry_on, open_url, reaching, retry_hiccups
from provision.model.documents import Document
from provision.model.needs import ReleaseFiles
from provision.model.upstream import ReleaseFile, Site
from provision.remote.fleet import in_parallel

Answer = TypeVar("Answer")

_CONNECTIONS = 6
_SILENCE_SECONDS = 15
_ATTEMPTS = 3
_MOST_TEXT = 4 * 2**20


class Upstream:
    """Its methods raise DownloadError. Within one run, every node gets the same answer to the same question."""

    def __init__(self, progress: Callable[[str], None], stand_in: str | None = None) -> None:
        """`stand_in` is the address of a server on this computer that answers for every site."""
        self._store, self._meter, self._stand_in = Store(), Meter(progress), stand_in
        self._connections = threading.Semaphore(_CONNECTIONS)
        self._answers: dict[str, Any] = {}
        self._asking: dict[str, threading.Lock] = {}
        self._out_of_reach: dict[str | None, DownloadError] = {}
        self._has_answered: set[str | None] = set()
        self._closed = False

    def close(self) -> None:
        """End the downloads that nobody waits for. The next run resumes them."""
        self._closed = True

    def text(self, url: str) -> bytes:
        """A small file that changes, such as a list of checksums. It is not kept."""

        def read() -> bytes:
            with self._open(url) as response:
                return response.read(_MOST_TEXT)

        return self._once(url, read)

    def file(self, url: str, sha256: str, name: str, size: int = 0, opener: Opener | None = None) -> Blob:
        return self._store.get(sha256, name, partial(self._complete, url, size, opener or self._open))

    def image(self, name: str, architecture: str, mirrors: Mapping[str, str]) -> StoredImage:
        repository = ImageRepository.of(name, mirrors, self._open)

        def current_digest() -> str:
            url = repository.url("manifests", repository.tag or "latest")
            with repository.open(url, method="HEAD") as response:  # Docker Hub's rate limit counts only a GET.
                if digest := response.headers["Docker-Content-Digest"]:
                    return str(digest)
            with repository.open(url) as response:
                return f"sha256:{Blob.of(response.read(_MOST_TEXT)).sha256}"

        def blob_of(entry: Document) -> Blob:
            sha256, kind = sha256_in(entry), "manifests" if entry["mediaType"] in MANIFEST_TYPES else "blobs"
            return self.file(repository.url(kind, entry["digest"]), sha256, name, entry.get("size", 0), repository.open)

        digest = repository.digest or self._once(repository.url("manifests", repository.tag or ""), current_digest)
        return StoredImage.gather(name, {"digest": digest, "mediaType": OCI_INDEX}, architecture, blob_of)

    def release_files(self, need: ReleaseFiles) -> dict[str, Blob]:
        """By path. With them come the files that name their tag and their checksums, which the node reads too."""
        found: dict[str, Blob] = {}

        def read(site: Site, path: str) -> str:
            found[path] = Blob.of(self.text(f"{need.mirrors.address(site)}/{path}"))
            return found[path].read().decode(errors="replace")

        def fetch(release: ReleaseFile) -> None:
            with suppress(*([DownloadError] if release in need.optional else [])):
                path, sums = release.at(tag).path, release.at(tag).checksums
                sha256 = release.sha256 or _checksum_of(path, read(release.site, sums))
                found[path] = self.file(f"{need.mirrors.address(release.site)}/{path}", sha256, path)

        tag = need.tag if isinstance(need.tag, str) else read(*need.tag).strip()
        if tag and not re.fullmatch(r"v[\d.]+", tag):
            raise DownloadError(need.tag[1], "it names no version")
        in_parallel(fetch, need.files)
        return found

    def _open(self, url: str, headers: Mapping[str, str] | None = None, **options: Any) -> HTTPResponse:
        parts = urlsplit(url)
        is_the_nodes_own = parts.netloc != self._stand_in and _is_relative_to_the_asker(parts.hostname or "")
        if parts.scheme not in ("http", "https") or is_the_nodes_own:
            raise ValueError("only the node can reach that address")
        if self._stand_in:
            url = parts._replace(scheme="http", netloc=self._stand_in).geturl()
        response = open_url(url, headers, timeout=_SILENCE_SECONDS, use_proxy=not self._stand_in, **options)
        self._has_answered.add(parts.hostname)
        return response

    def _once(self, url: str, ask: Callable[[], Answer]) -> Answer:
        with self._asking.setdefault(url, threading.Lock()):
            if url not in self._answers:
                self._answers[url] = self._patiently(url, ask)
        answer: Answer = self._answers[url]
        return answer

    @retry_hiccups
    def _patiently(self, url: str, ask: Callable[[], Answer]) -> Answer:
        with self._connection(url), reaching(url):
            return ask()

    def _complete(self, url: str, size: int, opener: Opener, part: Path) -> None:
        """Carry on after each break, until several in a row have brought nothing."""
        with self._meter.watching(part.name, size) as advance:

            def on_chunk(chunk: int, done: int, total: int) -> None:
                if self._closed or 0 < size < done:
                    raise DownloadError(url, "the run is over" if self._closed else "it is larger than it should be")
                advance(chunk, done, total)

            part.touch()
            fruitless, furthest = 0, part.stat().st_size
            while True:
                try:
                    with self._connection(url):
                        return carry_on(part, url, opener, on_chunk)
                except DownloadError as error:
                    fruitless = 0 if part.stat().st_size > furthest else fruitless + 1
                    furthest = max(furthest, part.stat().st_size)
                    if error.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and part.stat().st_size:
                        part.write_bytes(b"")
                    elif not error.may_pass or fruitless >= _ATTEMPTS:
                        raise
                    time.sleep(fruitless)

    @contextmanager
    def _connection(self, url: str) -> Iterator[None]:
        """A site that has never answered is not tried again, since each try may take a timeout."""
        site = urlsplit(url).hostname
        with self._connections:
            if known := self._out_of_reach.get(site):
                raise DownloadError(url, known.reason, is_out_of_reach=True)
            if self._closed:
                raise DownloadError(url, "the run is over")
            try:
                yield
            except DownloadError as error:
                if error.is_out_of_reach and site in self._has_answered:
                    raise DownloadError(url, error.reason, may_pass=True) from None
                if error.is_out_of_reach:
                    self._out_of_reach[site] = error
                raise


def _is_relative_to_the_asker(host: str) -> bool:
    """A node's localhost is not this computer's."""
    try:
        address = IPv4Address(socket.inet_aton(host))
    except OSError:
        return ":" in host or host.rstrip(".").rpartition(".")[2] in ("localhost", "")
    return address.is_loopback or address.is_link_local or address.is_unspecified


def _checksum_of(path: str, sums: str) -> str:
    """From a file that has one checksum, or one for each of several files."""
    for sha256, name in re.findall(r"(?m)^([0-9a-f]{64})[ *]*(\S*)", sums):
        if basename(name) in ("", basename(path)):
            return str(sha256)
    raise DownloadError(path, "upstream gives no checksum for it")
