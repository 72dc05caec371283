"""Bring every download from a bundle, and refuse a run that the bundle cannot supply."""

import base64
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from posixpath import dirname

from provision.cache.bundle import Bundle, system_name
from provision.cache.images import ImageError
from provision.delivery import apt
from provision.delivery.courier import Courier, after, need_of, pulling_only
from provision.delivery.images import can_load
from provision.delivery.sending import send_files
from provision.engine.apply import Planned
from provision.engine.reporter import Reporter
from provision.model.change import Change
from provision.model.errors import InputError
from provision.model.needs import Images, Need, Packages, ReleaseFiles, SigningKey
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec
from provision.remote.fleet import Fleet, in_parallel
from provision.tasks.node.distributions.apt import SKIP_THE_UPDATE


class BundleCourier(Courier):
    def __init__(self, fleet: Fleet, reporter: Reporter, path: Path) -> None:
        super().__init__(fleet, reporter)
        self._path = path

    @cached_property
    def _bundle(self) -> Bundle:
        """Only a run that may download opens it."""
        self._reporter.progress(f"checking {self._path.name}")
        bundle = Bundle.at(self._path)
        bundle.verify()
        return bundle

    def expect(self, cluster: ClusterSpec, snapshot: Snapshot, plan: Sequence[Planned]) -> None:
        bundle, systems = self._bundle, self._bundle.index.systems
        if not cluster.kubernetes.accepts(bundle.kubernetes):
            raise self._refusal(f"has Kubernetes {bundle.kubernetes}, and this lab needs {cluster.kubernetes}")
        if strangers := {
            n: found for n, host in snapshot.hosts.items() if (found := system_name(host.system)) not in systems
        }:
            theirs = "; ".join(f"{name} runs {system}" for name, system in strangers.items())
            raise self._refusal(f"is for {' and '.join(systems)}, and {theirs}", list(strangers))
        self._require([(one.record.host, one.change) for one in plan])

    def supply(self, host: str, change: Change) -> Change:
        if not need_of(self._fleet[host], change):
            return change
        self._require([(host, change)])
        match need := change.needs:
            case Packages(instead=ReleaseFiles() as files) if any(self._missing_packages(need)):
                self._bring_release_files(host, files)
            case Packages():
                self._bring_packages(host, need)
                return after(f"{apt.USE_THE_BUNDLE}; {SKIP_THE_UPDATE}", change)
            case ReleaseFiles():
                self._bring_release_files(host, need)
            case SigningKey():
                return self._with_key(change, need.keyring)
            case Images():
                return pulling_only(self._bring_images(host, need), change, need)
        return change

    def _require(self, changes: Sequence[tuple[str, Change]]) -> None:
        missing = [
            (host, what)
            for host, change in changes
            if not change.optional and (need := need_of(self._fleet[host], change))
            for what in self._missing(need)
        ]
        if missing:
            hosts, things = (list(dict.fromkeys(column)) for column in zip(*missing, strict=True))
            raise self._refusal(f"lacks {', '.join(things)}", hosts)

    def _refusal(self, problem: str, hosts: Sequence[str] = ()) -> InputError:
        advice = "Where there is a network, make one for this lab with `provision bundle`, or do without."
        return InputError(f"The bundle {self._path} {problem}.\n{advice}", hosts)

    def _missing(self, need: Need) -> list[str]:
        match need:
            case Packages():
                has_other_way = need.instead and not self._missing(need.instead)
                return [] if has_other_way else list(self._missing_packages(need))
            case ReleaseFiles():
                return [path for path in self._paths(need, False) if path not in self._bundle.index.files]
            case Images():
                return [f"the image {name}" for name in need.names if not self._has_image(name, need)]
        return []  # Without the key, the change turns to release files.

    def _missing_packages(self, need: Packages) -> Iterator[str]:
        held = self._bundle.index.systems.get(system_name(need.system), ())
        for argument in (word for word in need.arguments if word[0].isalnum()):  # Neither an option nor a pattern.
            name, _, version = argument.partition("=")
            if not any(package.name == name and fnmatchcase(package.version, version or "*") for package in held):
                yield f"the package {argument}"

    def _has_image(self, name: str, need: Images) -> bool:
        return name in self._bundle.index.images.get(need.architecture, {}) and can_load(name, need.runtime)

    def _paths(self, need: ReleaseFiles, with_optional: bool) -> Iterator[str]:
        tag, files = need.tag, self._bundle.index.files
        if not isinstance(tag, str):
            yield tag[1]
            if tag[1] not in files:
                return
            tag = self._bundle.blob(files[tag[1]]).read().decode(errors="replace").strip()
        for release in (file.at(tag) for file in need.files if with_optional or file not in need.optional):
            yield from [release.path] if release.sha256 else [release.path, release.checksums]

    def _bring_release_files(self, host: str, need: ReleaseFiles) -> None:
        files = self._bundle.index.files
        held = {path: self._bundle.blob(files[path]) for path in self._paths(need, True) if path in files}
        self._send_release_files(host, held)

    def _bring_packages(self, host: str, need: Packages) -> None:
        shell = self._fleet[host]
        apt.offer(shell, self._bundle.index.systems[system_name(need.system)])
        missing = apt.missing_packages(shell, need, apt.USE_THE_BUNDLE)
        send_files(shell, apt.ARCHIVES, {file.name: self._bundle.blob(file.sha256) for file in missing}, "packages")

    def _with_key(self, change: Change, keyring: str) -> Change:
        """For the node's own `apt update`, once it has a network. A key that it has may be fresher."""
        if not (sha256 := self._bundle.index.files.get(keyring)):
            return replace(change, script="true")
        file, key = shlex.quote(keyring), base64.b64encode(self._bundle.blob(sha256).read()).decode()
        script = f"[ ! -s {file} ] || exit 0\nmkdir -p {shlex.quote(dirname(keyring))}\n"
        return replace(change, script=f"{script}base64 -d > {file}.new; mv {file}.new {file}", stdin=key)

    def _bring_images(self, host: str, need: Images) -> list[str]:
        """Returns those that are left to pull. Only a manifest of the user's can have such."""
        left = [name for name in need.names if not self._has_image(name, need)]

        def bring(name: str) -> None:
            try:
                self._load(host, self._bundle.image(name, need.architecture), need)
            except ImageError as error:
                raise self._refusal(f"has a {name} that {error}") from None

        in_parallel(bring, [name for name in need.names if name not in left])
        return left
