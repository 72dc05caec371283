"""Make a bundle of what a lab downloads."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Lock

from provision.addons import ADDONS
from provision.cache.blobs import Blob, megabytes
from provision.cache.bundle import BundledPackage, BundleIndex, manifest_key, system_name, write_bundle
from provision.cache.images import ImageError
from provision.cache.upstream import Upstream
from provision.cni.networks import pod_network
from provision.decide.cluster import decide
from provision.delivery import apt
from provision.delivery.courier import need_of
from provision.delivery.images import can_load
from provision.engine.apply import Planned
from provision.facts.networking import local_routes
from provision.files.downloads import DownloadError, cached_copy
from provision.files.manifests import read_manifest
from provision.inventory.settings import Inventory
from provision.lab.addons import with_addons
from provision.lab.building import API_SECONDS
from provision.lab.charts import with_charts
from provision.lab.images import asks_the_registry
from provision.lab.session import Session
from provision.model.errors import InputError, TaskError
from provision.model.fields import file_name_in, is_url, split_credentials
from provision.model.host_facts import HostFacts, Kubernetes
from provision.model.needs import Images, Need, Packages, ReleaseFiles, SigningKey
from provision.model.objects import containers_of, pod_specs, qualified
from provision.model.result import ChangeRecord
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec
from provision.model.upstream import latest_kubernetes, release_for
from provision.remote.fleet import in_parallel
from provision.remote.shell import Shell
from provision.tasks.cluster.kubeadm_config import exact_version
from provision.tasks.node.distributions import distribution
from provision.tasks.node.images import stored_as


def check_systems(session: Session) -> None:
    if hosts := [name for name, host in session.observer.hosts().items() if host.system.package_manager == "dnf"]:
        raise InputError(f"A bundle cannot hold the packages of dnf, which {', '.join(hosts)} would need.", hosts)


def make_bundle(session: Session, path: Path) -> None:
    """The hosts are prepared, so their apt knows the repositories and their kubeadm the images."""
    snapshot = session.survey(API_SECONDS)
    decision = decide(session.inventory, snapshot, local_routes(), rebuild=True, may_downgrade=False)
    decision = with_addons(session, snapshot, decision, retire=False)
    cluster = with_charts(session, snapshot, decision, retire=False).cluster
    cluster = replace(cluster, kubernetes=exact_version(cluster, snapshot), downloads_via="bundle")
    _check_for_secrets(session.inventory)
    bare = Snapshot({name: _as_if_bare(host) for name, host in snapshot.hosts.items()})
    packer = _Packer(session, {system_name(host.system): {} for host in bare.hosts.values()})
    with session.reporter.step("Collect the downloads"):
        for planned in session.runner(cluster).plan(session.plays("prepare.yml"), bare):
            packer.add(planned)
        for host in bare.hosts.values():
            packer.add_kernel_modules(host)
        packer.add_manifests(cluster)
        packer.add_charts(cluster)
        newest = Blob.of(f"v{cluster.kubernetes}\n".encode())  # For an inventory that names only the minor.
        packer.add_files({latest_kubernetes(cluster.kubernetes): newest})
    with session.reporter.step("Write the bundle"):
        write_bundle(path, packer.index(cluster), packer.blobs)
    images = {name for names in packer.images.values() for name in names}
    for warning in _warnings(cluster, images):
        session.reporter.note(warning, warning=True)
    session.reporter.note(
        f"{path} has Kubernetes {cluster.kubernetes} and {len(images)} images for {' and '.join(packer.systems)}: "
        f"{megabytes(path.stat().st_size)}."
    )


def _own_urls(inventory: Inventory) -> list[str]:
    sources = (*inventory.manifests, inventory.cluster.cni and inventory.cluster.cni.manifest)
    return [source for source in sources if source and is_url(source)]


def _check_for_secrets(inventory: Inventory) -> None:
    """What anybody can download is no secret."""
    for url in (url for url in _own_urls(inventory) if split_credentials(url)[1] or "?" in url):
        for item in read_manifest(str(cached_copy(url))).objects:
            if item["kind"] == "Secret" and (item.get("data") or item.get("stringData")):
                raise InputError(
                    f"The manifest {file_name_in(url)} needs a login and has the Secret {item['metadata']['name']}, "
                    "which no bundle should hold. Save it as a file, and name that under `manifests`."
                )


def _warnings(cluster: ClusterSpec, held: set[str]) -> Iterator[str]:
    """Of the user's own pods that will not start with no network."""
    objects = [item for manifest in cluster.manifests for item in manifest.objects]
    for release in cluster.charts.wanted if cluster.charts else ():
        if not (rendered := cluster.charts and cluster.charts.objects_of(release)):
            yield f"Helm cannot render {release.settings.name} without a cluster. List its images under `images`."
        objects += rendered or ()
    specs = pod_specs(objects)
    containers = [entry for spec in specs for entry in containers_of(spec) if "image" in entry]
    for entry in (*containers, *({"image": name} for name in cluster.images)):
        name = stored_as(qualified(entry["image"]))
        policy = entry.get("imagePullPolicy", "Always" if name.endswith(":latest") else "IfNotPresent")
        if name not in held and policy != "Never":
            yield f"The bundle lacks {name}, which a manifest or a chart names. `provision image load` can bring it."
        elif policy == "Always":
            yield asks_the_registry(name)


