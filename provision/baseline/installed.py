"""The pod network and the add-ons that provision installed, against their manifests as `up` would apply them now."""

from collections.abc import Iterable, Iterator

from provision.addons import ADDONS, observe_addons
from provision.baseline import objects
from provision.cni.networks import pod_network
from provision.decide.addons import AddonChooser
from provision.decide.cluster import choose
from provision.decide.existing import existing_cluster
from provision.decide.pod_network import cni_manifest
from provision.files.downloads import cached_copy
from provision.inventory.settings import Inventory
from provision.model.comparison import POD_NETWORK, Difference, Installed
from provision.model.documents import Document, dig
from provision.model.snapshot import Snapshot
from provision.model.upstream import Component, release_for
from provision.remote.kubectl import Kubectl

_WORKLOADS = ("DaemonSet", "Deployment")
_RIGHTS = ("ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
_KINDS = (*_WORKLOADS, *_RIGHTS, "ConfigMap", "Service")


def differences(inventory: Inventory, snapshot: Snapshot, kubectl: Kubectl) -> Iterator[Difference | Installed]:
    for component, manifest in _manifests(inventory, snapshot, kubectl).items():
        pairs = objects.as_they_are(kubectl, component, [item for item in manifest if item["kind"] in _KINDS])
        if not any(_is_ours(found) for _, found in pairs):
            continue
        for item, found in pairs:
            if item["kind"] in _WORKLOADS:
                yield Installed(component, item["metadata"]["name"])
            yield from objects.differences(component, item, found)


def _is_ours(item: Document | None) -> bool:
    return any(entry.get("manager") == "provision" for entry in dig(item, "metadata", "managedFields", default=()))


def _manifests(inventory: Inventory, snapshot: Snapshot, kubectl: Kubectl) -> dict[str, Iterable[Document]]:
    """A diagnosis downloads nothing, so only those that this computer has kept."""
    existing = existing_cluster(inventory, snapshot) if inventory.has_roles else None
    if not (existing and (version := existing.version)):
        return {}

    def is_kept(release: Component) -> bool:
        return all(cached_copy(file.url, file.file_name).exists() for file in release.manifests)

    as_it_runs = inventory.cluster.model_copy(update={"cni": None, "kubernetes": None})
    decision = choose(inventory.model_copy(update={"manifests": (), "cluster": as_it_runs}), snapshot, [])
    found = observe_addons(kubectl)
    settings = inventory.addons or {}
    wanted = {n: own for n, own in settings.items() if n in found.ours and is_kept(ADDONS[n].release(version, own))}
    cluster = AddonChooser(decision, wanted, snapshot, found, lambda _: ()).decided().cluster
    is_users_own = inventory.cluster.cni and not inventory.cluster.cni.name
    releases = pod_network(cluster.cni).releases
    is_comparable = not is_users_own and releases and is_kept(release_for(releases, version))
    manifests = {POD_NETWORK: cni_manifest(cluster, None) if is_comparable else None, **cluster.addon_manifests}
    return {component: manifest.objects for component, manifest in manifests.items() if manifest}
