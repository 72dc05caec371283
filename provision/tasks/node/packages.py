"""Programs, installed the way upstream documents, so that the cluster can be upgraded by hand."""

from collections.abc import Iterator

from provision.engine.task import task
from provision.model import upstream
from provision.model.change import Change, Run
from provision.model.errors import InputError
from provision.model.host_facts import HostFacts
from provision.model.runtimes import Runtime
from provision.model.spec import ClusterSpec, NodeSpec, Release, Teardown
from provision.model.version import Version
from provision.tasks.node.distributions import distribution, kubernetes_source
from provision.tasks.node.distributions.apt import Apt
from provision.tasks.node.distributions.base import KUBERNETES
from provision.tasks.node.downloads import PROGRAMS_FOLDER, Download, downloading

RESTART_CRIO = Change("systemctl daemon-reload\nsystemctl restart crio", "restart crio")


def fetch_programs(host: HostFacts, release: Release, *names: str) -> Iterator[Change]:
    """Download these Kubernetes programs at that version, and leave the installed ones as they are."""
    system = kubernetes_source(host)
    yield from system.add_kubernetes_repository(release)
    yield system.install_kubernetes(release, names, fetch_only=True)


def replace_programs(host: HostFacts, release: Release, *names: str) -> Iterator[Change]:
    """Install these Kubernetes programs at that version, on a member. Nothing is restarted on purpose."""
    system = kubernetes_source(host)
    yield from system.add_kubernetes_repository(release)
    yield system.install_kubernetes(release, names)
    # The package manager does nothing for a package that it believes to be of that version.
    recorded = {name: Version.find(host.packages[name].version) for name in names if name in host.packages}
    damaged = [n for n, has in recorded.items() if release.kubernetes.accepts(has) and host.programs.get(n) != has]
    if damaged:
        yield from system.reinstall(damaged)
    yield from system.settle_kubernetes(release, [name for name in names if name not in damaged])


def provide_runtime(host: HostFacts, release: Release, runtime: Runtime) -> Iterator[Change]:
    """Whatever is missing of it."""
    yield from distribution(host).install_runtime(release, runtime)
    if runtime == "docker" and "cri-dockerd" not in host.programs:
        archive = Download.archive(upstream.cri_dockerd(host.system.architecture), PROGRAMS_FOLDER, strip=1)
        yield downloading("install cri-dockerd", release.mirrors, [archive])


def replace_crio(host: HostFacts, release: Release, fetch_only: bool = False) -> Iterator[Change]:
    """CRI-O's minor has to be Kubernetes'. `RESTART_CRIO` puts the new one to work."""
    if not release.kubernetes.without_patch.accepts(host.programs.get("crio")):
        yield from distribution(host).replace_crio(release, fetch_only)


def _has_usable_kubernetes(host: HostFacts, cluster: ClusterSpec) -> bool:
    versions_fit = all(cluster.suitable_kubernetes.accepts(host.programs.get(name)) for name in ("kubeadm", "kubelet"))
    return versions_fit and "kubectl" in host.programs and not kubernetes_source(host).lacks_kubernetes_helpers


@task
def install_runtime(
    host: HostFacts, node: NodeSpec | None = None, cluster: ClusterSpec | None = None
) -> Iterator[Change]:
    """Containers need a runtime, and the kubelet needs a few network tools."""
    if not (node and cluster):  # A playbook may run this on one host, with no regard to the others.
        if host.system.package_manager != "apt":
            raise InputError(f"{host.name}: to run install_runtime by itself here, set cluster.runtime.", [host.name])
        yield from Apt(host).install_basics("containerd")
        return
    yield from provide_runtime(host, cluster.release, node.runtime)
    is_rebuilt_with_crio = node.runtime == "cri-o" and node.joining and "crio" in host.programs
    if is_rebuilt_with_crio and (changes := list(replace_crio(host, cluster.release))):
        yield from (*changes, RESTART_CRIO)


@task
def install_kubernetes(host: HostFacts, cluster: ClusterSpec, teardown: Teardown) -> Iterator[Change]:
    """Install kubeadm, the kubelet and kubectl, and hold them: an unplanned upgrade breaks a cluster."""
    system = kubernetes_source(host)
    # Changing a member's programs is an upgrade, which has a procedure of its own.
    installing = not (teardown.spares(host) or _has_usable_kubernetes(host, cluster))
    if installing:
        yield from system.add_kubernetes_repository(cluster.release)
        if host.name in teardown.hosts:  # The old cluster keeps its kubelet until everything is in hand.
            yield system.install_kubernetes(cluster.release, ["kubeadm"])
            yield system.install_kubernetes(cluster.release, fetch_only=True)
            return
        yield system.install_kubernetes(cluster.release)
    yield from system.settle_kubernetes(cluster.release, KUBERNETES if installing else ())
    if installing or not host.service("kubelet").enabled:
        yield Run("systemctl", "enable", "kubelet")
    if teardown.spares(host) and not host.service("kubelet").active:
        yield Run("systemctl", "restart", "kubelet")


@task
def finish_installing_kubernetes(host: HostFacts, cluster: ClusterSpec, teardown: Teardown) -> Iterator[Change]:
    """After a reset, install what was only downloaded while the old cluster ran."""
    if host.name in teardown.hosts and not _has_usable_kubernetes(host, cluster):
        system = kubernetes_source(host)
        yield system.install_kubernetes(cluster.release)
        yield from system.settle_kubernetes(cluster.release, KUBERNETES)
        yield Run("systemctl", "enable", "kubelet")


@task
def point_repositories_at_mirrors(host: HostFacts, cluster: ClusterSpec, teardown: Teardown) -> Iterator[Change]:
    """The package manager should ask no mirror that the inventory no longer has."""
    if teardown.spares(host):
        yield from distribution(host).point_repositories(cluster.release)
