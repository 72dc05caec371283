"""Choose the control plane that a run works through. The inventory's first may be down, or new."""

from collections import Counter
from collections.abc import Mapping, Sequence

from provision.model.host_facts import HostFacts
from provision.model.paths import UNFINISHED_BUILD, UNFINISHED_RESTORE, UNFINISHED_UPGRADE


def choose_lead(candidates: Sequence[str], hosts: Mapping[str, HostFacts]) -> str:
    """The one that led a run that is unfinished; else one of the cluster that most hosts are in; else the first."""
    votes = Counter(host.kubernetes.ca_certificate for host in hosts.values() if host.kubernetes.joined)

    planes = [name for name in candidates if hosts[name].kubernetes.control_plane and hosts[name].kubernetes.joined]
    running = [name for name in planes if hosts[name].service("kubelet").active]

    def merit(name: str) -> tuple[bool, int, bool, bool]:
        host, is_one = hosts[name], name in planes
        # On a machine that was reset by hand, a marker says nothing of the cluster that runs now.
        markers = (*[UNFINISHED_BUILD, UNFINISHED_RESTORE] * (is_one or not running), *[UNFINISHED_UPGRADE] * is_one)
        return (
            any(marker in host.files for marker in markers),
            votes[host.kubernetes.ca_certificate] * is_one,
            is_one and not host.kubernetes.interrupted,
            name in running,
        )

    return max(candidates, key=merit)
