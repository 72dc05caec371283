"""Files that this computer fetches, and keeps for when it has no network."""

import hashlib
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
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

MOST_SECONDS = 600


def cached_copy(url: str, name: str | None = None) -> Path:
    last = "".join(letter for letter in urlsplit(url).path.rpartition("/")[2] if letter.isalnum() or letter in ".-_")
    name = name or f"{hashlib.sha256(url.encode()).hexdigest()[:12]}-{last}"
    return user_cache_path("provision", appauthor=False) / "downloads" / name


def download(url: str, sha256: str | None = None, name: str | None = None) -> Path:
    """The file at a URL. With a checksum a cached copy is as good as a new one; without, it is the fallback."""
    copy = cached_copy(url, name)
    if sha256 and copy.exists() and hashlib.sha256(copy.read_bytes()).hexdigest() == sha256:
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


def open_url(url: str, headers: Mapping[str, str] | None = None) -> HTTPResponse:
    """A password in the URL goes to that server only, not to one that it redirects to."""
    address, authorization = split_credentials(url)
    request = urllib.request.Request(address, headers=dict(headers or {}))
    if authorization:
        request.add_unredirected_header("Authorization", authorization)
    # The system's certificates, since python.org's Python for macOS comes with none.
    trusted = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    response: HTTPResponse = urllib.request.urlopen(request, timeout=30, context=trusted)
    return response


def _may_pass(error: BaseException) -> bool:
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
