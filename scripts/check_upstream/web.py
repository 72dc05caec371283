"""Ask upstream's sites, with the product's own client and never its cache."""

import hashlib
import re
from http import HTTPStatus
from http.client import HTTPException
from urllib.error import HTTPError

from check_upstream.report import CheckError
from provision.files.downloads import open_url, retry_hiccups

# Sites that serve from a bucket answer 403 for a file that they lack.
_NO_SUCH_FILE = (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN, HTTPStatus.GONE)


class MissingError(CheckError):
    """The site answered, and has no such file."""


def get(url: str) -> bytes:
    return _ask(url, None)


def get_verified(url: str, sha256: str) -> bytes:
    content = get(url)
    if (found := hashlib.sha256(content).hexdigest()) != sha256:
        raise CheckError(f"its SHA-256 is {found}, and should be {sha256}")
    return content


def require_served(url: str) -> None:
    """For a file that may be large. Not by HEAD, which an address that is signed for GET refuses."""
    if not _ask(url, 1):
        raise CheckError(f"{url} is empty")


def published_sha256(sums_url: str, url: str) -> str:
    """From a file that holds one bare checksum, or lines as sha256sum writes them."""
    name = url.rpartition("/")[2]
    sums = get(sums_url).decode(errors="replace").strip()
    if re.fullmatch("[0-9a-f]{64}", sums):
        return sums
    if line := re.search(rf"^([0-9a-f]{{64}}) [ *](\S*/)?{re.escape(name)}\r?$", sums, re.MULTILINE):
        return line[1]
    raise CheckError(f"{sums_url} has no checksum for {name}")


def _ask(url: str, first_bytes: int | None) -> bytes:
    try:
        return _read(url, first_bytes)
    except HTTPError as error:
        kind = MissingError if error.code in _NO_SUCH_FILE else CheckError
        raise kind(f"{url} answers {error.code} {error.reason}") from None
    except (OSError, HTTPException) as error:
        raise CheckError(f"{url} could not be reached: {getattr(error, 'reason', error)}") from None


@retry_hiccups
def _read(url: str, first_bytes: int | None) -> bytes:
    headers = {"Range": f"bytes=0-{first_bytes - 1}"} if first_bytes else {}
    with open_url(url, headers) as response:
        return response.read(first_bytes)
