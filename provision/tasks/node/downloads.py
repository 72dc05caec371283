"""Have a host download upstream's release files, check them, and only then install them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from posixpath import basename
from typing import Self

from provision.files.package import script_in
from provision.model.change import Change
from provision.model.fields import Mirrors
from provision.model.needs import ReleaseFiles
from provision.model.upstream import ReleaseFile, Site

NETWORK_HICCUP = (
    r"connection reset|unexpected EOF|Hash Sum mismatch|Empty reply|Temporary failure|TLS handshake timeout|"
    r"i/o timeout|connection timed out|server misbehaving|Too Many Requests|toomanyrequests|"
    r"\b50[234]\b +(Bad|Service|Gateway)|error: (429|50[234])|curl: \((6|7|18|28|35|56)\)|Could not connect to"
)
PROGRAMS_FOLDER = "/usr/local/bin"
DELIVERED = "/var/cache/provision-downloads/delivered"
"""Where download.sh looks before it downloads."""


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
    tag: str | tuple[Site, str] = "",
    before_installing: str = "",
    fetch_only: bool = False,
) -> Change:
    """`tag` is what `$tag` stands for in the paths, or else the site and the path of the file that names it."""
    downloads = [replace(download, release=_pinned(download.release, mirrors)) for download in downloads]
    set_tag = (tag and f"tag={tag}") if isinstance(tag, str) else f'tag=$(newest "${tag[0]}" {tag[1]})'
    optional = tuple(download.release for download in downloads if download.optional)
    sites = list(dict.fromkeys(download.release.site for download in downloads))
    # The addresses come on the input and reach curl the same way, since they may hold passwords.
    lines = ["; ".join(f"read -r {site}" for site in sites), script_in("tasks.node", "download.sh"), set_tag]
    lines += map(_fetch, downloads)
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
        needs=ReleaseFiles(tuple(download.release for download in downloads), optional, mirrors, tag),
    )


def _pinned(release: ReleaseFile, mirrors: Mirrors) -> ReleaseFile:
    return replace(release, sha256=mirrors.checksums.get(basename(release.path), release.sha256))


def _fetch(download: Download) -> str:
    release = download.release
    if sha256 := release.sha256:
        return f'get "${release.site}" {release.path}; keep {release.path} {sha256} provision'
    fetch = f'fetch "${release.site}" {release.path} {release.checksums}'
    return f'if get "${release.site}" {release.checksums}; then {fetch}; fi' if download.optional else fetch


def _install(download: Download) -> str:
    install = f"{download.install} {download.release.path}"
    return f"[ ! -e {download.release.path} ] || {install}" if download.optional else install
