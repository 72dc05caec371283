"""Choose the pod network, and get its manifest ready."""

from collections.abc import Iterator

from provision.cni import calico, flannel
from provision.decide.existing import Existing
from provision.files.manifests import read_component, read_manifest
from provision.inventory.settings import CniSettings
from provision.model import upstream
from provision.model.errors import InputError
from provision.model.fields import Encapsulation
from provision.model.objects import tolerate_control_planes
from provision.model.records import BuildSettings
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, Manifest

DEFAULT_CNI = "calico"
_INSTALLABLE = ("calico", "flannel", "bridge", "none")


def choose_cni(
    wanted: CniSettings | None, current: BuildSettings | Existing | None, live: bool
) -> tuple[str, Encapsulation | None]:
    if wanted is None:
        name = current.cni if current else DEFAULT_CNI
        if name not in _INSTALLABLE and not live:
            raise InputError(
                f"The cluster's pod network ({name}) is not one that provision can install again. Set cluster.cni: "
                "calico, flannel, bridge, none, or {manifest: ...}."
            )
    elif live and current and current.cni != "bridge" and wanted.name == "none":
        name = current.cni  # `none` leaves the network to the user, who may have installed one since.
    else:
        name = wanted.name or "custom"
    if name != "calico":
        return name, None
    return name, (wanted and wanted.encapsulation) or (current and current.encapsulation) or "vxlan"


def cni_manifest(cluster: ClusterSpec, wanted: CniSettings | None) -> Manifest | None:
    if wanted and wanted.manifest:
        return read_manifest(wanted.manifest, wanted.sha256)
    if cluster.cni not in ("calico", "flannel"):
        return None
    is_calico = cluster.cni == "calico"
    release = upstream.release_for(upstream.CALICO, cluster.kubernetes) if is_calico else upstream.FLANNEL
    objects = read_component(release)
    (calico if is_calico else flannel).configure(objects, cluster)
    tolerate_control_planes(objects)
    return Manifest(release.manifests[0].file_name, tuple(objects))


def cni_conflicts(cluster: ClusterSpec, existing: Existing, snapshot: Snapshot) -> Iterator[str]:
    if existing.cni == "none":
        return
    if cluster.cni == "custom" and cluster.cni_manifest:
        theirs = {item["metadata"]["name"] for item in cluster.cni_manifest.objects}
        if snapshot.cluster and not any(workload.name in theirs for workload in snapshot.cluster.workloads):
            yield f"the cluster's pod network is {existing.cni}, not the one in {cluster.cni_manifest.name}"
    elif existing.cni != cluster.cni:
        yield f"the cluster's pod network is {existing.cni}, not {cluster.cni}"
    elif existing.encapsulation not in (None, cluster.encapsulation):
        yield f"the cluster's Calico uses {existing.encapsulation}, not {cluster.encapsulation}"
