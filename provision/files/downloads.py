"""Files that this computer fetches, and keeps for when it has no network."""

import hashlib
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse, IncompleteRead
from pathlib import Path
from urllib.parse import urlsplit

import truststore
from platformdirs import user_cache_path
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential

from provision.files.text import write_private
from provision.model.errors import InputError
from provision.model.fields import split_credentials
from provision.model.limits import FILE_MB
from provision.model.secrets import redact

Opener = Callable[[str, Mapping[str, str]], HTTPResponse]

MOST_SECONDS = 600


class DownloadError(Exception):
    def __init__(
        self, url: str, reason: str, *, status: int | None = None, may_pass: bool = False, is_out_of_reach: bool = False
    ) -> None:
        super().__init__(redact(f"Cannot download {url}: {reason}."))
        self.url, self.reason, self.status, self.may_pass = url, reason, status, may_pass
        self.is_out_of_reach = is_out_of_reach
        """No connection could be made to its site."""


def cached_copy(url: str, name: str | None = None) -> Path:
    last = "".join(letter for letter in urlsplit(url).path.rpartition("/")[2] if letter.isalnum() or letter in ".-_")
    name = name or f"{hashlib.sha256(url.encode()).hexdigest()[:12]}-{last}"
    return user_cache_path("provision", appauthor=False) / "downloads" / name


def download(url: str, sha256: str | None = None, name: str | None = None) -> Path:
    """The file at a URL. With a checksum a cached copy is as good as a new one; without, it is the fallback."""
    copy = cached_copy(url, name)
    if sha256 and copy.exists() and checksum(copy) == sha256:
        return copy
    try:
        content = _get(url)
    except (OSError, HTTPException, ValueError) as error:
        if copy.exists() and not sha256:
            return copy
        with suppress(OSError):
            copy.parent.mkdir(parents=True, exist_ok=True)
        stale = "The cached copy has the wrong checksum (SHA-256). " if copy.exists() else ""
        raise InputError(
            redact(f"Cannot download {url}: {getattr(error, 'reason', error)}.\n")
            + f"{stale}Fetch it another way and save it as {copy}"
        ) from None
    check_digest(url, content, sha256)
    write_private(copy, content)
    return copy


def check_digest(source: str, content: bytes, sha256: str | None) -> None:
    if sha256 and (found := hashlib.sha256(content).hexdigest()) != sha256:
        raise InputError(redact(f"Refusing {source}: its checksum (SHA-256) is {found}, and should be {sha256}."))


def checksum(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def open_url(
    url: str,
    headers: Mapping[str, str] | None = None,
    *,
    method: str = "GET",
    token: str | None = None,
    timeout: float = 30,
    use_proxy: bool = True,
) -> HTTPResponse:
    """A token, or a password in the URL, goes to that server only, not to one that it redirects to."""
    address, login = split_credentials(url)
    request = urllib.request.Request(address, headers=dict(headers or {}), method=method)
    if authorization := f"Bearer {token}" if token else login:
        request.add_unredirected_header("Authorization", authorization)
    # The system's certificates, since python.org's Python for macOS comes with none.
    secure = urllib.request.HTTPSHandler(context=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    opener = urllib.request.build_opener(secure, urllib.request.ProxyHandler(None if use_proxy else {}))
    response: HTTPResponse = opener.open(request, timeout=timeout)
    return response


@contextmanager
def reaching(url: str) -> Iterator[None]:
    """Only round the network's calls, so that a full disk is not blamed on the server."""
    try:
        yield
    except urllib.error.HTTPError as error:
        raise DownloadError(url, error.reason, status=error.code, may_pass=_may_pass(error)) from None
    except urllib.error.URLError as error:
        may_pass = _may_pass(error)
        raise DownloadError(url, str(error.reason), may_pass=may_pass, is_out_of_reach=not may_pass) from None
    except (OSError, HTTPException) as error:
        reason = "the connection broke" if isinstance(error, IncompleteRead) else str(error)
        raise DownloadError(url, reason, may_pass=True) from None
    except ValueError as error:
        raise DownloadError(url, str(error)) from None


def carry_on(file: Path, url: str, opener: Opener, on_chunk: Callable[[int, int, int], None]) -> None:
    """Download what the file still lacks.

    `on_chunk` gets a chunk's size, the bytes that the file has, and its full size or else 0.
    """
    # The last byte is asked for again, since a server refuses a range that starts at the file's end.
    start = max(file.stat().st_size - 1, 0)
    with reaching(url):
        response = opener(url, {"Range": f"bytes={start}-"} if start else {})
    with response, file.open("r+b") as output:
        output.seek(start if response.status == HTTPStatus.PARTIAL_CONTENT else 0)
        output.truncate()
        total = output.tell() + response.length if response.length else 0
        while True:
            with reaching(url):
                chunk = response.read1(2**20)
                if not chunk and response.length:
                    raise IncompleteRead(b"")
            if not chunk:
                return
            output.write(chunk)
            on_chunk(len(chunk), output.tell(), total)


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, DownloadError):
        return error.may_pass
    if isinstance(error, urllib.error.HTTPError):
        return error.code >= 500 or error.code == HTTPStatus.TOO_MANY_REQUESTS
    return isinstance(getattr(error, "reason", error), ConnectionResetError | HTTPException)


retry_hiccups = retry(
    retry=retry_if_exception(_may_pass), stop=stop_after_attempt(3), wait=wait_exponential(), reraise=True
)


@retry_hiccups
def _get(url: str) -> bytes:
    with open_url(url) as response:
        content, started = bytearray(), time.monotonic()
        while chunk := response.read1(2**20):
            content += chunk
            if len(content) > FILE_MB * 2**20:
                raise ValueError(f"it is larger than {FILE_MB} MB")
            if time.monotonic() - started > MOST_SECONDS:
                raise TimeoutError(f"it did not end in {MOST_SECONDS} s")
        response.read()  # Raises if the server hung up early.
        return bytes(content)
