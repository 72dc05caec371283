"""What comes from upstream: versions, ends of life, addresses, checksums and signing keys.

Each pod network and add-on pins its own manifests. `make check-upstream` compares it all with what upstream serves.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

from provision.model.version import Version

# Kubernetes

END_OF_LIFE = {
    Version(1, 24): date(2023, 7, 28),
    Version(1, 25): date(2023, 10, 28),
    Version(1, 26): date(2024, 2, 28),
    Version(1, 27): date(2024, 7, 16),
    Version(1, 28): date(2024, 10, 22),
    Version(1, 29): date(2025, 2, 28),
    Version(1, 30): date(2025, 7, 15),
    Version(1, 31): date(2025, 11, 11),
    Version(1, 32): date(2026, 2, 28),
    Version(1, 33): date(2026, 6, 28),
    Version(1, 34): date(2026, 10, 27),
    Version(1, 35): date(2027, 2, 28),
    Version(1, 36): date(2027, 6, 28),
    Version(1, 37): date(2027, 10, 28),
}
"""Every minor whose references the generated configs and the parsers have been checked against."""
OLDEST_KUBERNETES, *_, NEWEST_KUBERNETES = END_OF_LIFE
DEFAULT_KUBERNETES = Version(1, 36)
"""The newest minor that the default pod network's newest release is tested with."""
NEWEST_IN_SANDBOX = Version(1, 34)
"""The newest minor that conda-forge has."""
RELEASE_SCHEDULE = "https://raw.githubusercontent.com/kubernetes/website/main/data/releases/schedule.yaml"

PROBE_IMAGE = "registry.k8s.io/e2e-test-images/busybox:1.36.1-1"
"""For the proof's pods. It is small, built for amd64 and arm64, and has a web server and a DNS client."""

# Sites, by the key in `mirrors` that can replace each

Site = Literal["packages", "binaries", "github", "cri_o", "cri_o_binaries", "docker", "helm"]
SITES: dict[Site, str] = {
    "packages": "https://pkgs.k8s.io",
    "binaries": "https://dl.k8s.io",
    "github": "https://github.com",
    "cri_o": "https://download.opensuse.org",
    "cri_o_binaries": "https://storage.googleapis.com",
    "docker": "https://download.docker.com",
    "helm": "https://get.helm.sh",
}
SANDBOX_MIRROR = "mirror.sandbox.test"
"""The name under which the sandbox answers for them all."""

# Manifests, pinned to the bytes at their release tags


@dataclass(frozen=True)
class PinnedManifest:
    file_name: str
    url: str
    sha256: str


@dataclass(frozen=True)
class Component:
    """One release of a pod network or an add-on."""

    version: Version
    manifests: tuple[PinnedManifest, ...]
    oldest_kubernetes: Version = OLDEST_KUBERNETES
    """It is used from this minor on, until a newer release takes over."""
    newest_kubernetes: Version | None = None
    """The last minor that its makers test it with, where they say."""


def release_for(releases: Sequence[Component], kubernetes: Version) -> Component:
    """From releases that are listed newest first."""
    return next((one for one in releases if not kubernetes.is_older_than(one.oldest_kubernetes)), releases[-1])


def at_tag(project: str, version: str, path: str, sha256: str, name: str) -> PinnedManifest:
    return PinnedManifest(name, f"https://raw.githubusercontent.com/{project}/v{version}/{path}", sha256)


def one_file(project: str, version: str, path: str, sha256: str, minors: tuple[int, int] | None = None) -> Component:
    stem, _, ending = path.rpartition("/")[2].partition(".")
    manifest = at_tag(project, version, path, sha256, f"{stem}-v{version}.{ending}")
    return Component(Version.parse(version), (manifest,), *(Version(1, minor) for minor in minors or ()))


# Package repositories

OLDEST_CRIO = Version(1, 28)
"""The first minor that has a repository."""
PackageFormat = Literal["deb", "rpm"]


@dataclass(frozen=True)
class Repository:
    site: Site
    path: str
    fingerprint: str
    """Of the key that signs it."""
    key_copies: tuple[str, ...]
    """The paths at which that key is published. Their expiry dates can differ."""
    index: str
    """The path of a file that exists as long as the repository does."""


def kubernetes_repository(version: Version, kind: PackageFormat) -> Repository:
    return _by_minor("packages", "core:/stable:", "DE15B14486CD377B9E876E1A234654DA9A296436", version, kind)


def crio_repository(version: Version, kind: PackageFormat) -> Repository:
    project = "repositories/isv:/cri-o:/stable:"
    return _by_minor("cri_o", project, "85B67D5C50100B1AC8CEFE49CBA9C85640A2B579", version, kind)


def docker_repository(system: str) -> Repository:
    """For dnf. `system` is centos, rhel or fedora."""
    key, path = f"linux/{system}/gpg", f"linux/{system}/$releasever/$basearch/stable"
    return Repository("docker", path, "060A61C51B558A7F742B77AAC52FEB6B621E9F35", (key,), key)


def _by_minor(site: Site, project: str, fingerprint: str, version: Version, kind: PackageFormat) -> Repository:
    """One key signs every minor. When it is extended, only the minors that still get releases publish the new copy."""
    key, index = ("Release.key", "Release") if kind == "deb" else ("repodata/repomd.xml.key", "repodata/repomd.xml")
    minors = range(version.minor, max(version.minor, NEWEST_KUBERNETES.minor) + 4)  # And a year's worth to come.
    paths = [f"{project}/v{version.major}.{minor}/{kind}/" for minor in minors]
    return Repository(site, paths[0], fingerprint, tuple(path + key for path in paths), paths[0] + index)


