"""Ask a host's apt what it would download, and put that where apt looks first.

apt checks a file in one of its `partial` folders against the signed index, as it would a download of its own.
"""

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from provision.cache.blobs import Blob
from provision.cache.bundle import BundledPackage
from provision.cache.store import Store
from provision.cache.upstream import Upstream
from provision.delivery.sending import send_files
from provision.files.downloads import DownloadError
from provision.model.needs import Packages
from provision.model.result import Output
from provision.remote.fleet import in_parallel
from provision.remote.shell import Shell, failure
from provision.remote.ssh.channel import Collected
from provision.tasks.node.distributions.apt import GET_READY, install_command

ARCHIVES, LISTS = "/var/cache/apt/archives", "/var/lib/apt/lists"
_BUNDLE = "/run/provision-bundle"
USE_THE_BUNDLE = f"export APT_CONFIG={_BUNDLE}/apt.conf"
# For one command, apt has the bundle as its only source. The node's own sources and lists stay as they are.
_BUNDLE_FILES = {
    "sources.list": f"deb [trusted=yes] copy:{_BUNDLE} ./\n",
    "lists/partial/.keep": "",
    "apt.conf": (
        f'Dir::Etc::SourceList "{_BUNDLE}/sources.list"; Dir::Etc::SourceParts "-";\n'
        f'Dir::State::Lists "{_BUNDLE}/lists"; Dir::Cache::Archives "{ARCHIVES}";\n'
        'Dir::Cache::pkgcache ""; Dir::Cache::srcpkgcache ""; APT::Get::Remove "false";\n'
    ),
}
_LIST_ONLY = ("--print-uris", "-qq", "-o", "Acquire::ForceHash=SHA256")
_AS_IF_BARE = (
    "-o",
    "Dir::State::status=/dev/null",
    "-o",
    "Dir::Cache::archives=/nonexistent",
    "-o",
    "Dir::Cache::pkgcache=",
)
_INDEX_ENDINGS = (".xz", ".gz", "")  # In apt's own order of choice.


@dataclass(frozen=True)
class AptFile:
    url: str
    name: str
    size: int
    sha256: str

    @property
    def pinned(self) -> str:
        """A package as NAME=VERSION."""
        return "=".join(unquote(self.name).split("_")[:2])

    def fetched(self, upstream: Upstream) -> Blob:
        return upstream.file(self.url, self.sha256, unquote(self.name), self.size)


def missing_packages(shell: Shell, need: Packages, first: str = "") -> list[AptFile]:
    """Updates apt's lists. Raises a TaskError if apt cannot say."""
    return _listed(shell, f"{first}\n{GET_READY}\n{install_command(*_LIST_ONLY, *need.arguments)}")


def all_packages(shell: Shell, need: Packages) -> list[tuple[AptFile, BundledPackage]]:
    """With every dependency, whatever this host has installed."""
    files = _listed(shell, f"{GET_READY}\n{install_command(*_LIST_ONLY, *_AS_IF_BARE, *need.arguments)}")
    pinned = "\n".join(file.pinned for file in files)
    shown = shell.run("xargs -r apt-cache show", pinned, log_as="read the packages' entries").text
    stanzas = {field_of("SHA256", stanza): stanza for stanza in shown.split("\n\n")}
    return [(file, _bundled(file, stanzas[file.sha256])) for file in files]


def fetched_by_the_host(shell: Shell, file: AptFile) -> Blob:
    """For a package whose address or login only apt knows."""

    def copy(part: Path) -> None:
        script = f"""cd "$(mktemp -d)" && trap 'rm -r "$PWD"' EXIT && apt-get download {shlex.quote(file.pinned)} >&2"""
        said = Collected()
        with part.open("wb") as output:
            if status := shell.stream(f"{script} && cat ./*.deb", [], output.write, said, 3600):
                raise failure(Output(shell.name, status, b"", bytes(said)), f"downloading {file.pinned}")

    return Store().get(file.sha256, unquote(file.name), copy)


def offer(shell: Shell, packages: Iterable[BundledPackage]) -> None:
    """Make them what `USE_THE_BUNDLE` lets apt choose from."""
    texts = _BUNDLE_FILES | {"Packages": "".join(f"{package.stanza}\n\n" for package in packages)}
    send_files(shell, _BUNDLE, {name: Blob.of(text.encode()) for name, text in texts.items()}, "the list of packages")


def send_indexes(shell: Shell, upstream: Upstream) -> None:
    """The lists of packages that `apt-get update` would fetch. Ubuntu's are some 40 MB."""
    script = f"apt-get update --print-uris; find {LISTS} -maxdepth 1 -type f -printf '%f %s\\n'"
    said = shell.run(script, check=False, log_as="ask apt which lists it has").text
    wanted = dict(re.findall(r"(?m)^'(\S+)' (\S+) ", said))
    sizes = {name: int(size) for name, size in re.findall(r"(?m)^(\S+) (\d+)$", said)}
    fetched: dict[str, Blob] = {}

    def fetch(file: AptFile) -> None:
        with suppress(DownloadError):  # apt fetches it, then.
            fetched[file.name] = file.fetched(upstream)

    def fetch_outdated(release_url: str) -> None:
        with suppress(DownloadError):
            release = upstream.text(release_url).decode(errors="replace")
            in_parallel(fetch, outdated_indexes(release_url.removesuffix("InRelease"), release, wanted, sizes))

    in_parallel(fetch_outdated, [url for url in wanted if url.endswith("/InRelease")])
    send_files(shell, f"{LISTS}/partial", fetched, "the lists of packages")


def outdated_indexes(base: str, release: str, wanted: dict[str, str], sizes: dict[str, int]) -> Iterator[AptFile]:
    """`wanted` has apt's file name for each URL, and `sizes` the files that it has. Only apt has to be sure."""
    listed = indexes_in(release)
    for url, name in wanted.items():
        path = url.removeprefix(base).removesuffix(".xz").removesuffix(".gz")
        forms = {end: listed[path + end] for end in _INDEX_ENDINGS if path + end in listed}
        if forms and not any(size in (0, sizes.get(name + end)) for end, (_, size) in forms.items()):
            end, (sha256, size) = next(iter(forms.items()))
            yield AptFile(base + path + end, name + end, size, sha256)


def indexes_in(release: str) -> dict[str, tuple[str, int]]:
    """The SHA-256 and the size of each, by path."""
    lines = re.findall(r"(?m)^ ([0-9a-f]{64}) +(\d+) (\S+)", release)
    return {path: (sha256, int(size)) for sha256, size, path in lines}


def _listed(shell: Shell, script: str) -> list[AptFile]:
    what = "ask apt what it would download"
    if not (output := shell.change(script, "", what, timeout=3600, use_proxy=True)).ok:
        raise failure(output, f'"{what}"')
    lines = re.findall(r"(?m)^'(\S+)' ([^\s/]+) (\d+) SHA256:([0-9a-f]{64})$", output.text)
    return [AptFile(url, name, int(size), sha256) for url, name, size, sha256 in lines]


def _bundled(file: AptFile, stanza: str) -> BundledPackage:
    name, version = field_of("Package", stanza), field_of("Version", stanza)
    return BundledPackage(name=name, version=version, sha256=file.sha256, stanza=stanza.strip())


def field_of(name: str, stanza: str) -> str:
    found = re.search(rf"(?m)^{name}: (\S+)", stanza)
    return found[1] if found else ""
