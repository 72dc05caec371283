"""What nodes install from: signed apt repositories of Debian and Kubernetes, and upstream's release files."""

import hashlib
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from provision.machines.computer import architecture, building, run, write_tree
from provision.machines.mirror.conda import kubernetes_programs, program_of
from provision.machines.mirror.debian import BUILT, NEWEST, TOOLBOX, Debian, in_toolbox
from provision.model import upstream
from provision.model.upstream import ReleaseFile
from provision.model.version import Version

REPOSITORIES = BUILT / "repositories"
DEBIAN = REPOSITORIES / NEWEST.repository
SIGNING_KEY = BUILT / "signing-key"
_USUAL_PACKAGES = (
    "containerd",
    "iptables",
    "nftables",
    "ipset",
    "conntrack",
    "ethtool",
    "curl",
    "gpg",
    "ca-certificates",
    "bash-completion",
    "haproxy",
    *("kmod", "procps", "iproute2", "mount", "util-linux"),  # A node has these, and a bundle holds them all the same.
)
_ASKED_FOR = ".held-with-dependencies"
_SIGN = """
export GNUPGHOME=$1
[ -e "$GNUPGHOME/made" ] || {
    rm -rf "$GNUPGHOME"; mkdir -m 700 "$GNUPGHOME"
    gpg --batch --passphrase '' --quick-generate-key 'provision sandbox' rsa3072 sign never
    touch "$GNUPGHOME/made"
}
cd "$2"
rm -f Release InRelease
apt-ftparchive packages . | sed 's|^Filename: \\./|Filename: |' > Packages
apt-ftparchive release . > /tmp/Release
mv /tmp/Release Release
gpg --armor --export > Release.key
gpg --batch --clearsign --output InRelease Release
"""
# Dependencies are worked out for the nodes' own disk, and then for an empty one, as a bundle needs them.
_DOWNLOAD = """
disk=$1 pool=$2; shift 2
mkdir -p "$pool/partial" /tmp/lists/partial
as_a_node="-o Dir::Etc::sourcelist=$disk/etc/apt/sources.list -o Dir::State::status=$disk/var/lib/dpkg/status
    -o Dir::State::lists=/tmp/lists -o Dir::Cache::archives=$pool -o APT::Sandbox::User=root -o Acquire::Retries=3"
apt-get $as_a_node update --error-on=any
apt-get $as_a_node install --yes --download-only --no-install-recommends "$@"
apt-get $as_a_node -o Dir::State::status=/dev/null install --yes --download-only --no-install-recommends "$@"
for file in "$pool"/*%3a*; do [ ! -e "$file" ] || mv "$file" "$(echo "$file" | sed 's/%3a/_/')"; done
"""
_KUBELET_FILES = {
    "usr/lib/systemd/system/kubelet.service": (
        "[Unit]\nDescription=Kubernetes node agent\nWants=network-online.target\nAfter=network-online.target\n"
        "StartLimitIntervalSec=0\n\n[Service]\nExecStart=/usr/bin/kubelet\nRestart=always\nRestartSec=10\n\n"
        "[Install]\nWantedBy=multi-user.target\n"
    ),
    "etc/default/kubelet": "KUBELET_EXTRA_ARGS=\n",
    "etc/kubernetes/manifests/.kubelet-keep": "",
    "DEBIAN/conffiles": "/etc/default/kubelet\n",
    "DEBIAN/postinst": "#!/bin/sh\nsystemctl daemon-reload || true\n",
}
_KUBEADM_FILES = {
    "usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf": (
        "[Service]\nEnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env\nEnvironmentFile=-/etc/default/kubelet\n"
        "ExecStart=\nExecStart=/usr/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf "
        "--kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml "
        "$KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS\n"
    ),
    "DEBIAN/postinst": _KUBELET_FILES["DEBIAN/postinst"],
}
_KUBERNETES = ("kubeadm", "kubelet", "kubectl")
_UNPACK = 'for name in containerd runc; do dpkg-deb --extract "$(ls "$1/$name"_*.deb | sort -V | tail -n 1)" "$2"; done'


