"""Files that this computer fetches, and keeps for when it has no network."""

import hashlib
import urllib.error
import urllib.request
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit

from platformdirs import user_cache_path
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential

from provision.model.errors import InputError
from provision.remote.local_files import write_private
from provision.remote.log import redact

_MOST_BYTES = 50 * 2**20


def cached_copy(url: str) -> Path:
    name = "".join(letter for letter in urlsplit(url).path.rpartition("/")[2] if letter.isalnum() or letter in ".-_")
    return user_cache_path("provision") / "downloads" / f"{hashlib.sha256(url.encode()).hexdigest()[:12]}-{name}"


def download(url: str, sha256: str | None = None) -> Path:
    """The file at a URL. With a checksum a cached copy is as good as a new one; without, it is the fallback."""
    copy = cached_copy(url)
    if sha256 and copy.exists() and hashlib.sha256(copy.read_bytes()).hexdigest() == sha256:
        return copy
    try:
        content = _get(url)
    except (OSError, HTTPException, ValueError) as error:
        if copy.exists() and not sha256:
            return copy
        problem = "The copy there has the wrong checksum. " if copy.exists() else ""
        raise InputError(
            redact(f"Cannot download {url}: {getattr(error, 'reason', error)}.\n")
            + f"Fetch it another way and save it as {copy}\n{problem}".strip()
        ) from None
    if sha256 and (found := hashlib.sha256(content).hexdigest()) != sha256:
        raise InputError(redact(f"Refusing {url}: its checksum (SHA-256) is {found}, and should be {sha256}."))
    write_private(copy, content)
    return copy


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, urllib.error.HTTPError):
        return error.code >= 500
    return isinstance(error, ConnectionResetError | HTTPException)


@retry(retry=retry_if_exception(_may_pass), stop=stop_after_attempt(3), wait=wait_exponential(), reraise=True)
def _get(url: str) -> bytes:
    with urllib.request.urlopen(url, timeout=30) as response:
        content: bytes = response.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise ValueError(f"it is larger than {_MOST_BYTES // 2**20} MB")
        response.read()  # Raises if the server hung up early.
        return content
