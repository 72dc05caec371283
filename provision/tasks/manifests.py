"""The inventory's `manifests`."""

from collections.abc import Iterator

from provision.engine.task import task
from provision.model.change import Apply, Change
from provision.model.documents import Document, dig
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec


def _is_system_setting(item: Document) -> bool:
    return (item["kind"], dig(item, "metadata", "namespace")) == ("ConfigMap", "kube-system")


@task
def apply_system_settings(cluster: ClusterSpec, snapshot: Snapshot) -> Iterator[Change]:
    """ConfigMaps in kube-system, such as CoreDNS's, have to be in place before the pods that read them start."""
    latest = {
        item["metadata"]["name"]: item
        for manifest in cluster.manifests
        for item in manifest.objects
        if _is_system_setting(item)
    }
    if latest:
        yield applying(list(latest.values()), f"set the ConfigMap {', '.join(latest)}", cluster, snapshot)


@task
def apply_manifests(cluster: ClusterSpec, snapshot: Snapshot) -> Iterator[Change]:
    """The user's own objects, in the order given."""
    for manifest in cluster.manifests:
        if objects := [item for item in manifest.objects if not _is_system_setting(item)]:
            yield applying(objects, f"apply {manifest.name}", cluster, snapshot)


def applying(objects: list[Document], summary: str, cluster: ClusterSpec, snapshot: Snapshot) -> Change:
    return Apply(objects, summary, on=cluster.first_control_plane.host, compare=snapshot.cluster is not None)
