"""kubeadm patches for the first control plane: quick ones, or patient ones if the machine is slow.

kubeadm's probes look every ten seconds, and so call a pod ready up to 20 s after it is. But on a slow machine, looking
every second takes the CPU that the pods need, and each restart for a late answer makes the others later still.
"""

import json
import shlex
from collections.abc import Mapping

from provision.model.documents import Document, dig
from provision.model.paths import PATCHES
from provision.model.snapshot import CONTROL_PLANE_PODS, ELECTED, LONG_LEASES
from provision.model.spec import ClusterSpec

START_SECONDS = 480
"""Twice kubeadm's own limit, which the API server of a struggling VM overruns."""

_TIMEOUTS = (
    ("InitConfiguration", "timeouts", "controlPlaneComponentHealthCheck"),
    ("ClusterConfiguration", "apiServer", "timeoutForControlPlane"),
)
# CPU time, which neither a cold disk nor other work adds to. It is about 3 ticks, and over 100 under emulation.
_IS_SLOW = """[ $(($(sh -c 'kubeadm version > /dev/null; cut -d " " -f 16,17 /proc/$$/stat' | tr ' ' +))) -gt 30 ]"""


def write_patches(cluster: ClusterSpec) -> str:
    quick, patient = quick_patches(cluster), patient_patches(cluster)
    stale = " ".join(f"{name}+json.json" for name in ELECTED)
    return (
        f"mkdir -p {PATCHES}; cd {PATCHES}; rm -f {stale}\n"
        f"if {_IS_SLOW}; then\necho 'This machine is slow.'\n{_writes(patient)}\nelse\n{_writes(quick)}\nfi"
    )


def quick_patches(cluster: ClusterSpec) -> dict[str, object]:
    """By file name, without `.json`. No probe gives up sooner than kubeadm's, which follow a user's own timeout."""
    own_timeout = any(dig(cluster.kubeadm, *path) for path in _TIMEOUTS)
    startup = {"startupProbe": {"initialDelaySeconds": 0, "periodSeconds": 1, "failureThreshold": START_SECONDS}}
    return _probes({} if own_timeout else startup, {"readinessProbe": {"periodSeconds": 1, "failureThreshold": 30}})


def patient_patches(cluster: ClusterSpec) -> dict[str, object]:
    limit = {"failureThreshold": START_SECONDS // 10}
    dns = {"readinessProbe": {"timeoutSeconds": 10}, "livenessProbe": limit}
    patches = _probes({"livenessProbe": limit}, dns)
    # These flags come last, and would override the user's. Control planes that join would not have them.
    if "leader-elect" not in str(cluster.kubeadm) and len(cluster.control_planes) == 1:
        add = {"op": "add", "path": "/spec/containers/0/command/-"}
        flags = [{**add, "value": f"--{name}={value}"} for name, value in LONG_LEASES.items()]
        patches |= {f"{name}+json": flags for name in ELECTED}
    return patches


def _probes(control_plane: Document, coredns: Document) -> dict[str, object]:
    """kubeadm before 1.31 ignores CoreDNS's."""
    patches: dict[str, object] = {name: _pod(name, control_plane) for name in CONTROL_PLANE_PODS}
    return patches | {"corednsdeployment": {"spec": {"template": _pod("coredns", coredns)}}}


def _pod(container: str, settings: Document) -> Document:
    return {"spec": {"containers": [{"name": container, **settings}]}}


def _writes(patches: Mapping[str, object]) -> str:
    return "\n".join(f"echo {shlex.quote(json.dumps(patch))} > {name}.json" for name, patch in patches.items())
