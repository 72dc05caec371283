"""Choose the pod network, and get its manifest ready."""

from collections.abc import Iterator

from provision.cni.networks import DEFAULT_CNI, pod_network
from provision.decide.existing import Existing
from provision.files.manifests import read_component, read_manifest
from provision.inventory.settings import CNI_NAMES, CniSettings
from provision.model.charts import ChartSettings
from provision.model.errors import InputError
from provision.model.fields import Encapsulation
from provision.model.objects import tolerate_control_planes
from provision.model.records import BuildSettings
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, Manifest
from provision.model.upstream import release_for


def choose_cni(
    wanted: CniSettings | None, current: BuildSettings | Existing | None, live: bool
) -> tuple[str, Encapsulation | None]:
    if wanted is None:
        name = current.cni if current else DEFAULT_CNI
        if name not in CNI_NAMES and not live:
            raise InputError(
                f"The cluster's pod network ({name}) is not one that provision can install again. Set cluster.cni: "
                f"{', '.join(CNI_NAMES)}, {{manifest: ...}} or {{chart: ...}}."
            )
    elif live and current and not pod_network(current.cni).own_config and wanted.name == "none":
        name = current.cni  # `none` leaves the network to the user, who may have installed one since.
    else:
        name = wanted.name or "custom"
    if not (choices := pod_network(name).encapsulations):
        return name, None
    return name, (wanted and wanted.encapsulation) or (current and current.encapsulation) or choices[0]


def cni_manifest(cluster: ClusterSpec, wanted: CniSettings | None) -> Manifest | None:
    if wanted and wanted.manifest:
        return read_manifest(wanted.manifest, wanted.sha256)
    if not (network := pod_network(cluster.cni)).releases:
        return None
    release = release_for(network.releases, cluster.kubernetes)
    objects = read_component(release)
    network.configure(objects, cluster)
    tolerate_control_planes(objects)
    return Manifest(release.manifests[0].file_name, tuple(objects))


def cni_conflicts(
    cluster: ClusterSpec, chart: ChartSettings | None, existing: Existing, snapshot: Snapshot
) -> Iterator[str]:
    if existing.cni == "none":
        return
    if chart:
        release = f"{chart.namespace}/{chart.name}"
        if snapshot.cluster and not any(workload.release == release for workload in snapshot.cluster.workloads):
            yield f"the cluster's pod network is {existing.cni}, not the release {release}"
    elif cluster.cni == "custom" and cluster.cni_manifest:
        theirs = {item["metadata"]["name"] for item in cluster.cni_manifest.objects}
        if snapshot.cluster and not any(workload.name in theirs for workload in snapshot.cluster.workloads):
            yield f"the cluster's pod network is {existing.cni}, not the one in {cluster.cni_manifest.name}"
    elif existing.cni != cluster.cni:
        yield f"the cluster's pod network is {existing.cni}, not {cluster.cni}"
    elif existing.encapsulation not in (None, cluster.encapsulation):
        yield f"the cluster's {cluster.cni.title()} uses {existing.encapsulation}, not {cluster.encapsulation}"
