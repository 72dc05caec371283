"""The pod network and the add-ons that provision installed, against their manifests as `up` would apply them now."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace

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
from provision.model.objects import identity
from provision.model.snapshot import Snapshot
from provision.model.upstream import Component, release_for
from provision.remote.kubectl import Kubectl
from provision.remote.shell import failure

_WORKLOADS = ("DaemonSet", "Deployment")
_RIGHTS = ("ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
_KINDS = (*_WORKLOADS, *_RIGHTS, "ConfigMap", "Service")


def differences(inventory: Inventory, snapshot: Snapshot, kubectl: Kubectl) -> Iterator[Difference | Installed]:
    for component, manifest in _manifests(inventory, snapshot, kubectl).items():
        expected = [item for item in manifest if item["kind"] in _KINDS]
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": expected})
        answer = kubectl("get", "-f=-", "--ignore-not-found", "--show-managed-fields", "--output=json", stdin=listed)
        if not answer.ok:
            raise failure(answer, f"reading the objects of {component}")
        found = {identity(item): item for item in dig(json.loads(answer.stdout or "{}"), "items", default=())}
        if not any(map(_is_ours, found.values())):
            continue
        for item in expected:
            if item["kind"] in _WORKLOADS:
                yield Installed(component, item["metadata"]["name"])
            for difference in objects.differences(component, item, found.get(identity(item))):
                # Its owner may have moved on to another release.
                yield replace(difference, is_standard=False) if difference.key.endswith("image") else difference


def _is_ours(item: Document) -> bool:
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
