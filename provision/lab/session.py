"""One run against connected hosts: the steps that the commands share."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import yaml

from provision.cache.upstream import Upstream
from provision.cni.networks import DEFAULT_CNI
from provision.decide.cluster import Decision
from provision.decide.existing import Existing, existing_cluster, for_running_cluster, no_cluster_error
from provision.decide.membership import choose_lead, unlisted_remarks
from provision.delivery.courier import Courier
from provision.engine.apply import Applier
from provision.engine.playbook import PlaybookReader, built_in_playbook
from provision.engine.reporter import Reporter
from provision.engine.runner import Runner
from provision.engine.scope import RunVariables
from provision.engine.steps import Play
from provision.engine.task import Task, TaskTable
from provision.facts.etcd import observe_etcd
from provision.facts.examiner import Examiner
from provision.facts.networking import local_routes
from provision.facts.observer import Observer
from provision.files.text import write_private
from provision.inventory.settings import Inventory
from provision.lab.consent import contents_of
from provision.lab.kubeconfig import local_kubeconfig, merge_context, user_kubeconfig_path, was_merged
from provision.lab.watch import Watch, expectations
from provision.lab.workspace import Workspace
from provision.model.errors import ClusterError, ProvisionError, UnreachableError
from provision.model.host_facts import HostFacts
from provision.model.result import ClusterInfo, HostFound, NodeInfo
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, Teardown
from provision.remote.fleet import Fleet, in_parallel
from provision.remote.local import LOCALHOST
from provision.remote.pace import Pace, poll
from provision.tasks import TASKS
from provision.tasks.cluster.saves import DISCARD_COPIES, KeepSave
from provision.verify.control_planes import prove_control_planes
from provision.verify.convergence import ProofScope
from provision.verify.proof import Proof


def read_plays(variables: RunVariables, *paths: Path, tasks: TaskTable = TASKS) -> list[Play]:
    balancers = [host.name for host in variables.inventory.load_balancers]

    def misfit(task: Task, host: str) -> str | None:
        if task.needs and host == LOCALHOST and host not in variables.inventory.groups()["all"]:
            return f"{task.name} cannot run on this computer"
        return (
            f"{task.name} is for nodes, and {host} is not one" if "node" in task.needs and host in balancers else None
        )

    return PlaybookReader(variables, tasks, misfit).read(*paths)


def task_parameters(cluster: ClusterSpec | None, teardown: Teardown) -> dict[str, Callable[[str], object]]:
    """What a task may ask for beyond the facts, each as a function of the host's name."""
    return {
        "cluster": lambda _: cluster,
        "node": lambda host: cluster and cluster.node(host),
        "teardown": lambda _: teardown,
    }


def cluster_info(inventory: Inventory, existing: Existing, cni: str) -> ClusterInfo:
    members = [host for host in inventory.nodes if host.name in existing.members]
    nodes = tuple(NodeInfo(host.name, host.role.value, existing.members[host.name].node_ip) for host in members)
    name, version = inventory.cluster.name, str(existing.version)
    return ClusterInfo(name, version, cni, existing.pod_cidr, existing.service_cidr, nodes)


