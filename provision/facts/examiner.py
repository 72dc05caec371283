"""Examine whichever hosts answer, with the API server up or dead."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from provision.cni.footprints import pod_mtu, pod_path
from provision.facts.cluster import observe_cluster, with_pools
from provision.facts.details import observe_details
from provision.facts.host import observe_host
from provision.facts.vitals import Targets, observe_vitals
from provision.model.errors import ProvisionError
from provision.model.examination import ClusterDetails, Examination, Expectations
from provision.model.host_facts import HostFacts
from provision.model.paths import ADMIN_CONF
from provision.model.snapshot import ClusterFacts, Snapshot
from provision.model.vitals import Vitals
from provision.remote.fleet import Fleet, in_parallel
from provision.remote.kubectl import Kubectl

Seen = TypeVar("Seen")
ApiAnswer = tuple[ClusterFacts, ClusterDetails] | str
"""Or why the API gave none."""

_KUBELET_PORT = 10250


@dataclass(frozen=True)
class Examiner:
    fleet: Fleet
    expected: Expectations
    unreachable: Mapping[str, str]

    def examine(self) -> Examination:
        lost = dict(self.unreachable)

        def on_each(names: list[str], look: Callable[[str], Seen]) -> dict[str, Seen]:
            def attempt(name: str) -> Seen | None:
                try:
                    return look(name)
                except ProvisionError as error:
                    lost[name] = error.message
                    return None

            return {name: seen for name, seen in zip(names, in_parallel(attempt, names), strict=True) if seen}

        hosts = on_each(list(self.fleet), lambda name: observe_host(self.fleet[name]))
        vitals = on_each(list(hosts), lambda name: observe_vitals(self.fleet[name], hosts[name], _targets(name, hosts)))
        lead, snapshot, details = _first_answer({name: hosts[name] for name in vitals}, vitals, self._ask)
        return Examination(snapshot, vitals, lead, details, self.expected, lost)

    def _ask(self, control_plane: str) -> ApiAnswer:
        kubectl = Kubectl(self.fleet[control_plane])
        if isinstance(cluster := observe_cluster(kubectl), str):
            return cluster
        return with_pools(kubectl, cluster), observe_details(kubectl, cluster)


def _first_answer(
    hosts: Mapping[str, HostFacts], vitals: Mapping[str, Vitals], ask: Callable[[str], ApiAnswer]
) -> tuple[str | None, Snapshot, ClusterDetails]:
    """From the first control plane that gets an answer."""
    candidates = [name for name, host in hosts.items() if is_control_plane(host)]
    errors = []
    for name in candidates:
        admin = vitals[name].kubeconfigs.get(ADMIN_CONF)
        if admin and vitals[name].answers.get(f"{admin.server}/readyz", 0) is None:
            errors.append(f"{admin.server} takes no connection")
        elif isinstance(answer := ask(name), str):
            errors.append(answer)
        else:
            return name, Snapshot(hosts, answer[0]), answer[1]
    error = errors[0] if errors else "no control plane was reached"
    return next(iter(candidates), None), Snapshot(hosts, api_error=error), ClusterDetails()


def is_control_plane(host: HostFacts) -> bool:
    """Also with a static pod's file gone. People copy admin.conf to workers, so that alone is not enough."""
    return bool(host.kubernetes.control_plane) or (ADMIN_CONF in host.digests and host.kubernetes.has_etcd_data)


def _targets(name: str, hosts: Mapping[str, HostFacts]) -> Targets:
    """Every host tries each API server, and the next node in a ring. A control plane tries each kubelet."""
    host = hosts[name]
    urls = [
        f"https://{plane.address}:{plane.port}/readyz" for h in hosts.values() if (plane := h.kubernetes.control_plane)
    ]
    members = [other for other in hosts.values() if other.kubernetes.joined]
    if plane := host.kubernetes.control_plane:
        urls += [f"{plane.server}/readyz", f"https://127.0.0.1:{plane.port}/readyz"]
        addresses = (other.kubernetes.node_ip or other.ssh_address for other in members if other is not host)
        urls += [f"https://{address}:{_KUBELET_PORT}/healthz" for address in addresses if address]
    urls = [url for url in dict.fromkeys(urls) if "//None:" not in url]
    ring = [other for other in members if pod_path(other)]
    if host not in ring or len(ring) < 2:
        return Targets(urls, None, 0)
    own, neighbours = pod_path(host), pod_path(ring[(ring.index(host) + 1) % len(ring)])
    assert own and neighbours
    return Targets(urls, neighbours.addresses[0].ip, pod_mtu(host, own))
