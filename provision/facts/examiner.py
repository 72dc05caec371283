"""Examine whichever hosts answer, with the API server up or dead."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from provision.cni.paths import pod_mtu, pod_path
from provision.facts.cluster import observe_cluster
from provision.facts.details import is_agent, observe_details
from provision.facts.host import observe_host
from provision.facts.vitals import Targets, observe_vitals
from provision.model.errors import ProvisionError
from provision.model.examination import ClusterDetails, Examination, Expectations
from provision.model.host_facts import HostFacts
from provision.model.paths import ADMIN_CONF
from provision.model.snapshot import ClusterFacts, Snapshot
from provision.model.vitals import Vitals
from provision.remote.fleet import Fleet, in_parallel, meanwhile
from provision.remote.kubectl import Kubectl

Seen = TypeVar("Seen")
Answer = tuple[ClusterFacts, ClusterDetails] | str
"""Or why the API gave none."""

_API_SECONDS = 15
_MOST_API_SECONDS = 90
_FRESH_SECONDS = 5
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

        started = time.monotonic()
        hosts = on_each(list(self.fleet), lambda name: observe_host(self.fleet[name]))
        # Where the facts come slowly, so do the vitals and the API's answer.
        took = int(time.monotonic() - started)
        ask = partial(self._ask, seconds=min(max(_API_SECONDS, 3 * took), _MOST_API_SECONDS))
        # The first control plane nearly always answers, so it is asked before the vitals say whether it can.
        # On a slow machine that answer would be too old by then.
        planes = [name for name, host in hosts.items() if is_control_plane(host) and took < _FRESH_SECONDS]
        early, asked = {name: meanwhile(partial(ask, name)) for name in planes[:1]}, time.monotonic()
        vitals = on_each(list(hosts), lambda name: observe_vitals(self.fleet[name], hosts[name], _targets(name, hosts)))
        hosts = {name: hosts[name] for name in vitals}
        # By the clocks in the vitals, the leases in an old answer would seem to have lapsed.
        if time.monotonic() - asked > _FRESH_SECONDS:
            early = {}
        lead, snapshot, details = _first_answer(
            hosts, vitals, lambda name: early[name]() if name in early else ask(name)
        )
        return Examination(snapshot, vitals, lead, details, self.expected, lost)

    def _ask(self, control_plane: str, seconds: int) -> Answer:
        kubectl = Kubectl(self.fleet[control_plane])
        if isinstance(cluster := observe_cluster(kubectl, seconds), str):
            return cluster
        agent = next((w for w in cluster.workloads if w.kind == "DaemonSet" and is_agent(w.name)), None)
        has_calico = bool(agent and agent.name == "calico-node")
        return cluster, observe_details(kubectl, agent.namespace if agent else "kube-system", has_calico, 2 * seconds)


def _first_answer(
    hosts: Mapping[str, HostFacts], vitals: Mapping[str, Vitals], ask: Callable[[str], Answer]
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
