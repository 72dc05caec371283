"""Have a host download upstream's release files, check them, and only then install them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from provision.model.change import Change
from provision.model.inventory import Mirrors
from provision.model.releases import Release
from provision.tasks.files import script_file

NETWORK_HICCUP = (
    r"connection reset|unexpected EOF|Hash Sum mismatch|Empty reply|Temporary failure|TLS handshake timeout|"
    r"\b50[234]\b +(Bad|Service|Gateway)|error: 50[234]|curl: \((6|7|18|28|56)\)|Could not connect to"
)
CURL = "curl -fsSL --connect-timeout 30 --speed-time 60"  # As in download.sh.
PROGRAMS = "/usr/local/bin"


@dataclass(frozen=True)
class Download:
    release: Release
    install: str
    """A command of download.sh, less its last argument: the checked file."""
    optional: bool = False

    @classmethod
    def program(cls, release: Release, name: str) -> Self:
        return cls(release, f"put {PROGRAMS}/{name}")

    @classmethod
    def archive(cls, release: Release, folder: str, strip: int = 0, optional: bool = False) -> Self:
        return cls(release, f"unpack {folder} {strip}", optional)


def downloading(
    summary: str, mirrors: Mirrors, downloads: Iterable[Download], first: str = "", fetch_only: bool = False
) -> Change:
    fetches, installs = [], []
    for download in downloads:
        release = download.release
        fetch = f'fetch "${release.site}" {release.path} {release.checksums or ""}'.rstrip()
        install = f"{download.install} {release.path}"
        if download.optional:
            fetch = f'if get "${release.site}" {release.checksums}; then {fetch}; fi'
            install = f"[ ! -e {release.path} ] || {install}"
        fetches.append(fetch)
        installs.append(install)
    return Change(
        "\n".join(filter(None, [script_file("download.sh"), first, *fetches, *([] if fetch_only else installs)])),
        summary,
        stdin=f"{mirrors.binaries.rstrip('/')}\n{mirrors.github.rstrip('/')}\n",
        timeout=3600,
        use_proxy=True,
        retry_on=NETWORK_HICCUP,
        advice="The node downloads from `mirrors.binaries` and `mirrors.github`, directly or through `proxy`.",
    )
