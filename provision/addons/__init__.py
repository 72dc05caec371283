"""The table of add-ons. Each is one module here, and is found by itself."""

from provision.addons.base import ADDON_LABEL, Addon, AddonFacts
from provision.files.package import table_of
from provision.model.documents import Document as Document
from provision.model.snapshot import Snapshot
from provision.remote.fleet import in_parallel
from provision.remote.kubectl import Kubectl
from provision.remote.pace import poll as poll
from provision.remote.shell import Shell as Shell

ADDONS = table_of(__name__, Addon, lambda addon: addon.name)  # type: ignore[type-abstract]


def running_addons(snapshot: Snapshot) -> tuple[str, ...]:
    deployments = [w for w in (snapshot.cluster.workloads if snapshot.cluster else ()) if w.kind == "Deployment"]
    return tuple(name for name, addon in ADDONS.items() if any(map(addon.owns, deployments)))


def observe_addons(kubectl: Kubectl) -> AddonFacts:
    deployments = kubectl.objects("deployments", f"--selector={ADDON_LABEL}")
    labels = {item["metadata"]["labels"][ADDON_LABEL] for item in deployments}
    return AddonFacts(
        ours=tuple(name for name in ADDONS if name in labels),
        objects=dict(zip(ADDONS, in_parallel(lambda addon: addon.observe(kubectl), ADDONS.values()), strict=True)),
    )
