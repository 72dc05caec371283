"""Probes that look every second. kubeadm's look every ten, and so call a pod ready up to 20 s after it is."""

import json
import shlex

from provision.model.cluster_facts import CONTROL_PLANE_PODS
from provision.model.documents import Document

PATCHES = "/etc/provision/patches"
START_SECONDS = 480
"""Twice kubeadm's own limit, which the API server of a struggling VM overruns."""

# Neither gives up sooner than kubeadm's.
_STARTUP = {"startupProbe": {"initialDelaySeconds": 0, "periodSeconds": 1, "failureThreshold": START_SECONDS}}
_READINESS = {"readinessProbe": {"periodSeconds": 1, "failureThreshold": 30}}


def write_patches() -> str:
    """kubeadm before 1.31 ignores CoreDNS's."""
    patches = {name: _pod(name, _STARTUP) for name in CONTROL_PLANE_PODS}
    patches["corednsdeployment"] = {"spec": {"template": _pod("coredns", _READINESS)}}
    writes = (f"echo {shlex.quote(json.dumps(patch))} > {PATCHES}/{name}.json" for name, patch in patches.items())
    return "\n".join([f"mkdir -p {PATCHES}", *writes])


def _pod(container: str, settings: Document) -> Document:
    return {"spec": {"containers": [{"name": container, **settings}]}}
