"""Choose the add-ons, and get their manifests ready."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from ipaddress import IPv4Address

from provision.addons import local_path, metallb, metrics_server
from provision.addons.metallb import candidates, check_pool, free_pool, owners
from provision.cni.footprints import is_container_link
from provision.decide.cluster import Decision
from provision.files.manifests import read_component
from provision.model import upstream
from provision.model.addons import ADDON_LABEL, ADDON_NAMES, AddonFacts, AddonName, Addons, Pool
from provision.model.documents import Document, dig
from provision.model.events import Note
from provision.model.objects import tolerate_control_planes
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, Manifest
from provision.model.version import Version

Answering = Callable[[Sequence[IPv4Address]], Collection[IPv4Address]]


def upstream_objects(name: AddonName, kubernetes: Version) -> list[Document]:
    """An add-on before it is set up for a cluster."""
    if name != "metrics-server":
        return read_component(upstream.METALLB if name == "metallb" else upstream.LOCAL_PATH)
    release = upstream.release_for(upstream.METRICS_SERVER, kubernetes)
    objects = read_component(release)
    metrics_server.configure(objects, release.version)
    return objects


@dataclass(frozen=True)
class AddonChooser:
    decision: Decision
    wanted: Addons | None
    snapshot: Snapshot
    found: AddonFacts
    answering: Answering
    """Asks the nodes' network which of some addresses are in use."""

    def decided(self) -> Decision:
        cluster, names = self._cluster, self._names()
        if names and (obstacle := self._obstacle()):
            note = Note(f"Not installing {', '.join(names)} in this run: {obstacle}.", warning=True)
            return replace(self.decision, notes=(*self.decision.notes, note))
        foreign = [name for name in names if name in cluster.addons and name not in self.found.ours]
        notes = [
            Note(f"The cluster has a {name} that provision did not install. It is left as it is.") for name in foreign
        ]
        manifests = {name: self._manifest(name, notes) for name in names if name not in foreign}
        cluster = replace(cluster, addons=tuple(dict.fromkeys((*cluster.addons, *names))), addon_manifests=manifests)
        return replace(self.decision, cluster=cluster, notes=(*self.decision.notes, *notes))

    @property
    def _cluster(self) -> ClusterSpec:
        return self.decision.cluster

    @property
    def _rebuilding(self) -> bool:
        return self._cluster.first_control_plane.host in self.decision.to_reset

    def _obstacle(self) -> str | None:
        if self._cluster.cni == "none":
            return "add-ons need a pod network"
        has_cluster = self.snapshot.hosts[self._cluster.first_control_plane.host].kubernetes.joined
        if has_cluster and not (self.snapshot.cluster or self._rebuilding):
            return "the API server cannot say what the cluster has already"
        return None

    def _names(self) -> list[AddonName]:
        """With no `addons`, a rebuild gets what the cluster has, and an unfinished build what it was meant to have."""
        unfinished = self.snapshot.hosts[self._cluster.first_control_plane.host].unfinished_build
        kept = (*(self.found.ours if self._rebuilding else ()), *(unfinished.addons if unfinished else ()))
        return [name for name in ADDON_NAMES if name in (kept if self.wanted is None else self.wanted)]

    def _manifest(self, name: AddonName, notes: list[Note]) -> Manifest:
        objects = upstream_objects(name, self._cluster.kubernetes)
        if name == "metrics-server":
            why = metrics_server.WHY
        elif name == "metallb":
            why = metallb.WHY
            metallb.configure(objects, self._pool(notes))
        else:
            why = local_path.WHY
            others = set(self._default_classes()) - {local_path.CLASS}
            notes += [Note(f"The default StorageClass is {other}, so local-path is not.") for other in sorted(others)]
            local_path.configure(objects, as_default=not others)
        tolerate_control_planes(objects)  # There may be no other node.
        for deployment in (item for item in objects if item["kind"] == "Deployment"):
            deployment["metadata"].setdefault("labels", {})[ADDON_LABEL] = name
        return Manifest(name, tuple(objects), why)

    def _of_the_user(self, kind: str) -> list[Document]:
        return [item for manifest in self._cluster.manifests for item in manifest.objects if item["kind"] == kind]

    def _default_classes(self) -> Iterator[str]:
        yield from () if self._rebuilding else self.found.default_classes
        for item in self._of_the_user("StorageClass"):
            if dig(item, "metadata", "annotations", local_path.IS_DEFAULT) == "true":
                yield item["metadata"]["name"]

    def _pool(self, notes: list[Note]) -> Sequence[str]:
        first, hosts = self._cluster.first_control_plane, list(self.snapshot.hosts.values())
        taken = owners(hosts) | ({self._cluster.laptop_ip: "this computer's"} if self._cluster.laptop_ip else {})
        if named := (self.wanted and "metallb" in self.wanted and self.wanted["metallb"].pool):
            links = [link for host in hosts for link in host.links.values() if not is_container_link(link)]
            networks = {a.network: None for link in links for a in link.addresses if not a.is_loopback}
            check_pool(named, networks, taken)
            return [str(named)]
        if self.found.pool:  # Its addresses answer by now, and people have bookmarked them.
            return self.found.pool
        if self._of_the_user("IPAddressPool") or (self.found.has_other_pools and not self._rebuilding):
            return ()
        addresses = candidates(first.network, first.node_ip)
        pool = free_pool(addresses, {*taken, *self.answering(addresses)})
        notes.append(self._pool_note(pool))
        return [str(pool)]

    def _pool_note(self, pool: Pool) -> Note:
        first = self._cluster.first_control_plane
        text = f"LoadBalancer Services get {pool}, where nothing answers now."
        links = self.snapshot.hosts[first.host].links.values()
        if any(link.dhcp and first.node_ip in (address.ip for address in link.addresses) for link in links):
            return Note(f"{text} That network has a DHCP server: keep it off them, or set addons.metallb.pool.", True)
        return Note(text)
