"""Upstream's signed repositories, as apt and dnf both use them.

Only a key with a known fingerprint is trusted. Where a signature is refused all the same, the programs come from
upstream's checksummed release files. Verification is never turned off.
"""

import re
import shlex
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from posixpath import dirname
from typing import ClassVar

from provision.files.package import script_in
from provision.model import upstream
from provision.model.change import Change, ensure_file
from provision.model.fields import Mirrors
from provision.model.needs import Packages, ReleaseFiles, SigningKey
from provision.model.paths import KUBELET_DROP_IN
from provision.model.secrets import redact
from provision.model.spec import Release
from provision.model.upstream import PackageFormat, Repository
from provision.tasks.node.distributions.base import Distribution
from provision.tasks.node.distributions.binaries import Binaries
from provision.tasks.node.downloads import NETWORK_HICCUP

_DONE = "'The packages are there.'"
_WHY_A_KEY = "Packages are signed, so trust their key. If that is refused, `provision prepare` knows another way."
_INSTEAD = "comes from upstream's checksummed release files."


@dataclass(frozen=True)
class Source:
    """A repository, as one host's package manager is told of it."""

    repository: Repository
    mirrors: Mirrors
    keyring: str
    file: str | None
    """None if the user has listed the repository in a file of their own."""
    text: str
    refusal: str
    """A pattern in what the package manager says when it refuses the signature."""
    own_keyrings: str = ""
    """Where the user may keep copies of the key, as shell patterns."""
    renew_copies: str = ""
    """A script, after signing_key.sh, that replaces the older copies of the key that the package manager would use."""


