"""The release files for the default Kubernetes, and the images that its kubeadm asks for."""

import platform
import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from check_upstream import web
from check_upstream.images import ARCHITECTURES, check_image
from check_upstream.report import CheckError, Report
from provision.model import upstream
from provision.model.upstream import DEFAULT_KUBERNETES, SITES, ReleaseFile
from provision.tasks.node.distributions.base import KUBERNETES

_ARCHITECTURE_OF = {("Linux", "x86_64"): "amd64", ("Linux", "aarch64"): "arm64"}


def check(report: Report) -> None:
    kubernetes = _newest(report, "Kubernetes", f"{SITES['binaries']}/{upstream.latest_kubernetes(DEFAULT_KUBERNETES)}")
    crio = _newest(report, "CRI-O", f"{SITES['cri_o_binaries']}/{upstream.latest_crio(DEFAULT_KUBERNETES)}")
    for architecture in ARCHITECTURES:
        files = [upstream.kubernetes(program, kubernetes, architecture) for program in KUBERNETES] if kubernetes else []
        files += [upstream.crio(crio, architecture)] if crio else []
        files += [
            upstream.containerd(architecture),
            upstream.runc(architecture),
            upstream.cni_plugins(architecture),
            upstream.crictl(DEFAULT_KUBERNETES, architecture),
            upstream.cri_dockerd(architecture),
            upstream.helm(architecture),
        ]
        for file in files:
            _check_file(report, file)
    images = []
    with report.check("kubeadm's list of images"):
        images = _kubeadm_images(kubernetes)
    for image in images:
        check_image(report, image)


def _newest(report: Report, what: str, url: str) -> str | None:
    with report.check(f"newest release of {what} {DEFAULT_KUBERNETES}") as remark:
        tag = web.get(url).decode(errors="replace").strip()
        if not re.fullmatch(rf"v{re.escape(str(DEFAULT_KUBERNETES))}\.\d+", tag):
            raise CheckError(f"{url} says {tag[:40]!r}")
        remark(tag)
        return tag
    return None


def _check_file(report: Report, file: ReleaseFile) -> None:
    with report.check(f"release file {_url(file)}"):
        if file.sha256:
            web.get_verified(_url(file), file.sha256)
        else:
            web.require_served(_url(file))
            _published_sha256(file)


def _kubeadm_images(tag: str | None) -> list[str]:
    """Only kubeadm knows which etcd, CoreDNS and pause image go with it."""
    if not tag:
        raise CheckError("the newest release is not known")
    if not (architecture := _ARCHITECTURE_OF.get((platform.system(), platform.machine()))):
        raise CheckError("this runs kubeadm, which needs Linux on amd64 or arm64")
    file = upstream.kubernetes("kubeadm", tag, architecture)
    with TemporaryDirectory() as folder:
        kubeadm = Path(folder, "kubeadm")
        kubeadm.write_bytes(web.get_verified(_url(file), _published_sha256(file)))
        kubeadm.chmod(0o700)
        command = [str(kubeadm), "config", "images", "list", "--kubernetes-version", tag]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    if done.returncode or not done.stdout.split():
        raise CheckError(f"kubeadm listed none: {done.stderr}")
    return done.stdout.split()


def _url(file: ReleaseFile) -> str:
    return f"{SITES[file.site]}/{file.path}"


def _published_sha256(file: ReleaseFile) -> str:
    return web.published_sha256(f"{SITES[file.site]}/{file.checksums}", _url(file))
