"""Keep a snapshot current: read again only what a change has outdated."""

import threading
from collections.abc import Mapping
from dataclasses import replace

from provision.facts.cluster import observe_cluster, with_pools
from provision.facts.host import observe_host
from provision.model.host_facts import HostFacts
from provision.model.snapshot import Snapshot
from provision.remote.fleet import Fleet, in_parallel
from provision.remote.kubectl import Kubectl
from provision.remote.pace import Pace


class Observer:
    def __init__(self, fleet: Fleet, control_plane: str, pace: Pace) -> None:
        self.pace = pace
        self._fleet = fleet
        self._control_plane = control_plane
        self._snapshot = Snapshot({})
        self._outdated = dict.fromkeys(fleet, True)
        """The hosts to read again, and whether their programs and images may have changed."""
        self._cluster_outdated = True
        self._lock = threading.RLock()
        self._looks = 0

    @property
    def kubectl(self) -> Kubectl:
        return Kubectl(self._fleet[self._control_plane])

    def unread(self) -> list[str]:
        """What could not be read, in words."""
        seen = self.snapshot()
        hosts = [f"{host.name} cannot read: {', '.join(host.unknown)}" for host in seen.hosts.values() if host.unknown]
        return [*hosts, seen.api_error]

    def wait_and_refresh(self) -> None:
        """Rest, then outdate the cluster and any host that was read only in part. Those who wait share one look."""
        looks = self._looks
        self.pace.rest()
        with self._lock:
            if self._looks == looks:
                for name in [None, *(host.name for host in self._snapshot.hosts.values() if host.unknown)]:
                    self.outdate(name)

    def outdate(self, host: str | None = None, software: bool = True) -> None:
        """A host has changed, and the cluster may have. With no host, only the cluster."""
        with self._lock:
            if host:
                self._outdated[host] = software or self._outdated.get(host, False)
            # An API server that hangs takes a minute or more to ask, and a change elsewhere will hardly have cured it.
            is_silent = self._snapshot.cluster is None and host not in (None, self._control_plane)
            self._cluster_outdated |= not is_silent

    def learn(self, hosts: Mapping[str, HostFacts]) -> None:
        """Take facts that have just been read."""
        with self._lock:
            self._snapshot = replace(self._snapshot, hosts={**self._snapshot.hosts, **hosts})
            self._outdated = {name: software for name, software in self._outdated.items() if name not in hosts}

    def hosts(self) -> Mapping[str, HostFacts]:
        """Without asking the API server."""
        with self._lock:
            names = [name for name in self._fleet if name in self._outdated]
            self.learn({host.name: host for host in in_parallel(self._read, names)})
            return self._snapshot.hosts

    def _read(self, name: str) -> HostFacts:
        return observe_host(self._fleet[name], None if self._outdated[name] else self._snapshot.hosts[name])

    def snapshot(self) -> Snapshot:
        with self._lock:
            hosts = self.hosts()
            if self._cluster_outdated:
                self._snapshot = self._with_cluster(hosts)
                self._cluster_outdated = False
                self._looks += 1
            return self._snapshot

    def look_again(self) -> Snapshot:
        self.outdate()
        return self.snapshot()

    def _with_cluster(self, hosts: Mapping[str, HostFacts]) -> Snapshot:
        plane = hosts[self._control_plane].kubernetes.control_plane if self._control_plane in hosts else None
        if not plane:
            return Snapshot(hosts, api_error=f"{self._control_plane} has no control plane")
        # Its own API server first: the load balancer may be what this run has to set right.
        own = [replace(self.kubectl, server=plane.own_server)] if plane.own_server != plane.server else []
        for kubectl in (*own, self.kubectl):
            if not isinstance(seen := observe_cluster(kubectl), str):
                break
        if isinstance(seen, str):
            return Snapshot(hosts, api_error=seen)
        known = self._snapshot.cluster.pools if self._snapshot.cluster else ()  # They are set at the first start.
        return Snapshot(hosts, replace(seen, pools=known) if known else with_pools(kubectl, seen))
