"""The resolver, the apt repositories and the registry behind the nodes' default route."""

import json
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path
from string import Template

from provision.inventory.settings import Inventory
from provision.machines.computer import run, runs_in, spawn, write_tree
from provision.machines.mirror import conda, debian, images, repositories
from provision.machines.mirror.archives import ArchivedImage
from provision.machines.mirror.debian import BUILT, toolbox_command
from provision.machines.mirror.repositories import REPOSITORIES
from provision.model.errors import TaskError
from provision.model.upstream import SANDBOX_MIRROR, SITES
from provision.model.version import Version
from provision.remote.pace import poll

REGISTRIES = ("registry.k8s.io", "docker.io", "ghcr.io", "quay.io")

_UPSTREAM_NAMES = (
    *(url.removeprefix("https://") for url in SITES.values()),
    *("registry.k8s.io", "ghcr.io", "quay.io", "registry-1.docker.io"),
    *("raw.githubusercontent.com", "cloud-images.ubuntu.com"),
)
_STORAGE = BUILT / "registry"
_PUSHED = BUILT / "pushed"


@dataclass(frozen=True)
class Mirror:
    directory: Path
    namespace: str
    """The network namespace that it runs in."""
    address: IPv4Address

    @property
    def authority(self) -> str:
        """The certificate that nodes must trust to reach the mirror over HTTPS."""
        return (self.directory / "ca.crt").read_text()

    def start(self) -> None:
        pid_file, log = self.directory / "pid", self.directory / "log"
        if runs_in(self.namespace, pid_file):
            return
        nginx = Template(Path(__file__).with_name("nginx.conf").read_text()).substitute(
            directory=self.directory,
            address=self.address,
            repositories=REPOSITORIES,
            name=SANDBOX_MIRROR,
            upstream_names=" ".join(_UPSTREAM_NAMES),
        )
        registry = {
            "version": "0.1",
            "log": {"level": "error", "accesslog": {"disabled": True}},
            "storage": {"filesystem": {"rootdirectory": str(_STORAGE)}},
            "http": {"addr": "127.0.0.1:5000"},
        }
        script = Path(__file__).with_name("mirror.sh").read_text()
        write_tree(self.directory, {"nginx.conf": nginx, "registry.yml": json.dumps(registry), "mirror.sh": script})
        spawn(
            *toolbox_command("sh", self.directory / "mirror.sh", namespace=self.namespace),
            log=log,
            pid_file=pid_file,
            env={
                "DIRECTORY": str(self.directory),
                "ADDRESS": str(self.address),
                "NAMES": " ".join((SANDBOX_MIRROR, *_UPSTREAM_NAMES)),
            },
        )
        if not poll(self._is_listening, bool, seconds=120, every=0.1):
            raise TaskError(f"The sandbox's mirror did not start:\n{log.read_text()[-1000:]}")

    def _is_listening(self) -> bool:
        sockets = subprocess.run(
            ["ss", "--net", self.namespace, "-Hltn"], capture_output=True, text=True, check=False
        ).stdout
        return all(f":{port} " in sockets for port in (53, 443, 5000))

    def serve_files(self, folder: Path | None) -> None:
        """The user's own, which take the place of the cache's at the same path."""
        shutil.rmtree(self.directory / "files", ignore_errors=True)
        if folder:
            shutil.copytree(folder, self.directory / "files")

    def serve(
        self, version: Version, with_traefik: bool, archived: list[ArchivedImage], progress: Callable[[str], None]
    ) -> None:
        """Put in the registry what it lacks. An archive takes the place of a built image of the same name."""
        for archive in archived:
            if _stamp(archive.name) != archive.stamp:
                progress(f"loading {archive.name}")
                source = f"{archive.transport}:/mnt/{archive.file.name}:{archive.reference}".removesuffix(":")
                self._push(source, archive.name, archive.stamp, archive.file.parent)
        given = {_path(archive.name) for archive in archived}
        for image in images.images_for(version, with_traefik):
            if _path(image.name) not in given and _stamp(image.name) != image.stamp:
                progress(f"packing {image.name}")
                with images.packed(image) as file:
                    self._push(f"docker-archive:{file}", image.name, image.stamp)

    def _push(self, source: str, name: str, stamp: str, folder: Path | None = None) -> None:
        copy = ("skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false", "--format=oci", source)
        target = f"docker://127.0.0.1:5000/{_path(name)}"
        run(*toolbox_command(*copy, target, namespace=self.namespace, folder=folder))
        write_tree(_PUSHED, {_path(name): stamp})


def stock(
    wanted: Version, releases: set[debian.Debian], inventory: Inventory, progress: Callable[[str], None]
) -> Version:
    """Download and build what the cache lacks. Returns the version that it has."""
    settings = inventory.sandbox
    if not (version := conda.cached_kubernetes(wanted)):
        progress(f"downloading Kubernetes {wanted}, once")
        version = conda.download_kubernetes(wanted)
    if not debian.systems_are_built(releases):
        progress("installing Debian for the nodes, once; this takes a minute or two")
        debian.build_systems(releases)
    for release in releases:
        if missing := repositories.missing_debian_packages(release, settings.packages):
            progress(f"downloading packages of Debian {release.number} for the mirror")
            repositories.add_debian_packages(release, missing)
    if not repositories.has_kubernetes(version):
        progress(f"packaging Kubernetes {version}")
        repositories.add_kubernetes(version)
    if not repositories.has_helm():
        progress("downloading Helm, once")
        try:
            repositories.add_helm()
        except TaskError:  # conda-forge may lack it for this processor, and most labs never ask for it.
            if inventory.uses_helm:
                raise
    if settings.binaries and not repositories.has_releases(version):
        progress(f"packing the release files of Kubernetes {version} and containerd")
        repositories.add_releases(version)
    return version


def _path(image: str) -> str:
    """One registry stands in for all, so an image is kept without its registry's name."""
    return image.partition("/")[2]


def _stamp(image: str) -> str | None:
    file = _PUSHED / _path(image)
    return file.read_text() if file.exists() else None
