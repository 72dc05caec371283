"""Upstream's release files, for systems that have no package of them."""

from dataclasses import dataclass
from typing import Literal

from provision.model.version import Version

_CONTAINERD, _RUNC, _CNI_PLUGINS, _CRI_DOCKERD = "2.3.4", "1.4.3", "1.9.1", "0.4.3"


@dataclass(frozen=True)
class Release:
    site: Literal["binaries", "github"]
    """The key in `mirrors` that has its address."""
    path: str
    checksums: str | None
    """The path of the file in which upstream gives its SHA-256."""


def latest_patch(version: Version) -> str:
    """The path of the file that names a minor's newest release."""
    return f"release/stable-{version.without_patch}.txt"


def kubernetes(program: str, tag: str, architecture: str) -> Release:
    path = f"release/{tag}/bin/linux/{architecture}/{program}"
    return Release("binaries", path, f"{path}.sha256")


def containerd(architecture: str) -> Release:
    # The static build, since the other needs a newer C library than some systems have.
    path = _asset("containerd/containerd", _CONTAINERD, f"containerd-static-{_CONTAINERD}-linux-{architecture}.tar.gz")
    return Release("github", path, f"{path}.sha256sum")


def runc(architecture: str) -> Release:
    path = _asset("opencontainers/runc", _RUNC, "runc")
    return Release("github", f"{path}.{architecture}", f"{path}.sha256sum")


def cni_plugins(architecture: str) -> Release:
    path = _asset("containernetworking/plugins", _CNI_PLUGINS, f"cni-plugins-linux-{architecture}-v{_CNI_PLUGINS}.tgz")
    return Release("github", path, f"{path}.sha256")


def crictl(version: Version, architecture: str) -> Release:
    first = f"{version.without_patch}.0"
    path = _asset("kubernetes-sigs/cri-tools", first, f"crictl-v{first}-linux-{architecture}.tar.gz")
    return Release("github", path, f"{path}.sha256")


def cri_dockerd(architecture: str) -> Release:
    name = f"cri-dockerd-{_CRI_DOCKERD}.{architecture}.tgz"
    return Release("github", _asset("Mirantis/cri-dockerd", _CRI_DOCKERD, name), None)


def _asset(project: str, version: str, name: str) -> str:
    return f"{project}/releases/download/v{version}/{name}"
