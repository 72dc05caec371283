"""Choose the control plane that a run works through. The inventory's first may be down, or new."""

from collections import Counter
from collections.abc import Mapping, Sequence

from provision.model.host_facts import HostFacts
from provision.model.paths import UNFINISHED_BUILD, UNFINISHED_RESTORE, UNFINISHED_UPGRADE


def choose_lead(candidates: Sequence[str], hosts: Mapping[str, HostFacts]) -> str:
    """The one that led a run that is unfinished; else one of the cluster that most hosts are in; else the first."""
    votes = Counter(host.kubernetes.ca_certificate for host in hosts.values() if host.kubernetes.joined)

    def merit(name: str) -> tuple[bool, int, bool, bool]:
        host, kubernetes = hosts[name], hosts[name].kubernetes
        is_one = bool(kubernetes.control_plane and kubernetes.joined)
        markers = (UNFINISHED_BUILD, UNFINISHED_RESTORE, *[UNFINISHED_UPGRADE] * is_one)
        return (
            any(marker in host.files for marker in markers),
            votes[kubernetes.ca_certificate] * is_one,
            is_one and not kubernetes.interrupted,
            is_one and host.service("kubelet").active,
        )

    return max(candidates, key=merit)
