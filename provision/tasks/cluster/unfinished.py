"""Until a build or a restore is proven, a marker on the control plane says what it was meant to be."""

from collections.abc import Iterator

from provision.engine.task import task
from provision.model.change import Change, Run, WriteFile, ensure_file
from provision.model.host_facts import HostFacts
from provision.model.paths import UNFINISHED_BUILD, UNFINISHED_RESTORE, UNFINISHED_UPGRADE
from provision.model.records import BuildSettings
from provision.model.spec import ClusterSpec, Teardown


@task
def mark_unfinished(host: HostFacts, cluster: ClusterSpec, teardown: Teardown) -> Iterator[Change]:
    """If this run is cut off, the next one finishes with the same pod network, ranges and add-ons."""
    if not teardown.spares(host):
        settings = BuildSettings(
            cni=cluster.cni,
            encapsulation=cluster.encapsulation,
            pod_cidr=cluster.pod_cidr,
            service_cidr=cluster.service_cidr,
            addons=tuple(cluster.addon_manifests),
        )
        yield from ensure_file(host, UNFINISHED_BUILD, settings.text, by_hand="", outdates="nothing")


@task
def mark_restoring(teardown: Teardown) -> Iterator[Change]:
    """If this run is cut off, the next one restores the same save, and not the one that this run made."""
    if teardown.restore:
        yield WriteFile(UNFINISHED_RESTORE, teardown.restore.text, outdates="nothing")


@task
def mark_finished(host: HostFacts, building: bool = False) -> Iterator[Change]:
    """An earlier run left a note that it did not finish.

    `building` tells `plan` that a marker will be there by now.
    """
    markers = (UNFINISHED_BUILD, UNFINISHED_RESTORE)
    marked = any(marker in host.files for marker in markers)
    if marked or (building and not host.kubernetes.joined):
        yield Run("rm", "-f", *markers, summary="note that nothing is unfinished", by_hand=None if marked else "")


@task
def mark_upgraded(host: HostFacts) -> Iterator[Change]:
    """An upgrade's marker goes when that upgrade is proven."""
    if UNFINISHED_UPGRADE in host.files:
        yield Run("rm", "-f", UNFINISHED_UPGRADE, summary="note that no upgrade is unfinished")
