"""Download a large file, and check it against the checksums that are published beside it."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from provision.files.downloads import DownloadError, carry_on, checksum, open_url, reaching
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
    if checksum(file) == expected:
        return file
    progress(redact(f"Downloading {url}"))
    _complete(file, url, progress)
    if (found := checksum(file)) != expected:
        file.unlink()
        raise InputError(
            redact(f"Refusing {url}: its checksum (SHA-256) is {found}, and should be {expected}.\n")
            + "The download was damaged, or a new build came out meanwhile. Run the command again."
        )
    return file


def _published_checksum(sums_url: str, name: str) -> str:
    with _advising(), reaching(sums_url), open_url(sums_url) as response:
        sums = response.read(_MB).decode(errors="replace")
    if not (line := re.search(rf"^([0-9a-f]{{64}}) [ *]{re.escape(name)}\r?$", sums, re.M)):
        raise InputError(redact(f"{sums_url} has no checksum for {name}, so that file cannot be trusted."))
    return line[1]


def _complete(file: Path, url: str, progress: Callable[[str], None]) -> None:
    step = _REPORT_EVERY_MB * _MB

    def report(chunk: int, done: int, total: int) -> None:
        if done // step > (done - chunk) // step:
            progress(f"  {done // _MB}{f' of {total // _MB}' if total else ''} MB")

    with _advising():
        carry_on(file, url, open_url, report)


@contextmanager
def _advising() -> Iterator[None]:
    try:
        yield
    except DownloadError as error:
        raise InputError(
            f"{error}\n"
            "Run the command again to carry on. If that site cannot be reached from here, set mirrors.cloud_images\n"
            "in the inventory, or the environment variable PROVISION_BOX_URL to a box file that you have."
        ) from None
