"""Choose the add-ons, and get their manifests ready."""

from dataclasses import dataclass, replace

from provision.addons import ADDONS
from provision.addons.base import ADDON_LABEL, AddonFacts, AddonSetup, AddressesInUse
from provision.decide.cluster import Decision
from provision.inventory.settings import Addons
from provision.model.objects import tolerate_control_planes
from provision.model.result import Note
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, Manifest


@dataclass(frozen=True)
class AddonChooser:
    decision: Decision
    wanted: Addons | None
    snapshot: Snapshot
    found: AddonFacts
    addresses_in_use: AddressesInUse

    def decided(self) -> Decision:
        cluster, names = self.decision.cluster, self._names()
        if names and (obstacle := self._obstacle()):
            note = Note(f"Not installing {', '.join(names)} in this run: {obstacle}.", warning=True)
            return replace(self.decision, notes=(*self.decision.notes, note))
        foreign = [name for name in names if name in cluster.addons and name not in self.found.ours]
        notes = [
            Note(f"The cluster has a {name} that provision did not install. It is left as it is.") for name in foreign
        ]
        leaving = () if self.wanted is None else set(self.found.ours) - set(names)
        beside = replace(cluster, addons=tuple(name for name in (*cluster.addons, *names) if name not in leaving))
        manifests = {name: self._manifest(name, beside, notes) for name in names if name not in foreign}
        cluster = replace(cluster, addons=tuple(dict.fromkeys((*cluster.addons, *names))), addon_manifests=manifests)
        return replace(self.decision, cluster=cluster, notes=(*self.decision.notes, *notes))

    @property
    def _rebuilding(self) -> bool:
        return self.decision.cluster.first_control_plane.host in self.decision.to_reset

    def _obstacle(self) -> str | None:
        if self.decision.cluster.cni == "none":
            return "add-ons need a pod network"
        has_cluster = self.snapshot.hosts[self.decision.cluster.first_control_plane.host].kubernetes.joined
        if has_cluster and not (self.snapshot.cluster or self._rebuilding):
            return "the API server cannot say what the cluster has already"
        return None

    def _names(self) -> list[str]:
        """With no `addons`, a rebuild gets what the cluster has, and an unfinished build what it was meant to have."""
        unfinished = self.snapshot.hosts[self.decision.cluster.first_control_plane.host].unfinished_build
        kept = (*(self.found.ours if self._rebuilding else ()), *(unfinished.addons if unfinished else ()))
        return [name for name in ADDONS if name in (kept if self.wanted is None else self.wanted)]

    def _manifest(self, name: str, cluster: ClusterSpec, notes: list[Note]) -> Manifest:
        """`cluster` lists the add-ons that it will have, since one may be set up to suit another."""
        addon, found = ADDONS[name], self.found.objects.get(name, ())
        settings = self.wanted.get(name) if self.wanted else None
        objects = addon.upstream_objects(cluster.kubernetes, settings)
        setup = AddonSetup(cluster, self.snapshot, settings, found, self._rebuilding, self.addresses_in_use)
        notes += addon.configure(objects, setup)
        tolerate_control_planes(objects)  # There may be no other node.
        for deployment in (item for item in objects if item["kind"] == "Deployment"):
            deployment["metadata"].setdefault("labels", {})[ADDON_LABEL] = name
        return Manifest(name, tuple(objects), addon.why)
