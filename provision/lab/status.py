"""One quick look at a lab in any state. It waits for nothing, sends no traffic and takes no lock."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from provision.addons import running_addons
from provision.decide.existing import Existing, existing_cluster
from provision.decide.membership import choose_lead
from provision.decide.teardown import all_saves
from provision.decide.versions import unfinished_upgrade
from provision.doctor.causes.credentials import WARNING_DAYS
from provision.engine.reporter import Reporter
from provision.facts.glance import Glance, glance_at
from provision.inventory.settings import Inventory
from provision.lab.access import Access
from provision.lab.saves import listed
from provision.lab.session import cluster_info
from provision.lab.workspace import Workspace
from provision.machines import checkpoints_of, provider_of
from provision.machines.checkpoints import Checkpoints
from provision.machines.owner import MachineOwner
from provision.model.errors import UnreachableError
from provision.model.hosts import Host, Role
from provision.model.result import LabState, LabStatus, MachineState, MachineStatus
from provision.model.snapshot import Snapshot
from provision.verify.convergence import STABILITY, ProofScope, pending, without_the_dead

_MOST_PROBLEMS = 4


def look_at(access: Access, reporter: Reporter) -> LabStatus:
    """Also records the cluster and the saves in the run's result."""
    provider = provider_of(access.inventory, reporter.progress)
    owner = provider if isinstance(provider, MachineOwner) else None
    presumed: dict[str, MachineState] = {host.name: "running" for host in access.inventory.hosts}
    states = owner.states() if owner else presumed
    sight = _Sight(provider.described(), owner, states)
    if hosts := [host for host in sight.inventory.hosts if states[host.name] in ("running", "unreachable")]:
        try:
            with access.joining(reporter, hosts, allow_unreachable=True, reads_only=True) as session:
                planes = [host.name for host in session.inventory.control_planes]
                glance = glance_at(session.fleet, planes)
                sight = replace(sight, glance=glance, unreachable={**session.unreachable, **glance.unread})
        except UnreachableError as error:
            sight = replace(sight, unreachable=dict.fromkeys(error.hosts, error.message))
    saves = all_saves(sight.glance.snapshot)
    if sight.glance.snapshot.hosts:
        Workspace.of(access.inventory).remember_saves(save.name for save in saves)
    reporter.record(saves=listed(saves, checkpoints_of(access.inventory)))
    if existing := sight.existing:
        reporter.record(cluster=cluster_info(sight.inventory, existing, existing.cni))
    return sight.status()


@dataclass(frozen=True)
class _Sight:
    inventory: Inventory
    owner: MachineOwner | None
    states: Mapping[str, MachineState]
    glance: Glance = field(default_factory=lambda: Glance(Snapshot({})))
    unreachable: Mapping[str, str] = field(default_factory=dict)

    @property
    def existing(self) -> Existing | None:
        hosts = self.glance.snapshot.hosts
        reached = self.inventory.without([host.name for host in self.inventory.hosts if host.name not in hosts])
        if not (planes := [host.name for host in reached.control_planes]):
            return None
        return existing_cluster(reached.led_by(choose_lead(planes, hosts)), self.glance.snapshot)

    def status(self) -> LabStatus:
        snapshot, expiry, problems = self.glance.snapshot, self.glance.certificates_expire, self._problems()
        state, advice, command = self._verdict(problems)
        if len(problems) > _MOST_PROBLEMS:
            problems[_MOST_PROBLEMS:] = [f"and {len(problems) - _MOST_PROBLEMS} more"]
        return LabStatus(
            self.inventory.cluster.name,
            state,
            tuple(map(self._machine, self.inventory.hosts)),
            advice,
            command,
            tuple(problems),
            addons=running_addons(snapshot) if snapshot.cluster else None,
            certificates_expire=datetime.fromtimestamp(expiry, UTC) if expiry else None,
        )

    def _machine(self, host: Host) -> MachineStatus:
        state = "unreachable" if host.name in self.unreachable else self.states[host.name]
        machine = MachineStatus(host.name, host.role.value, host.address, state)
        if not (existing := self.existing) or host.role is Role.LOAD_BALANCER:
            return machine
        member, cluster = existing.members.get(host.name), self.glance.snapshot.cluster
        if state == "running" and not member:
            return replace(machine, node="not joined")
        if not (cluster and (node := cluster.nodes.get(member.node_name if member else host.name.lower()))):
            return replace(machine, node="not joined" if cluster else "unknown")
        is_ready = node.ready and state in ("running", "unreachable") and not cluster.is_silent(node.name)
        return replace(machine, node="Ready" if is_ready else "NotReady", version=str(node.kubelet or "") or None)

    def _problems(self) -> list[str]:
        problems = list(dict.fromkeys(line for why in self.unreachable.values() for line in why.splitlines()))
        snapshot, expiry = self.glance.snapshot, self.glance.certificates_expire
        if not (existing := self.existing):
            has_members = any(host.kubernetes.joined for host in snapshot.hosts.values())
            bare = [host.name for host in self.inventory.control_planes if host.name in snapshot.hosts and has_members]
            return [*problems, *(f"{name} has no control plane" for name in bare)]
        if expiry and expiry < time.time():
            problems.append("certificates have expired")
        if not snapshot.cluster:
            return [*problems, f"the API server does not answer: {snapshot.api_error}"]
        members = {member.node_name: snapshot.hosts[host] for host, member in existing.members.items()}
        problems += [f"{h.name}'s kubelet does not run" for h in members.values() if not h.service("kubelet").active]
        scope = ProofScope(members, has_pod_network=existing.cni != "none")
        waiting = pending(without_the_dead(snapshot.cluster, scope), scope, self.glance.time)
        return [*problems, *(item.text for item in waiting if item.check != STABILITY)]

    def _verdict(self, problems: list[str]) -> tuple[LabState, str, str]:
        """The lab's state, what to do next, and the command for that."""
        command, states, hosts = self.inventory.command, set(self.states.values()), self.glance.snapshot.hosts
        if self.owner and (cut := Checkpoints(self.owner).unfinished_rollback()):
            return "not healthy", "A rollback did not finish. To finish it", command("rollback", cut.name)
        if self.owner and "not created" in states:
            state: LabState = "not created" if len(states) == 1 else "not healthy"
            return state, "To make the machines and build the cluster", self.owner.creating_command
        if "stopped" in states:
            return "stopped" if len(states) == 1 else "not healthy", "To start the machines", command("start")
        if not hosts:
            return "unreachable", "Switch the machines on, or correct the inventory. Then look again", command("status")
        if any(host.unfinished_restore for host in hosts.values()):
            return "not healthy", "A restore did not finish. To finish it", command("restore")
        if begun := next(filter(None, map(unfinished_upgrade, hosts.values())), None):
            finish = command("upgrade", "--kubernetes", str(begun))
            return "not healthy", "An upgrade did not finish. To finish it", finish
        if any(host.unfinished_build for host in hosts.values()):
            return "not healthy", "A build did not finish. To finish it", command("up")
        if not (self.unreachable or any(host.kubernetes.joined for host in hosts.values())):
            return "without a cluster", "To build one", command("up")
        if problems or not (existing := self.existing):
            return "not healthy", "To find the cause", command("doctor")
        if outside := [host.name for host in self.inventory.nodes if host.name not in existing.members]:
            return "not healthy", f"To join {', '.join(outside)}", command("up")
        if (expiry := self.glance.certificates_expire) and expiry - time.time() < WARNING_DAYS * 86400:
            return "running", "Its certificates end soon. To renew them", command("doctor", "--fix")
        return "running", "To use it", command("kubectl", "get", "pods", "-A")