class WithRepositories(Distribution):
    package_format: ClassVar[PackageFormat]
    gpg_package: ClassVar[str]

    @abstractmethod
    def source(self, name: str, repository: Repository, mirrors: Mirrors) -> Source: ...

    @abstractmethod
    def install_kubernetes_packages(self, release: Release, names: Sequence[str], fetch_only: bool) -> Change:
        """Its script must fail by its last command's status, since it runs as the condition of an `if`."""

    @abstractmethod
    def install_crio_package(self, release: Release, fetch_only: bool) -> Change:
        """The same holds for its script."""

    def add_kubernetes_repository(self, release: Release) -> Iterator[Change]:
        if self.host.kubernetes.joined and "gpg" not in self.host.programs:  # An upgrade installs no other tools.
            yield self.install(self.gpg_package)
        yield from self.add_repository(self._kubernetes(release))

    def install_kubernetes(self, release: Release, names: Sequence[str] = (), fetch_only: bool = False) -> Change:
        packages = self.install_kubernetes_packages(release, names, fetch_only)
        files = Binaries(self.host).install_kubernetes(release, names, fetch_only)
        what = f"Kubernetes {release.kubernetes.without_patch}"
        # An earlier change of this run may have turned to release files already.
        return self.with_fallback(self._kubernetes(release), what, packages, files, skip_if=KUBELET_DROP_IN)

    def install_crio(self, release: Release, fetch_only: bool = False) -> Iterator[Change]:
        source, files = self._crio(release), Binaries(self.host).install_crio(release, fetch_only)
        yield from self.add_repository(source)
        yield self.with_fallback(source, "CRI-O", self.install_crio_package(release, fetch_only), files)

    def replace_crio(self, release: Release, fetch_only: bool) -> Iterator[Change]:
        if self.host.has_crio_bundle:  # It would hide a package.
            yield Binaries(self.host).install_crio(release, fetch_only)
        else:
            yield from self.install_crio(release, fetch_only)

    def point_repositories(self, release: Release) -> Iterator[Change]:
        for source in self.sources(release):
            text, site = self.host.files.get(source.file or "", ""), release.mirrors.address(source.repository.site)
            if source.keyring in text and f"{site}/{source.repository.path.partition('/')[0]}" not in text:
                fetch_key, *rest = self.add_repository(source)
                yield from (replace(fetch_key, optional=True), *rest)  # Nothing has to be installed now.

    def relist_repositories(self, release: Release) -> Iterator[Change]:
        for source in self.sources(release):
            if source.keyring in self.host.files.get(source.file or "", ""):
                yield from self._list(source)

    def sources(self, release: Release) -> list[Source]:
        """All that provision may have listed."""
        return [self._kubernetes(release), self._crio(release)]

    def _crio(self, release: Release) -> Source:
        return self.source("cri-o", upstream.crio_repository(release.kubernetes, self.package_format), release.mirrors)

    def _kubernetes(self, release: Release) -> Source:
        repository = upstream.kubernetes_repository(release.kubernetes, self.package_format)
        return self.source("kubernetes", repository, release.mirrors)

    def add_repository(self, source: Source) -> Iterator[Change]:
        repository, site = source.repository, source.mirrors.address(source.repository.site)
        fingerprints = "\n".join((repository.fingerprint, *source.mirrors.signing_keys))
        fetch = script_in(
            "tasks.node",
            "signing_key.sh",
            KEYRING=source.keyring,
            FINGERPRINTS=fingerprints,
            OWN_KEYRINGS=source.own_keyrings,
        )
        yield Change(
            fetch + source.renew_copies,
            redact(f"fetch the signing key of {site}/{repository.path}"),
            stdin="".join(f"{site}/{path}\n" for path in (repository.index, *repository.key_copies)),
            use_proxy=True,
            retry_on=NETWORK_HICCUP,
            advice=f"That repository has to exist, and the node has to reach it. See `mirrors.{repository.site}`.",
            needs=SigningKey(source.keyring),
            by_hand=None if source.renew_copies else _key_by_hand(source, fingerprints.split()),
            why=_WHY_A_KEY,
            outdates="nothing",
        )
        yield from self._list(source)

    def _list(self, source: Source) -> Iterator[Change]:
        if source.file:
            mode = 0o600 if "@" in source.text else 0o644
            yield from ensure_file(self.host, source.file, source.text, mode=mode, backup=True)

    def with_fallback(self, source: Source, what: str, packages: Change, files: Change, skip_if: str = "") -> Change:
        """One change, since only the package manager can say whether it accepts the signature."""
        system = self.host.system
        refused = f"On {system.description}, {system.package_manager} refuses the repository's signature"
        unknown = "The repository has no signing key with a known fingerprint (see `mirrors.signing_keys`)"
        lines = [
            f"why={shlex.quote(refused)}",
            f"[ -s {source.keyring} ] || why={shlex.quote(unknown)}" if source.file else "",
            f"if {_all(source.file and f'[ -s {source.keyring} ]', skip_if and f'[ ! -e {skip_if} ]')}; then",
            """said=$(mktemp); trap 'rm -f "$said"' EXIT""",
            f'if\n{packages.script}\nthen echo {_DONE}; fi < /dev/null 2>&1 | tee "$said" >&2',
            f'! grep -qx {_DONE} "$said" || exit 0',
            f'grep -qE {shlex.quote(source.refusal)} "$said" || exit 1',
            "fi",
            "# The rest runs only if the repository cannot be verified.",
            f'echo "$why, so {what} {_INSTEAD}" >&2',
            files.script,
            f"rm -f {source.file} # Or every later update would fail on it." if source.file else "",
        ]
        script = "\n".join(map(str, filter(None, lines)))
        if isinstance(packages.needs, Packages) and isinstance(files.needs, ReleaseFiles):
            packages = replace(packages, needs=replace(packages.needs, instead=files.needs, refusal=source.refusal))
        return replace(
            packages,
            script=script,
            stdin=files.stdin,
            advice=files.advice,
            note_lines=f".* {_INSTEAD}",
            by_hand=packages.by_hand or str(packages.script),
        )


def _key_by_hand(source: Source, fingerprints: list[str]) -> str:
    """gpg merges the copies, of which a newer minor's may last longer, and gives back only the key asked for."""
    copies = source.repository.key_copies
    minors = re.findall(r"/v1\.(\d+)/", " ".join(copies))
    path = copies[0].replace(f"/v1.{minors[0]}/", f"/v1.[{minors[0]}-{minors[-1]}]/") if minors else copies[0]
    url = shlex.quote(f"{source.mirrors.address(source.repository.site)}/{path}")
    return (
        f"mkdir -p {dirname(source.keyring)}\ncurl -fsL {url} | gpg --import --no-autostart\n"
        f"gpg --armor --export {' '.join(fingerprints)} > {source.keyring}"
    )


def _all(*tests: str | None) -> str:
    return " && ".join(filter(None, tests)) or "true"
