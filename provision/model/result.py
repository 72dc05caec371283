"""What a run tells its listener as it goes, and what it returns. The library itself never prints."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import Any, Literal, get_args

from provision.model.practice import ExamInfo, ExerciseInfo

Severity = Literal["error", "warning", "info"]
MachineState = Literal["running", "stopped", "not created", "unreachable"]
LabState = Literal["running", "not healthy", "without a cluster", "stopped", "not created", "unreachable"]
SaveKind = Literal["save", "checkpoint"]
TaskStatus = Literal["ok", "changed", "skipped", "failed", "ignored", "rescued"]


@dataclass(frozen=True)
class ChangeRecord:
    """One change that a run made, or that a plan would make."""

    host: str
    task: str
    summary: str


@dataclass(frozen=True)
class TaskRecord:
    """How one task of a user's playbook went on one host."""

    host: str
    task: str
    status: TaskStatus


@dataclass(frozen=True)
class Command:
    """One step of a plan, to do by hand: as root on each of the hosts, or with none, on this computer."""

    hosts: tuple[str, ...]
    task: str
    why: str
    script: str


@dataclass(frozen=True)
class Check:
    """One part of the proof. A failed check lists the hosts that it points at."""

    name: str
    ok: bool
    detail: str
    hosts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Finding:
    """One root cause. Its symptoms are among its evidence."""

    code: str
    severity: Severity
    hosts: tuple[str, ...]
    summary: str
    evidence: tuple[str, ...]
    fix: str


@dataclass(frozen=True)
class NodeInfo:
    name: str
    role: str
    node_ip: IPv4Address | None


@dataclass(frozen=True)
class ClusterInfo:
    name: str
    kubernetes: str
    cni: str
    pod_cidr: IPv4Network | None
    service_cidr: IPv4Network | None
    nodes: tuple[NodeInfo, ...]


@dataclass(frozen=True)
class SaveInfo:
    name: str
    kind: SaveKind
    created: datetime
    holds: str


@dataclass(frozen=True)
class MachineStatus:
    name: str
    role: str
    address: str | None
    state: MachineState
    node: str | None = None
    """Ready, NotReady, not joined or unknown. None where there is no cluster, and for a load balancer."""
    version: str | None = None


@dataclass(frozen=True)
class LabStatus:
    """What one look shows. No traffic was sent, so `running` is no proof."""

    name: str
    state: LabState
    machines: tuple[MachineStatus, ...]
    advice: str
    next_command: str
    problems: tuple[str, ...] = ()
    addons: tuple[str, ...] | None = None
    """None where the API server could not be asked."""
    certificates_expire: datetime | None = None
    """When the first of the nodes' certificates does."""


@dataclass(frozen=True)
class Forwarded:
    """A port on this computer's loopback that leads into the cluster."""

    local_port: int
    target: str
    port: int
    kubeconfig: Path | None = None
    """For the API: a kubeconfig that goes this way."""


@dataclass(frozen=True)
class Result:
    changes: tuple[ChangeRecord, ...] = ()
    cluster: ClusterInfo | None = None
    checks: tuple[Check, ...] = ()
    unchecked: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    repaired: tuple[Finding, ...] = ()
    """What this run found, and cured."""
    repairable: tuple[str, ...] = ()
    """The codes among the findings that `doctor --fix` has a repair for."""
    notes: tuple[str, ...] = ()
    kubeconfig: Path | None = None
    log: Path | None = None
    save: str | None = None
    """The name of the save that this run made."""
    commands: tuple[Command, ...] = ()
    tasks: tuple[TaskRecord, ...] = ()
    saves: tuple[SaveInfo, ...] = ()
    status: LabStatus | None = None
    exercises: tuple[ExerciseInfo, ...] = ()
    exam: ExamInfo | None = None

    @property
    def changed(self) -> int:
        return len(self.changes)

    @property
    def recap(self) -> dict[str, dict[str, int]]:
        """For each host, how many tasks ended in each way."""
        counts = Counter((record.host, record.status) for record in self.tasks)
        return {host: {status: counts[host, status] for status in get_args(TaskStatus)} for host, _ in counts}


@dataclass(frozen=True)
class Output:
    """How a command ended on one host."""

    host: str
    status: int
    stdout: bytes
    stderr: bytes

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")

    @property
    def complaint(self) -> str:
        """The end of what the command said, where programs put the reason for a failure."""
        lines = (self.stderr.strip() or self.stdout.strip()).decode(errors="replace").splitlines()
        return "\n".join(lines[-15:])


@dataclass(frozen=True)
class HostFound:
    name: str
    node_ip: str
    role: str
    system: str


@dataclass(frozen=True)
class Note:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class StepStarted:
    name: str


@dataclass(frozen=True)
class Progress:
    """What the current step is doing, or waiting for."""

    text: str


@dataclass(frozen=True)
class Changed:
    change: ChangeRecord


@dataclass(frozen=True)
class TaskOutput:
    """What a task shows: the message of `debug`, or a difference."""

    host: str
    task: str
    text: str = field(repr=False)


@dataclass(frozen=True)
class TaskFinished:
    record: TaskRecord
    problem: str
    values: Mapping[str, Any] = field(repr=False)
    """What `register` would keep."""


@dataclass(frozen=True)
class StepFinished:
    name: str
    ok: bool
    seconds: float
    changed: int | None
    """How many changes it made; None for a step that only looks."""
    quiet: bool = False
    """It usually has nothing to do, and had nothing: not worth a line."""


Event = HostFound | Note | StepStarted | Progress | Changed | TaskOutput | TaskFinished | StepFinished
Listener = Callable[[Event], None]
