"""The mirror's release files, laid out like dl.k8s.io and GitHub, for nodes with no package manager."""

import hashlib
from pathlib import Path

from provision.machines.computer import architecture, building, run, write_tree
from provision.machines.mirror.conda import kubernetes_programs
from provision.machines.mirror.debian import BUILT, TOOLBOX, in_toolbox
from provision.machines.mirror.repositories import DEBIAN, REPOSITORIES
from provision.model import upstream
from provision.model.upstream import ReleaseFile
from provision.model.version import Version

_KUBERNETES = ("kubeadm", "kubelet", "kubectl")
_UNPACK = 'for name in containerd runc; do dpkg-deb --extract "$(ls "$1/$name"_*.deb | sort -V | tail -n 1)" "$2"; done'


def has_releases(version: Version) -> bool:
    wanted = [upstream.kubernetes(name, f"v{version}", architecture()) for name in _KUBERNETES]
    wanted += [release(architecture()) for release in (upstream.containerd, upstream.runc, upstream.cni_plugins)]
    return all((REPOSITORIES / release.checksums).exists() for release in wanted)


def add_releases(version: Version) -> None:
    debians = BUILT / "programs" / "containerd"
    if not debians.exists():
        with building(debians) as partial:
            in_toolbox(_UNPACK, DEBIAN / "pool", partial)
    write_tree(REPOSITORIES, {upstream.latest_kubernetes(version): f"v{version}"})
    _publish(upstream.containerd(architecture()), debians / "usr", "bin")
    _publish(upstream.runc(architecture()), next(debians.glob("usr/*bin/runc")))
    _publish(upstream.cni_plugins(architecture()), TOOLBOX / "usr/lib/cni", ".")
    for name in _KUBERNETES:
        _publish(upstream.kubernetes(name, f"v{version}", architecture()), kubernetes_programs(version) / name)


def _publish(release: ReleaseFile, source: Path, member: str | None = None) -> None:
    """A program, or an archive of a folder's member. The checksum comes last, so it marks a file as whole."""
    file = REPOSITORIES / release.path
    file.parent.mkdir(parents=True, exist_ok=True)
    if member:
        run("tar", "--create", "--exclude=runc", "-I", "gzip -1", "--file", file, "--directory", source, member)
    else:
        run("cp", source, file)
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    write_tree(REPOSITORIES, {release.checksums: f"{digest}  {file.name}\n"})
