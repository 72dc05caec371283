"""The quickest look that still shows a lab's health: the hosts without their software, and the API, all at once."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from provision.facts.cluster import observe_cluster
from provision.facts.host import observe_host
from provision.facts.sections import read_sections
from provision.facts.vitals import parse_certificates
from provision.model.snapshot import ClusterFacts, Snapshot
from provision.remote.fleet import Fleet, in_parallel
from provision.remote.kubectl import Kubectl
from provision.remote.shell import Shell

_API_SECONDS = 15


@dataclass(frozen=True)
class Glance:
    snapshot: Snapshot
    time: float = 0
    certificates_expire: float | None = None
    """When the first of the control planes' does."""


def glance_at(fleet: Fleet, control_planes: Sequence[str]) -> Glance:
    planes, now = [fleet[name] for name in control_planes if name in fleet], time.time()
    looks: list[Callable[[], Any]] = [partial(_ask_api, planes), partial(first_expiry, planes)]
    looks += [partial(observe_host, shell, skip_software=True) for shell in fleet.values()]
    seen, expiry, *hosts = in_parallel(lambda look: look(), looks)
    by_name = {host.name: host for host in hosts}
    return Glance(Snapshot(by_name, api_error=seen) if isinstance(seen, str) else Snapshot(by_name, seen), now, expiry)


def _ask_api(planes: Sequence[Shell]) -> ClusterFacts | str:
    seen: ClusterFacts | str = "no control plane can be reached"
    for shell in planes:
        if not isinstance(seen := observe_cluster(Kubectl(shell), _API_SECONDS), str):
            break
    return seen


def first_expiry(shells: Iterable[Shell]) -> float | None:
    read = in_parallel(lambda shell: read_sections(shell, "certificates.sh", "read the certificates"), shells)
    return min((one.not_after for sections in read for one in parse_certificates(sections).values()), default=None)
