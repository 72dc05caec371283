"""What every family of distributions can do."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from provision.model.change import Change
from provision.model.host_facts import HostFacts
from provision.model.runtimes import Runtime
from provision.model.spec import ClusterSpec, Release

KUBERNETES = ("kubelet", "kubeadm", "kubectl")
NODE_PACKAGES = (*KUBERNETES, "containerd", "containerd.io", "cri-o")
PLUGINS = {"bridge", "host-local", "loopback", "portmap"}


@dataclass(frozen=True)
class Distribution(ABC):
    host: HostFacts

    @abstractmethod
    def install(self, *packages: str) -> Change:
        """From the distribution's own repositories."""

    @abstractmethod
    def install_runtime(self, release: Release, runtime: Runtime) -> Iterator[Change]:
        """Whatever is missing of the runtime, and of the tools that a node needs."""

    @abstractmethod
    def install_kubernetes(self, release: Release, names: Sequence[str] = (), fetch_only: bool = False) -> Change:
        """These programs. With no names, all of them and their helpers."""

    def install_kernel_modules(self) -> Change | None:
        """The running kernel's less usual modules, where the distribution packs them apart."""
        return None

    def add_kubernetes_repository(self, release: Release) -> Iterator[Change]:
        yield from ()

    def settle_kubernetes(self, release: Release, installed: Collection[str]) -> Iterator[Change]:
        """What the programs need once they are there. `installed` names those that this run put there."""
        yield from ()

    def replace_crio(self, release: Release, fetch_only: bool) -> Iterator[Change]:
        """With the one for that version of Kubernetes. It is not restarted."""
        yield from ()

    def reinstall(self, names: Sequence[str]) -> Iterator[Change]:
        """Packages that count as installed, and whose programs are gone or are others."""
        yield from ()

    def set_holds(self, held: Collection[str]) -> Iterator[Change]:
        """Of the packages that make a node, hold these and no others."""
        yield from ()

    def point_repositories(self, release: Release) -> Iterator[Change]:
        """Those that provision listed, at the inventory's mirrors or else upstream."""
        yield from ()

    def relist_repositories(self, release: Release) -> Iterator[Change]:
        """Those that provision listed, for that version. Nothing is downloaded."""
        yield from ()

    def use_proxy(self, cluster: ClusterSpec) -> Iterator[Change]:
        """For a package manager that does not read the environment."""
        yield from ()

    @property
    def lacks_kubernetes_helpers(self) -> bool:
        return not set(self.host.cni_plugins) >= PLUGINS


def crio_summary(release: Release, fetch_only: bool) -> str:
    return f"{'download' if fetch_only else 'install'} CRI-O {release.kubernetes.without_patch}"


def summary(release: Release, names: Sequence[str], fetch_only: bool) -> str:
    return f"{'download' if fetch_only else 'install'} {', '.join(names) or 'Kubernetes'} {release.kubernetes}"
