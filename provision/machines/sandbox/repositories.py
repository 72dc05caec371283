"""The mirror's signed apt repositories: a part of Debian, and Kubernetes laid out like pkgs.k8s.io."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from provision.machines.sandbox.conda import kubernetes_programs
from provision.machines.sandbox.debian import BUILT, NODE_DISK, TOOLBOX, in_toolbox
from provision.machines.sandbox.system import architecture, run, write_tree
from provision.model.version import Version

REPOSITORIES = BUILT / "repositories"
DEBIAN = REPOSITORIES / "debian"

_USUAL_PACKAGES = (
    "containerd",
    "iptables",
    "nftables",
    "ipset",
    "conntrack",
    "ethtool",
    "curl",
    "ca-certificates",
    "bash-completion",
    "haproxy",
)
_ASKED_FOR = DEBIAN / ".asked-for"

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

# Dependencies are worked out against the nodes' own disk, so the mirror holds just what a node lacks.
_DOWNLOAD = """
status=$1 pool=$2; shift 2
mkdir -p "$pool/partial"
apt-get update --error-on=any
apt-get install --yes --download-only --no-install-recommends -o Acquire::Retries=3 -o APT::Sandbox::User=root \\
    -o Dir::State::status="$status" -o Dir::Cache::archives="$pool" "$@"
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


def missing_debian_packages(extra: Iterable[str]) -> list[str]:
    return sorted({*_USUAL_PACKAGES, *extra} - set(_asked_for()))


def add_debian_packages(packages: list[str]) -> None:
    in_toolbox(_DOWNLOAD, NODE_DISK / "var/lib/dpkg/status", DEBIAN / "pool", *packages)
    sign(DEBIAN)
    _ASKED_FOR.write_text("\n".join([*_asked_for(), *packages]))


def _asked_for() -> list[str]:
    return _ASKED_FOR.read_text().split() if _ASKED_FOR.exists() else []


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
    in_toolbox(_SIGN, BUILT / "signing-key", repository)
