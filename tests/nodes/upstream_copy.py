"""Files with which the sandbox's mirror answers for all of upstream, and a copy of provision that pins them."""

import hashlib
import json
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from urllib.parse import urlsplit

import yaml
from check_upstream.boxes import BOX_SOURCES
from check_upstream.images import ARCHITECTURES
from recorded import ROOT

from provision.addons import metrics_server
from provision.addons.ingress import INGRESS, TRAEFIK_IMAGE
from provision.addons.local_path import LOCAL_PATH
from provision.addons.metallb import METALLB
from provision.addons.metrics_server import METRICS_SERVER
from provision.cni.networks.calico import CALICO
from provision.cni.networks.flannel import FLANNEL
from provision.files.downloads import download
from provision.files.manifests import read_component
from provision.machines.mirror.conda import cached_kubernetes, kubernetes_programs
from provision.machines.mirror.repositories import REPOSITORIES
from provision.model import upstream
from provision.model.objects import images_of

DEFAULT = upstream.NEWEST_IN_SANDBOX
"""In the copy, so that the mirror's real kubeadm is the one that lists the images."""
CALICO_IMAGE = "docker.io/calico/node:v0"


def workload(name, image):
    pod = {"spec": {"containers": [{"name": name, "image": image, "args": []}]}}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": {"template": pod}}


@dataclass
class UpstreamCopy:
    files: Path
    pins: dict[str, str] = field(default_factory=dict)
    """For each checksum and fingerprint of the table, the one that takes its place."""

    def file(self, url):
        return self.files / urlsplit(url).path.lstrip("/") if "://" in url else self.files / url

    def put(self, url, content):
        """Returns its SHA-256."""
        self.file(url).parent.mkdir(parents=True, exist_ok=True)
        self.file(url).write_bytes(content if isinstance(content, bytes) else content.encode())
        return hashlib.sha256(self.file(url).read_bytes()).hexdigest()

    def put_with_sum(self, url, sums_url):
        line = f"{self.put(url, url)} *{self.file(url).name}\n"
        self.put(sums_url, (self.file(sums_url).read_text() if self.file(sums_url).exists() else "") + line)

    def image(self, name):
        repository, _, tag = name.partition("/")[2].partition(":")
        return f"v2/{repository}/manifests/{tag}"

    def put_image(self, name, architectures=ARCHITECTURES):
        manifests = [{"platform": {"os": "linux", "architecture": one}} for one in architectures]
        self.put(self.image(name), json.dumps({"schemaVersion": 2, "manifests": manifests}))

    def put_schedule(self, ends):
        entries = [{"release": str(minor), "endOfLifeDate": end} for minor, end in ends.items()]
        self.put(upstream.RELEASE_SCHEDULE, yaml.safe_dump({"schedules": entries}))

    def put_repositories(self, key):
        for kind in ("deb", "rpm"):
            crio = upstream.crio_repository(DEFAULT, kind)
            for one in (crio, *(upstream.kubernetes_repository(minor, kind) for minor in upstream.END_OF_LIFE)):
                self.put(one.index, "an index")
                self.put(one.key_copies[0], key.public)
                self.pins[one.fingerprint] = key.fingerprint
        for docker in map(upstream.docker_repository, ("centos", "rhel", "fedora")):
            self.put(docker.key_copies[0], key.public)
            self.pins[docker.fingerprint] = key.fingerprint

    def put_releases(self):
        """The mirror has Kubernetes itself, for this computer's processor."""
        version, crio = cached_kubernetes(DEFAULT), f"v{DEFAULT}.0"
        self.put(upstream.latest_kubernetes(DEFAULT), f"v{version}")
        self.put(upstream.latest_crio(DEFAULT), f"{crio}\n")
        for one in ARCHITECTURES:
            programs = [upstream.kubernetes(name, f"v{version}", one) for name in ("kubeadm", "kubelet", "kubectl")]
            for file in (file for file in programs if not (REPOSITORIES / file.checksums).exists()):
                self.put(file.checksums, self.put(file.path, file.path))  # Bare, as dl.k8s.io has it.
            others = (upstream.containerd(one), upstream.runc(one), upstream.cni_plugins(one))
            for file in (*others, upstream.crictl(DEFAULT, one), upstream.crio(crio, one), upstream.helm(one)):
                self.put_with_sum(file.path, file.checksums)
            self.pins[upstream.cri_dockerd(one).sha256] = self.put(upstream.cri_dockerd(one).path, one)
        for source in BOX_SOURCES.values():
            self.put_with_sum(source.url, source.sums_url)

    def put_manifests(self):
        """Flannel's is upstream's own, under its true checksum."""
        (flannel,) = FLANNEL.releases[0].manifests
        self.put(flannel.url, download(flannel.url, flannel.sha256, flannel.file_name).read_bytes())
        for component in (*CALICO.releases, METALLB.releases[0], LOCAL_PATH.releases[0]):
            (manifest,) = component.manifests
            self.pins[manifest.sha256] = self.put(manifest.url, json.dumps(workload("agent", CALICO_IMAGE)))
        service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "metrics-server"}, "spec": {}}
        for manifest in (
            manifest for release in (*METRICS_SERVER.releases, *INGRESS.releases) for manifest in release.manifests
        ):
            item = workload("metrics-server", "to-be-replaced") if "deployment" in manifest.url else service
            self.pins[manifest.sha256] = self.put(manifest.url, json.dumps(item))

    def put_images(self):
        version = cached_kubernetes(DEFAULT)
        kubeadm = [kubernetes_programs(version) / "kubeadm", "config", "images", "list"]
        listed = subprocess.check_output([*kubeadm, f"--kubernetes-version=v{version}"], text=True).split()
        metrics = [f"{metrics_server.IMAGE}:v{release.version}" for release in METRICS_SERVER.releases]
        flannel = images_of(read_component(FLANNEL.releases[0]))
        for name in (*listed, *metrics, *flannel, CALICO_IMAGE, TRAEFIK_IMAGE, upstream.PROBE_IMAGE):
            self.put_image(name)

    def write_provision(self, folder):
        """Only the pins and the default differ from the checkout's."""
        shutil.copytree(ROOT / "provision", folder / "provision")
        for file in (folder / "provision").rglob("*.py"):
            text = re.sub(r"\w{40,}", lambda pin: self.pins.get(pin[0], pin[0]), file.read_text())
            file.write_text(re.sub(r"(?m)^(DEFAULT_KUBERNETES = ).*", f"DEFAULT_KUBERNETES = {DEFAULT!r}", text))


