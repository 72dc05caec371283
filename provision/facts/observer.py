"""Keep a snapshot current: read again only what a change has outdated."""

import threading
from dataclasses import replace

from provision.facts.cluster import observe_calico_pool, observe_cluster
from provision.facts.host import observe_host
from provision.model.snapshot import Snapshot
from provision.remote.fleet import Fleet, in_parallel
from provision.remote.kubectl import Kubectl


class Observer:
    def __init__(self, fleet: Fleet, control_plane: str) -> None:
        self._fleet = fleet
        self._control_plane = control_plane
        self._snapshot = Snapshot({})
        self._outdated = set(fleet)
        self._cluster_outdated = True
        self._lock = threading.Lock()

    @property
    def kubectl(self) -> Kubectl:
        return Kubectl(self._fleet[self._control_plane])

    def outdate(self, host: str | None = None) -> None:
        """A host has changed, and the cluster may have. With no host, only the cluster."""
        with self._lock:
            self._outdated.update([host] if host else [])
            self._cluster_outdated = True

    def snapshot(self) -> Snapshot:
        with self._lock:
            if self._outdated:
                fresh = in_parallel(observe_host, [self._fleet[name] for name in self._fleet if name in self._outdated])
                self._snapshot = replace(self._snapshot, hosts={**self._snapshot.hosts, **{h.name: h for h in fresh}})
                self._outdated.clear()
            if self._cluster_outdated:
                self._snapshot = self._with_cluster()
                self._cluster_outdated = False
            return self._snapshot

    def look_again(self) -> Snapshot:
        self.outdate()
        return self.snapshot()

    def _with_cluster(self) -> Snapshot:
        hosts = self._snapshot.hosts
        if not (self._control_plane in hosts and hosts[self._control_plane].kubernetes.control_plane):
            return Snapshot(hosts, api_error=f"{self._control_plane} has no control plane")
        seen = observe_cluster(self.kubectl)
        if isinstance(seen, str):
            return Snapshot(hosts, api_error=seen)
        if any(workload.name == "calico-node" for workload in seen.workloads):
            known = self._snapshot.cluster and self._snapshot.cluster.calico_pool  # It is set once, at the first start.
            seen = replace(seen, calico_pool=known or observe_calico_pool(self.kubectl))
        return Snapshot(hosts, seen)