# Release files, for what no package can bring

_CONTAINERD, _RUNC, _CNI_PLUGINS, _CRI_DOCKERD = "2.3.4", "1.4.3", "1.9.1", "0.4.11"
HELM_VERSION = Version(4, 2, 0)
_CRI_DOCKERD_SHA256 = {  # Its releases come with no checksums.
    "amd64": "eb8a965169e82da1e57339a2f0a9296fcaff3202455fd7254080cdb53f4d0522",
    "arm64": "3c96b0ab6eaa12135caaa0e1fcf1570b8d058635c25da52d7070b23a87711ac2",
}


@dataclass(frozen=True)
class ReleaseFile:
    site: Site
    path: str
    checksums: str = ""
    """The path of the file in which upstream gives its SHA-256."""
    sha256: str = ""
    """Where upstream gives none."""

    def at(self, tag: str) -> "ReleaseFile":
        """For paths that hold `$tag`."""
        return replace(self, path=self.path.replace("$tag", tag), checksums=self.checksums.replace("$tag", tag))


def latest_kubernetes(version: Version) -> str:
    """The path, on the site `binaries`, of the file that names a minor's newest release."""
    return f"release/stable-{version.without_patch}.txt"


def kubernetes(program: str, tag: str, architecture: str) -> ReleaseFile:
    path = f"release/{tag}/bin/linux/{architecture}/{program}"
    return ReleaseFile("binaries", path, f"{path}.sha256")


def latest_crio(version: Version) -> str:
    """The path, on the site `cri_o_binaries`, of the file that names a minor's newest release."""
    return f"cri-o/latest-{version.without_patch}.txt"


def crio(tag: str, architecture: str) -> ReleaseFile:
    path = f"cri-o/artifacts/cri-o.{architecture}.{tag}.tar.gz"
    return ReleaseFile("cri_o_binaries", path, f"{path}.sha256sum")


def containerd(architecture: str) -> ReleaseFile:
    # The static build, since the other needs a newer C library than some systems have.
    path = _asset("containerd/containerd", _CONTAINERD, f"containerd-static-{_CONTAINERD}-linux-{architecture}.tar.gz")
    return ReleaseFile("github", path, f"{path}.sha256sum")


def runc(architecture: str) -> ReleaseFile:
    path = _asset("opencontainers/runc", _RUNC, "runc")
    return ReleaseFile("github", f"{path}.{architecture}", f"{path}.sha256sum")


def cni_plugins(architecture: str) -> ReleaseFile:
    path = _asset("containernetworking/plugins", _CNI_PLUGINS, f"cni-plugins-linux-{architecture}-v{_CNI_PLUGINS}.tgz")
    return ReleaseFile("github", path, f"{path}.sha256")


def crictl(version: Version, architecture: str) -> ReleaseFile:
    first = f"{version.without_patch}.0"
    path = _asset("kubernetes-sigs/cri-tools", first, f"crictl-v{first}-linux-{architecture}.tar.gz")
    return ReleaseFile("github", path, f"{path}.sha256")


def cri_dockerd(architecture: str) -> ReleaseFile:
    path = _asset("Mirantis/cri-dockerd", _CRI_DOCKERD, f"cri-dockerd-{_CRI_DOCKERD}.{architecture}.tgz")
    return ReleaseFile("github", path, sha256=_CRI_DOCKERD_SHA256[architecture])


def helm(architecture: str) -> ReleaseFile:
    path = f"helm-v{HELM_VERSION}-linux-{architecture}.tar.gz"
    return ReleaseFile("helm", path, f"{path}.sha256sum")


def _asset(project: str, version: str, name: str) -> str:
    return f"{project}/releases/download/v{version}/{name}"


# What a Vagrant lab boots when it names no box of its own

CLOUD_IMAGES = "https://cloud-images.ubuntu.com"


@dataclass(frozen=True)
class BoxSource:
    """Ubuntu replaces these files with each new build, so their checksums are read from `sums_url`."""

    release: str
    url: str
    sums_url: str
    end_of_support: date

    @property
    def is_box(self) -> bool:
        """Otherwise it is a cloud image, and a box has to be made from it."""
        return self.url.endswith(".box")


_JAMMY = f"{CLOUD_IMAGES}/releases/jammy/release"
_NOBLE = f"{CLOUD_IMAGES}/releases/noble/release"

# By provider and architecture. 22.04 is the last release for which Ubuntu publishes a box.
BOX_SOURCES = {
    ("virtualbox", "amd64"): BoxSource(
        "22.04", f"{_JAMMY}/ubuntu-22.04-server-cloudimg-amd64-vagrant.box", f"{_JAMMY}/SHA256SUMS", date(2027, 4, 30)
    ),
    ("virtualbox", "arm64"): BoxSource(
        "24.04", f"{_NOBLE}/ubuntu-24.04-server-cloudimg-arm64.img", f"{_NOBLE}/SHA256SUMS", date(2029, 4, 30)
    ),
    ("libvirt", "amd64"): BoxSource(
        "24.04", f"{_NOBLE}/ubuntu-24.04-server-cloudimg-amd64.img", f"{_NOBLE}/SHA256SUMS", date(2029, 4, 30)
    ),
}


def kubeadm_api(kubeadm: Version | None) -> str:
    """The apiVersion of its config."""
    return f"kubeadm.k8s.io/{'v1beta4' if kubeadm and kubeadm.series >= (1, 31) else 'v1beta3'}"


KUBEADM_DROP_IN = """\
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
EnvironmentFile=-/etc/sysconfig/kubelet
ExecStart=
ExecStart=kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \\
    --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml \\
    $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
"""
"""How kubeadm needs the kubelet to be started."""
