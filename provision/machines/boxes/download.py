"""Download a large file, and check it against the checksums that are published beside it."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPException, IncompleteRead
from pathlib import Path

from provision.files.downloads import open_url
from provision.model.errors import InputError
from provision.model.secrets import redact

_MB = 2**20
_REPORT_EVERY_MB = 50


def download_verified(url: str, sums_url: str, folder: Path, progress: Callable[[str], None]) -> Path:
    """Carries on with what an earlier run left in the folder, if that is a part of the same build."""
    expected = _published_checksum(sums_url, url.rpartition("/")[2])
    file = folder / f"{expected[:16]}.download"
    folder.mkdir(exist_ok=True)
    for older_build in set(folder.glob("*.download")) - {file}:
        older_build.unlink()
    file.touch()
    if _checksum(file) == expected:
        return file
    progress(redact(f"Downloading {url}"))
    _complete(file, url, progress)
    if (found := _checksum(file)) != expected:
        file.unlink()
        raise InputError(
            redact(f"Refusing {url}: its checksum (SHA-256) is {found}, and should be {expected}.\n")
            + "The download was damaged, or a new build came out meanwhile. Run the command again."
        )
    return file


def _published_checksum(sums_url: str, name: str) -> str:
    with _reaching(sums_url), open_url(sums_url) as response:
        sums = response.read(_MB).decode(errors="replace")
    if not (line := re.search(rf"^([0-9a-f]{{64}}) [ *]{re.escape(name)}\r?$", sums, re.M)):
        raise InputError(redact(f"{sums_url} has no checksum for {name}, so that file cannot be trusted."))
    return line[1]


def _checksum(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _complete(file: Path, url: str, progress: Callable[[str], None]) -> None:
    # The last byte is asked for again, since a server refuses a range that starts at the file's end.
    start = max(file.stat().st_size - 1, 0)
    with _reaching(url):
        response = open_url(url, {"Range": f"bytes={start}-"} if start else None)
    with response, file.open("r+b") as output:
        output.seek(start if response.status == HTTPStatus.PARTIAL_CONTENT else 0)
        output.truncate()
        of_total = f" of {(output.tell() + response.length) // _MB}" if response.length else ""
        while True:
            with _reaching(url):
                chunk = response.read(_MB)
                if not chunk and response.length:
                    raise IncompleteRead(b"")
            if not chunk:
                return
            output.write(chunk)
            if (done := output.tell() // _MB) and done % _REPORT_EVERY_MB == 0:
                progress(f"  {done}{of_total} MB")


@contextmanager
def _reaching(url: str) -> Iterator[None]:
    """Only round the network's calls, so that a full disk is not blamed on the server."""
    try:
        yield
    except (OSError, HTTPException, ValueError) as error:
        reason = "the connection broke" if isinstance(error, IncompleteRead) else getattr(error, "reason", error)
        raise InputError(
            redact(f"Cannot download {url}: {reason}.\n")
            + "Run the command again to carry on. If that site cannot be reached from here, set mirrors.cloud_images\n"
            "in the inventory, or the environment variable PROVISION_BOX_URL to a box file that you have."
        ) from None