@dataclass(frozen=True)
class Session:
    inventory: Inventory
    fleet: Fleet
    reporter: Reporter
    workspace: Workspace
    pace: Pace
    unreachable: Mapping[str, str]
    """Why each host that is not in the fleet is not."""
    upstream: Upstream
    courier: Courier | None
    """None if the hosts download for themselves."""

    @cached_property
    def watch(self) -> Watch:
        examiner = Examiner(self.fleet, expectations(self.inventory), self.unreachable)
        return Watch(self.inventory, examiner, self.reporter, self.pace)

    @cached_property
    def observer(self) -> Observer:
        names = [host.name for host in self.inventory.control_planes]
        return Observer(self.fleet, next((name for name in names if name in self.fleet), names[0]), self.pace)

    def with_inventory(self, inventory: Inventory) -> "Session":
        session = replace(self, inventory=inventory)
        session.observer.learn(self.observer.hosts())
        return session

    def with_lead(self, exclude: str | None = None) -> "Session":
        """Drop the unreachable hosts, and put first the control plane that this run works through."""
        inventory = self.inventory.without(self.unreachable)
        candidates = [host.name for host in inventory.control_planes if host.name != exclude]
        if not candidates or inventory.load_balancers != self.inventory.load_balancers:
            raise self.unreachable_error()
        return self.with_inventory(inventory.led_by(choose_lead(candidates, self.observer.hosts())))

    def unreachable_error(self, *more: str) -> UnreachableError:
        return UnreachableError("\n".join([*dict.fromkeys(self.unreachable.values()), *more]), self.unreachable)

    def for_running_cluster(self) -> "Session":
        return self.with_inventory(for_running_cluster(self.inventory, Snapshot(self.observer.hosts())))

    def runner(
        self, cluster: ClusterSpec | None = None, teardown: Teardown | None = None, patience: float = 600
    ) -> Runner:
        provided = task_parameters(cluster, teardown or Teardown())
        provided["download_settings"] = lambda _: self.inventory.download_settings
        return Runner(self.applier(patience), RunVariables(self.inventory), provided)

    def applier(self, patience: float = 600) -> Applier:
        return Applier(self.fleet, self.observer, self.reporter, self.watch, patience, self.courier)

    def expect_downloads(self, cluster: ClusterSpec, teardown: Teardown | None = None) -> None:
        """Before the hosts are prepared: the cache starts on them, and a bundle that lacks any is refused."""
        if self.courier:
            snapshot, runner = self.observer.snapshot(), self.runner(cluster, teardown)
            self.courier.expect(cluster, snapshot, runner.plan(self.plays("prepare.yml"), snapshot))

    def plays(self, built_in: str) -> list[Play]:
        return read_plays(RunVariables(self.inventory), built_in_playbook(built_in))

    def run_with_save(
        self, built_in: str, teardown: Teardown, cluster: ClusterSpec | None = None, patience: float = 600
    ) -> None:
        """Run a playbook, and tell of its save even if a later step fails: that is when it is needed."""
        runner, save = self.runner(cluster, teardown, patience), teardown.save

        def has_saved() -> bool:
            return any(isinstance(change, KeepSave) for change in runner.applier.applied)

        try:
            with self.watch.over_build():
                runner.run(self.plays(built_in))
        except ProvisionError:
            if save and not has_saved():
                in_parallel(self._discard_copies, list(save.nodes))
            raise
        finally:
            if save and has_saved():
                self.reporter.record(save=save.name)
                kept = [name for name in self.workspace.known_saves() if name not in teardown.old_saves]
                self.workspace.remember_saves([*kept, save.name])
                self.reporter.note(f"Saved on the nodes under the name {save.name}. {contents_of(save)}")

    def _discard_copies(self, host: str) -> None:
        with suppress(ProvisionError):  # This host may be what failed. Its next save clears the place.
            self.fleet[host].change(DISCARD_COPIES, "", "delete the unfinished save", timeout=60, use_proxy=False)

    def survey(self, api_seconds: float) -> Snapshot:
        """Read the facts. A cluster that has just booted gets time to answer, since much is decided from it."""
        snapshot = self.observer.snapshot()
        first = snapshot.hosts[self.inventory.lead.name]
        has_runtime = any(first.service(name).active for name in ("containerd", "crio", "docker"))
        could_answer = first.kubernetes.init_finished and first.service("kubelet").active and has_runtime
        if snapshot.cluster is None and first.kubernetes.control_plane and could_answer and api_seconds:
            with self.reporter.step("Wait for the API server"):
                snapshot = poll(self.observer.look_again, lambda seen: seen.cluster, api_seconds)
        plane = first.kubernetes.control_plane
        may_have_peers = len(self.inventory.control_planes) > 1 or (plane and plane.server != plane.own_server)
        if plane and plane.has_local_etcd and may_have_peers:
            return replace(snapshot, etcd=observe_etcd(self.fleet[first.name]))
        return snapshot

    def announce(self, decision: Decision, snapshot: Snapshot) -> None:
        cluster = decision.cluster
        nodes = tuple(NodeInfo(node.host, node.role.value, node.node_ip) for node in cluster.nodes)
        for node in nodes:
            self._announce_host(snapshot.hosts[node.name], node.node_ip, node.role)
        if balancer := cluster.balancer:
            self._announce_host(snapshot.hosts[balancer.host], balancer.address, "load-balancer")
        for note in decision.notes:
            self.reporter.emit(note)
        version = str(cluster.kubernetes)
        self.reporter.record(
            cluster=ClusterInfo(cluster.name, version, cluster.cni, cluster.pod_cidr, cluster.service_cidr, nodes)
        )

    def _announce_host(self, host: HostFacts, address: object, role: str) -> None:
        system = host.system
        memory = f"{system.memory_mb} MB" if system.memory_mb < 900 else f"{system.memory_mb / 1024:.0f} GB"
        size = f"{system.description}, {system.cpus} CPU, {memory}"
        self.reporter.emit(HostFound(host.name, str(address), role, size))

    def prove(self, seconds: float, cni: str | None = None) -> None:
        """Prove the cluster that the hosts have, whatever the inventory would like it to be.

        `cni` is the pod network that this run saw to, which the cluster may not show yet.
        """
        with self.watch.over_proof():
            self._prove(seconds, cni)

    def _prove(self, seconds: float, cni: str | None) -> None:
        snapshot = self.observer.snapshot()
        if not (existing := existing_cluster(self.inventory, snapshot)):
            raise no_cluster_error(self.inventory)
        self.reporter.record(cluster=cluster_info(self.inventory, existing, cni or existing.cni))
        if outside := [host.name for host in self.inventory.nodes if host.name not in existing.members]:
            raise ClusterError(f"Not in the cluster: {', '.join(outside)}. `provision up` joins new hosts.", outside)
        wanted = self.inventory.cluster.cni
        meant_without = (cni or (wanted and wanted.name)) == "none" and existing.cni == "none"
        nodes = snapshot.cluster.nodes.values() if snapshot.cluster else ()
        if not cni and existing.cni == "none" and not meant_without and nodes and not any(n.ready for n in nodes):
            raise ClusterError(f"No pod network is installed. `provision up --cni {DEFAULT_CNI}` installs one.")
        members = {member.node_name: snapshot.hosts[host] for host, member in existing.members.items()}
        expected = ProofScope(members, has_pod_network=not meant_without)
        Proof(self.observer, expected, self.reporter, seconds, self.watch.look).run()
        snapshot = self.observer.snapshot()  # The API may have been down at first.
        proven = existing_cluster(self.inventory, snapshot) or existing
        self.reporter.record(cluster=cluster_info(self.inventory, proven, cni or proven.cni))
        for note in unlisted_remarks(self.inventory, snapshot, members):
            self.reporter.emit(note)
        prove_control_planes(self.fleet, snapshot, proven, self.reporter)

    def fetch_kubeconfig(self, merge: bool) -> None:
        lead, inventory = self.observer.kubectl.shell, self.inventory
        gate = next((self.fleet[host.name] for host in inventory.load_balancers), None)
        gate = gate or (lead if len(inventory.control_planes) == 1 else None)
        config = local_kubeconfig(lead, gate, inventory.cluster.name, local_routes())
        write_private(self.workspace.kubeconfig, yaml.safe_dump(config, sort_keys=False).encode())
        self.reporter.record(kubeconfig=self.workspace.kubeconfig)
        path = user_kubeconfig_path()
        if path.resolve() != self.workspace.kubeconfig.resolve() and (merge or was_merged(path, config)):
            self.reporter.note(f"{path} has this cluster as the context {merge_context(path, config)}.")
