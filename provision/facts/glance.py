"""The quickest look that still shows a lab's health: a few facts of each host, and the API, all at once."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from provision.facts.cluster import observe_cluster
from provision.facts.host import observe_host
from provision.facts.sections import read_sections
from provision.facts.vitals import parse_certificates
from provision.model.errors import ProvisionError
from provision.model.host_facts import HostFacts
from provision.model.snapshot import ClusterFacts, Snapshot
from provision.remote.fleet import Fleet, in_parallel
from provision.remote.kubectl import Kubectl
from provision.remote.shell import Shell

_API_SECONDS = 15
_FACTS = ("system", "services", "kubelet_certificate", "admin", "cluster_state", "digests", "clock")


@dataclass(frozen=True)
class Glance:
    snapshot: Snapshot
    time: float = 0
    certificates_expire: float | None = None
    """When the first of the control planes' does."""
    unread: Mapping[str, str] = field(default_factory=dict)
    """Why each host that is not in the snapshot is not."""


def glance_at(fleet: Fleet, control_planes: Sequence[str]) -> Glance:
    planes, now = [fleet[name] for name in control_planes if name in fleet], time.time()
    looks: list[Callable[[], Any]] = [partial(_ask_api, planes), partial(first_expiry, planes)]
    looks += [partial(observe_host, shell, only=_FACTS) for shell in fleet.values()]
    seen, expiry, *hosts = in_parallel(_or_why_not, looks)
    read = {host.name: host for host in hosts if isinstance(host, HostFacts)}
    return Glance(
        Snapshot(read, api_error=seen) if isinstance(seen, str) else Snapshot(read, seen),
        now,
        certificates_expire=None if isinstance(expiry, str) else expiry,
        unread={name: why for name, why in zip(fleet, hosts, strict=True) if isinstance(why, str)},
    )


def _or_why_not(look: Callable[[], Any]) -> Any:
    """One sick host does not hide the others."""
    try:
        return look()
    except ProvisionError as error:
        return error.message


def _ask_api(planes: Sequence[Shell]) -> ClusterFacts | str:
    seen: ClusterFacts | str = "no control plane can be reached"
    for shell in planes:
        if not isinstance(seen := observe_cluster(Kubectl(shell), _API_SECONDS), str):
            break
    return seen


def first_expiry(shells: Iterable[Shell]) -> float | None:
    read = in_parallel(lambda shell: read_sections(shell, "certificates.sh", "read the certificates"), shells)
    return min((one.not_after for sections in read for one in parse_certificates(sections).values()), default=None)
