"""All that differs between distributions: one file a family."""

from provision.model.host_facts import HostFacts
from provision.tasks.node.distributions.apt import Apt
from provision.tasks.node.distributions.base import Distribution
from provision.tasks.node.distributions.binaries import Binaries
from provision.tasks.node.distributions.dnf import Dnf


def distribution(host: HostFacts) -> Distribution:
    manager = host.system.package_manager
    return Apt(host) if manager == "apt" else Dnf(host) if manager == "dnf" else Binaries(host)


def kubernetes_source(host: HostFacts) -> Distribution:
    """A node that has release files keeps to them, since they would hide any package."""
    return Binaries(host) if host.has_release_files else distribution(host)
