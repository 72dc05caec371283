"""Recognise an add-on, whoever installed it."""

from provision.model.addons import ADDON_NAMES, AddonName
from provision.model.snapshot import Snapshot, Workload

_METALLB = ("metallb-system-controller", "metallb-controller")


def running_addons(snapshot: Snapshot) -> tuple[AddonName, ...]:
    found = set(map(_addon_of, snapshot.cluster.workloads if snapshot.cluster else ()))
    return tuple(name for name in ADDON_NAMES if name in found)


def _addon_of(workload: Workload) -> AddonName | None:
    """Helm puts a release's name in front."""
    if workload.kind != "Deployment":
        return None
    if workload.name.endswith("metrics-server"):
        return "metrics-server"
    if workload.name.endswith("local-path-provisioner"):
        return "local-path"
    return "metallb" if f"{workload.namespace}-{workload.name}".endswith(_METALLB) else None