def _as_if_bare(host: HostFacts) -> HostFacts:
    """Only kubeadm stays, to name the images."""
    kubeadm = {name: version for name, version in host.programs.items() if name == "kubeadm"}
    return replace(
        host, programs=kubeadm, packages={}, cni_plugins=(), images=(), other_images={}, kubernetes=Kubernetes()
    )


@dataclass
class _Packer:
    session: Session
    systems: dict[str, dict[str, BundledPackage]]
    images: dict[str, dict[str, str]] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    manifests: dict[str, str] = field(default_factory=dict)
    charts: dict[str, dict[str, str]] = field(default_factory=dict)
    blobs: dict[Blob, str] = field(default_factory=dict)
    _asked: set[tuple[str, tuple[str, ...]]] = field(default_factory=set)
    _one_apt: Lock = field(default_factory=Lock)

    def add(self, planned: Planned) -> None:
        if need := need_of(self.session.fleet[planned.record.host], planned.change):
            with self._downloading(optional=False):
                self._add(planned, need)

    def add_kernel_modules(self, host: HostFacts) -> None:
        """No plan has them once the module is loaded, so the package that it came from has to tell."""
        install = distribution(host).install_kernel_modules()
        if install and isinstance(install.needs, Packages):
            need = replace(install.needs, unless="! dpkg --search br_netfilter.ko | grep -q modules-extra")
            self.add(Planned(ChangeRecord(host.name, "bundle", install.summary), replace(install, needs=need)))

    def add_files(self, files: dict[str, Blob]) -> None:
        self.files |= {path: self._keep(blob, path) for path, blob in files.items()}

    def add_manifests(self, cluster: ClusterSpec) -> None:
        copies = {url: cached_copy(url) for url in _own_urls(self.session.inventory)}
        network, settings = pod_network(cluster.cni), self.session.inventory.addons or {}
        used = [ADDONS[name].release(cluster.kubernetes, settings.get(name)) for name in cluster.addon_manifests]
        used += [release_for(network.releases, cluster.kubernetes)] if network.releases else []
        for pinned in (file for component in used for file in component.manifests):
            copies[pinned.url] = cached_copy(pinned.url, pinned.file_name)
        for url, copy in copies.items():
            self.manifests[manifest_key(url)] = self._keep(Blob.of_file(copy), file_name_in(url))

    def add_charts(self, cluster: ClusterSpec) -> None:
        """Their values stay out, and so does a chart that is a folder of the user's."""
        for archive in (release.archive for release in (cluster.charts.wanted if cluster.charts else ())):
            for (source, version), content in archive.downloads.items() if archive else ():
                self.charts.setdefault(source, {})[version] = self._keep(Blob.of(content), f"the chart {source}")

    def index(self, cluster: ClusterSpec) -> BundleIndex:
        return BundleIndex(
            kubernetes=str(cluster.kubernetes),
            systems={system: tuple(packages.values()) for system, packages in self.systems.items()},
            images=self.images,
            files=self.files,
            manifests=self.manifests,
            charts=self.charts,
            blobs={blob.sha256: name for blob, name in self.blobs.items()},
        )

    @property
    def _upstream(self) -> Upstream:
        return self.session.upstream

    def _add(self, planned: Planned, need: Need) -> None:
        shell = self.session.fleet[planned.record.host]
        match need:
            case Packages() if (question := (system_name(need.system), need.arguments)) not in self._asked:
                self._asked.add(question)
                found = apt.all_packages(shell, need)
                in_parallel(lambda file: self._keep(self._package(shell, file), file.name), dict(found))
                self.systems[system_name(need.system)] |= {package.sha256: package for _, package in found}
            case ReleaseFiles():
                self.add_files(self._upstream.release_files(need))
            case SigningKey() if need.keyring not in self.files:
                self.session.applier().apply_one(planned)  # A host that came with its programs has no key yet.
                self.add_files({need.keyring: Blob.of(shell.run(f"cat {need.keyring}", log_as="read the key").stdout)})
            case Images():
                in_parallel(lambda name: self._add_image(name, need, planned.change.optional), need.names)

    def _package(self, shell: Shell, file: apt.AptFile) -> Blob:
        try:
            return file.fetched(self._upstream)
        except DownloadError:
            with self._one_apt:
                return apt.fetched_by_the_host(shell, file)

    def _add_image(self, name: str, need: Images, optional: bool) -> None:
        with self._downloading(optional, name):
            if not can_load(name, need.runtime):
                raise ImageError(f"is named by its digest, and {need.runtime} cannot load such an image. Use its tag")
            image = self._upstream.image(name, need.architecture, need.mirrors)
            for blob in image.blobs:
                self._keep(blob, name)
            self.images.setdefault(need.architecture, {})[name] = image.manifests[0].sha256

    def _keep(self, blob: Blob, name: str) -> str:
        self.blobs[blob] = name
        return blob.sha256

    @contextmanager
    def _downloading(self, optional: bool, name: str = "") -> Iterator[None]:
        try:
            yield
        except (DownloadError, ImageError) as error:
            problem = f"{name} {error}." if isinstance(error, ImageError) else str(error)
            if not optional:
                raise TaskError(f"{problem}\nThis computer has to download all that goes into a bundle.") from None
            self.session.reporter.note(problem, warning=True)