@dataclass(frozen=True)
class Key:
    home: Path
    fingerprint: str

    @classmethod
    def made(cls, home, expires):
        home.mkdir(mode=0o700)
        said = _gpg(home, 1, "--status-fd=1", "--quick-generate-key", "test", "ed25519", "sign", _noon(expires))
        return cls(home, re.search(r"KEY_CREATED P (\w+)", said)[1])

    @property
    def public(self):
        return _gpg(self.home, 3, "--armor", "--export")

    def extend(self, expires):
        _gpg(self.home, 2, "--quick-set-expire", self.fingerprint, _noon(expires))

    def revoke(self):
        # gpg wrote this with the key, behind a colon that guards against importing it by accident.
        certificate = self.home / f"openpgp-revocs.d/{self.fingerprint}.rev"
        certificate.write_text(certificate.read_text().replace(":-----BEGIN", "-----BEGIN"))
        _gpg(self.home, 2, "--import", certificate)


def _noon(day: date):
    return f"{day:%Y%m%d}T120000"


def _gpg(home, day, *arguments):
    """On a day long ago, since a later self-signature needs a later time, and the key may have expired by today."""
    options = ("--homedir", home, "--batch", "--passphrase=", f"--faked-system-time={_noon(date(2020, 1, day))}!")
    try:
        return subprocess.run(["gpg", *options, *arguments], capture_output=True, text=True, check=True).stdout
    finally:
        subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=True)
