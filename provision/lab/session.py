"""One run against connected hosts: the steps that the commands share."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import yaml

from provision.decide.cluster import Decision, decide
from provision.decide.existing import Existing, existing_cluster
from provision.engine.reporter import Reporter
from provision.engine.runner import Runner
from provision.facts.laptop import laptop_routes
from provision.facts.observer import Observer
from provision.lab.kubeconfig import laptop_kubeconfig
from provision.lab.workspace import Workspace
from provision.model.errors import ClusterError
from provision.model.events import HostFound
from provision.model.inventory import Inventory
from provision.model.result import ClusterInfo, NodeInfo
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec
from provision.remote.fleet import Fleet
from provision.remote.local_files import write_private
from provision.remote.waiting import poll
from provision.verify.convergence import Expected
from provision.verify.proof import Proof


@dataclass(frozen=True)
class Session:
    inventory: Inventory
    fleet: Fleet
    reporter: Reporter
    workspace: Workspace

    @cached_property
    def observer(self) -> Observer:
        return Observer(self.fleet, self.inventory.control_planes[0].name)

    def runner(self, cluster: ClusterSpec | None) -> Runner:
        return Runner(self.fleet, self.observer, self.reporter, cluster)

    def survey(self, api_seconds: float) -> Snapshot:
        """Read the facts. A cluster that has just booted gets time to answer, since much is decided from it."""
        snapshot = self.observer.snapshot()
        first = snapshot.hosts[self.inventory.control_planes[0].name]
        could_answer = first.kubernetes.control_plane and first.service("containerd").enabled
        if snapshot.cluster is None and could_answer and first.service("kubelet").active and api_seconds:
            with self.reporter.step("Wait for the API server"):
                snapshot = poll(self.observer.look_again, lambda seen: seen.cluster, api_seconds)
        return snapshot

    def decide(self, snapshot: Snapshot) -> Decision:
        decision = decide(self.inventory, snapshot, laptop_routes())
        cluster = decision.cluster
        nodes = tuple(NodeInfo(node.host, node.role.value, node.node_ip) for node in cluster.nodes)
        self._introduce(nodes, snapshot)
        for note in decision.notes:
            self.reporter.emit(note)
        version = str(cluster.kubernetes)
        self.reporter.record(
            cluster=ClusterInfo(cluster.name, version, cluster.cni, cluster.pod_cidr, cluster.service_cidr, nodes)
        )
        return decision

    def _introduce(self, nodes: Iterable[NodeInfo], snapshot: Snapshot) -> None:
        for node in nodes:
            system = snapshot.hosts[node.name].system
            size = f"{system.description}, {system.cpus} CPU, {system.memory_mb / 1024:.{system.memory_mb < 900:d}f} GB"
            self.reporter.emit(HostFound(node.name, str(node.node_ip), node.role, size))

    def prove(self, seconds: float) -> None:
        """Prove the cluster that the hosts have, whatever the inventory would like it to be."""
        snapshot = self.survey(api_seconds=0)
        existing = self._existing(snapshot)
        self._describe(existing)
        if outside := [host.name for host in self.inventory.nodes if host.name not in existing.members]:
            raise ClusterError(f"Not in the cluster: {', '.join(outside)}. `provision up` joins new hosts.", outside)
        expected = Expected({member.node_name: snapshot.hosts[host] for host, member in existing.members.items()})
        Proof(self.observer, expected, self.reporter, seconds).run()

    def _existing(self, snapshot: Snapshot) -> Existing:
        if existing := existing_cluster(self.inventory, snapshot):
            return existing
        first = self.inventory.control_planes[0].name
        raise ClusterError(f"There is no cluster: {first} has no control plane. `provision up` builds one.", [first])

    def _describe(self, existing: Existing) -> None:
        nodes = tuple(
            NodeInfo(host.name, host.role.value, existing.members[host.name].node_ip)
            for host in self.inventory.nodes
            if host.name in existing.members
        )
        now, name = existing.control_plane, self.inventory.cluster.name
        self.reporter.record(
            cluster=ClusterInfo(name, str(now.version), existing.cni, now.pod_cidr, now.service_cidr, nodes)
        )

    def fetch_kubeconfig(self) -> None:
        config = laptop_kubeconfig(self.observer.kubectl.shell, self.inventory.cluster.name, laptop_routes())
        write_private(self.workspace.kubeconfig, yaml.safe_dump(config, sort_keys=False).encode())
        self.reporter.record(kubeconfig=self.workspace.kubeconfig)