def missing_debian_packages(release: Debian, extra: Iterable[str]) -> list[str]:
    return sorted({*_USUAL_PACKAGES, *extra} - set(_asked_for(release)))


def add_debian_packages(release: Debian, packages: list[str]) -> None:
    repository = REPOSITORIES / release.repository
    # An older release may lack one: Debian 12 has no docker-cli. A misspelt name still fails on the newest.
    asked = packages if release == NEWEST else [f"?and(?exact-name({name}),?not(?virtual))" for name in packages]
    in_toolbox(_DOWNLOAD, release.disk, repository / "pool", *asked)
    sign(repository)
    (repository / _ASKED_FOR).write_text("\n".join([*_asked_for(release), *packages]))


def _asked_for(release: Debian) -> list[str]:
    file = REPOSITORIES / release.repository / _ASKED_FOR
    return file.read_text().split() if file.exists() else []


def has_kubernetes(version: Version) -> bool:
    return (_repository(version) / f".has-{version}").exists()


def add_kubernetes(version: Version) -> None:
    repository, programs = _repository(version), kubernetes_programs(version)
    needs = "iptables, kubernetes-cni, iproute2, mount, conntrack, util-linux, ethtool"
    _package(repository, "kubelet", version, {"usr/bin/kubelet": programs / "kubelet"}, _KUBELET_FILES, needs)
    _package(repository, "kubeadm", version, {"usr/bin/kubeadm": programs / "kubeadm"}, _KUBEADM_FILES)
    _package(repository, "kubectl", version, {"usr/bin/kubectl": programs / "kubectl"}, {})
    plugins = {f"opt/cni/bin/{plugin.name}": plugin for plugin in (TOOLBOX / "usr/lib/cni").iterdir()}
    plugins_version = Version.find(in_toolbox("dpkg-query --show containernetworking-plugins"))
    assert plugins_version
    _package(repository, "kubernetes-cni", plugins_version, plugins, {"etc/cni/net.d/.kubernetes-cni-keep": ""})
    sign(repository)
    (repository / f".has-{version}").touch()


def _repository(version: Version) -> Path:
    return REPOSITORIES / "core:" / "stable:" / f"v{version.without_patch}" / "deb"


def _package(
    repository: Path,
    name: str,
    version: Version,
    programs: Mapping[str, Path],
    files: Mapping[str, str],
    depends: str = "libc6",
) -> None:
    stage = BUILT / "stage"
    shutil.rmtree(stage, ignore_errors=True)
    control = (
        f"Package: {name}\nVersion: {version}-1.1\nArchitecture: {architecture()}\nDepends: {depends}\n"
        f"Maintainer: provision sandbox\nDescription: {name}, packed for the sandbox\n"
    )
    write_tree(stage, {"DEBIAN/control": control, **files})
    for target, program in programs.items():
        run("install", "-D", program, stage / target)
    pool = repository / architecture()
    in_toolbox('mkdir -p "$2"; dpkg-deb --root-owner-group -Zzstd -z1 --build "$1" "$2"', stage, pool)
    shutil.rmtree(stage)


def sign(repository: Path) -> None:
    in_toolbox(_SIGN, SIGNING_KEY, repository)


def key_fingerprint() -> str:
    """Of the key that signs every repository."""
    file = SIGNING_KEY / "fingerprint"
    if not file.exists():
        listed = in_toolbox('gpg --homedir "$1" --list-keys --with-colons', SIGNING_KEY)
        file.write_text(re.findall(r"(?m)^fpr:+(\w+)", listed)[0])
    return file.read_text()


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


def has_helm() -> bool:
    return (REPOSITORIES / upstream.helm(architecture()).checksums).exists()


def add_helm() -> None:
    folder = program_of("kubernetes-helm", "helm", upstream.HELM_VERSION).parent
    _publish(upstream.helm(architecture()), folder.parent, folder.name)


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
