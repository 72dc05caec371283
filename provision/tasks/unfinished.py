"""While a cluster is being built it cannot say what it was meant to be, so a marker on its control plane does."""

from collections.abc import Iterator

from provision.engine.task import task
from provision.model.change import Change, Run
from provision.model.host_facts import HostFacts
from provision.model.paths import UNFINISHED_BUILD
from provision.model.records import BuildSettings
from provision.model.spec import ClusterSpec, Teardown
from provision.tasks.files import ensure_file


@task
def mark_unfinished(host: HostFacts, cluster: ClusterSpec, teardown: Teardown) -> Iterator[Change]:
    """If this run is cut off, the next one finishes with the same pod network and ranges."""
    if not teardown.spares(host):
        settings = BuildSettings(
            cni=cluster.cni,
            encapsulation=cluster.encapsulation,
            pod_cidr=cluster.pod_cidr,
            service_cidr=cluster.service_cidr,
        )
        yield from ensure_file(host, UNFINISHED_BUILD, settings.text)


@task
def mark_finished(host: HostFacts, building: bool = False) -> Iterator[Change]:
    """`building` tells `plan` that the marker will be there by now."""
    if UNFINISHED_BUILD in host.files or (building and not host.kubernetes.joined):
        yield Run("rm", "-f", UNFINISHED_BUILD)
