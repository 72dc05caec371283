"""Have a host download upstream's release files, check them, and only then install them."""

from collections.abc import Sequence
from dataclasses import dataclass
from posixpath import basename
from typing import Self

from provision.files.package import script_in
from provision.model.change import Change
from provision.model.fields import Mirrors
from provision.model.upstream import ReleaseFile

NETWORK_HICCUP = (
    r"connection reset|unexpected EOF|Hash Sum mismatch|Empty reply|Temporary failure|TLS handshake timeout|"
    r"i/o timeout|connection timed out|server misbehaving|Too Many Requests|toomanyrequests|"
    r"\b50[234]\b +(Bad|Service|Gateway)|error: (429|50[234])|curl: \((6|7|18|28|35|56)\)|Could not connect to"
)
PROGRAMS_FOLDER = "/usr/local/bin"


@dataclass(frozen=True)
class Download:
    release: ReleaseFile
    install: str
    """A command of download.sh, less its last argument: the checked file."""
    optional: bool = False

    @classmethod
    def program(cls, release: ReleaseFile, name: str) -> Self:
        return cls(release, f"put {PROGRAMS_FOLDER}/{name}")

    @classmethod
    def archive(cls, release: ReleaseFile, folder: str, strip: int = 0, optional: bool = False) -> Self:
        return cls(release, f"unpack {folder} {strip}", optional)


def downloading(
    summary: str,
    mirrors: Mirrors,
    downloads: Sequence[Download],
    first: str = "",
    before_installing: str = "",
    fetch_only: bool = False,
) -> Change:
    sites = list(dict.fromkeys(download.release.site for download in downloads))
    # The addresses come on the input and reach curl the same way, since they may hold passwords.
    lines = ["; ".join(f"read -r {site}" for site in sites), script_in("tasks.node", "download.sh"), first]
    lines += [_fetch(download, mirrors) for download in downloads]
    if not fetch_only:
        lines += [before_installing, *map(_install, downloads)]
    keys = " and ".join(f"`mirrors.{site}`" for site in sites)
    return Change(
        "\n".join(filter(None, lines)),
        summary,
        stdin="".join(f"{mirrors.address(site)}\n" for site in sites),
        timeout=3600,
        use_proxy=True,
        retry_on=NETWORK_HICCUP,
        advice=f"The node downloads from {keys}, directly or through `proxy`.",
    )


def _fetch(download: Download, mirrors: Mirrors) -> str:
    release = download.release
    if sha256 := mirrors.checksums.get(basename(release.path), release.sha256):
        return f'get "${release.site}" {release.path}; keep {release.path} {sha256} provision'
    fetch = f'fetch "${release.site}" {release.path} {release.checksums}'
    return f'if get "${release.site}" {release.checksums}; then {fetch}; fi' if download.optional else fetch


def _install(download: Download) -> str:
    install = f"{download.install} {download.release.path}"
    return f"[ ! -e {download.release.path} ] || {install}" if download.optional else install
