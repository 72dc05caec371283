"""The table of add-ons. Each is one module here, and is found by itself."""

from provision.addons.base import Addon
from provision.files.package import defined_in
from provision.model.snapshot import Snapshot

ADDONS = {addon.name: addon for addon in defined_in(__name__, Addon)}  # type: ignore[type-abstract]


def running_addons(snapshot: Snapshot) -> tuple[str, ...]:
    deployments = [w for w in (snapshot.cluster.workloads if snapshot.cluster else ()) if w.kind == "Deployment"]
    return tuple(name for name, addon in ADDONS.items() if any(map(addon.is_its, deployments)))
