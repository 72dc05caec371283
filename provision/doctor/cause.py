"""A cause: the rule that finds it, the repair that cures it, and the fault that plants it."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import wraps
from typing import Any, Literal, TypedDict, Unpack

from provision.decide.cluster import choose
from provision.decide.existing import for_running_cluster
from provision.doctor.case import Case, Machine
from provision.facts.networking import local_routes
from provision.inventory.settings import Inventory
from provision.model.change import Change
from provision.model.hosts import Role
from provision.model.result import Severity
from provision.model.spec import ClusterSpec

FaultStep = str | Change
"""A string is a script for the fault's host."""


RepairFunction = Callable[["RepairContext"], Iterable[Change]]
FaultFunction = Callable[[Machine], Iterable[FaultStep]]


class Layer(IntEnum):
    """Each rests on those before it."""

    HOST = 1
    RUNTIME = 2
    KUBELET = 3
    STATIC_POD = 4
    API = 5
    CNI = 6
    DNS = 7
    WORKLOAD = 8

    def __str__(self) -> str:
        return self.name if len(self.name) == 3 else self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class Sighting:
    """What a rule found on one host."""

    summary: str
    evidence: Sequence[str]
    severity: Severity = "error"
    subject: Any = None
    """What its repair has to know."""
    advice: str = ""
    """Takes the place of the cause's fix, and of its repair."""
    host: str = ""
    is_presumed: bool = False
    """It is inferred from symptoms, so only their end shows that its repair was right."""
    guessed_from: Layer | None = None
    """The layer of its symptom, if nothing complains of it. It may be tuning beside another fault."""

    @property
    def is_a_guess(self) -> bool:
        return self.guessed_from is not None


class OutOfReachError(Exception):
    """This needs a host, or an API server, that does not answer."""


class DeletePods(Change):
    """It waits until every host is mended, since a new pod may start on any of them."""


class Restart(Change):
    """It makes a program read its settings, and so is needed again if those are put back."""


class FirstTry(Change):
    """It is harmless, and is tried alone. If the cluster then works, the rest of its repair is left out."""


@dataclass(frozen=True)
class RepairContext:
    """What a repair is given: one sighting, and the case around it."""

    case: Case
    sighting: Sighting
    inventory: Inventory

    @property
    def machine(self) -> Machine:
        if self.sighting.host not in self.case.machines:
            raise OutOfReachError(f"{self.sighting.host} is not among the hosts")
        return self.case.machines[self.sighting.host]

    def cluster_spec(self) -> ClusterSpec:
        """The cluster as it runs, in the form that tasks take. Roles are the hosts' own: there may be no inventory."""
        case = self.case
        if not (case.lead and case.control_plane and case.pod_ranges):
            raise OutOfReachError("the cluster's ranges are not known")
        roles = {m.name: Role.CONTROL_PLANE if m.is_control_plane else Role.WORKER for m in case.members}
        reached = (host for host in self.inventory.hosts if host.name in case.machines)
        hosts = tuple(host.model_copy(update={"role": roles.get(host.name, host.role)}) for host in reached)
        inventory = self.inventory.model_copy(update={"hosts": hosts, "manifests": ()}).led_by(case.lead.name)
        snapshot = case.examination.snapshot
        cluster = choose(for_running_cluster(inventory, snapshot, joining=roles), snapshot, local_routes()).cluster
        port = {"localAPIEndpoint": {"bindPort": case.control_plane.port}}
        return replace(cluster, pod_cidr=case.pod_ranges[0], kubeadm={"InitConfiguration": port})


@dataclass(frozen=True)
class Fault:
    code: str
    steps: FaultFunction
    on: Literal["any", "worker", "control-plane"] = "any"
    cni: tuple[str, ...] = ()
    """The pod networks that can have it. Empty for all."""
    nodes: int = 1
    """How many the cluster needs."""
    shares_kernel: bool = False
    """From a container, it would reach the computer that runs it."""

    @property
    def description(self) -> str:
        return inspect.getdoc(self.steps) or ""

    def hosts(self, case: Case) -> list[Machine]:
        """Where it can be planted, workers first."""
        roles = {"any": (False, True), "worker": (False,), "control-plane": (True,)}[self.on]
        return [machine for role in roles for machine in case.members if machine.is_control_plane is role]

    def obstacle(self, machine: Machine) -> str | None:
        if machine.case.is_rootless:
            return "the cluster has a rootless node"
        if self.shares_kernel and machine.vitals.kernel.in_container:
            return f"{machine.name} is a container, so this fault would reach the computer that runs it"
        if self.cni and machine.case.cni not in self.cni:
            return f"it needs {' or '.join(self.cni)}, and the cluster has {machine.case.cni}"
        if len(machine.case.members) < self.nodes:
            return f"it needs {self.nodes} nodes"
        return None


class _Traits(TypedDict, total=False):
    explains: tuple[str, ...]
    explained_by: tuple[str, ...]
    permanent: bool
    comes_with_sleep: bool


class _Needs(TypedDict, total=False):
    on: Literal["any", "worker", "control-plane"]
    cni: tuple[str, ...]
    nodes: int
    shares_kernel: bool


@dataclass
class Cause:
    code: str
    layer: Layer
    fix: str
    explanation: str
    find: Callable[[Case], Iterable[Sighting]]
    subject: str = ""
    """The name of its module."""
    explains: tuple[str, ...] = ()
    """The codes that are only its symptoms, on the same host."""
    explained_by: tuple[str, ...] = ()
    """The codes of which this one is only a symptom, on the same host."""
    permanent: bool = False
    """Waiting cannot cure it, and a cluster that is merely starting never shows it."""
    comes_with_sleep: bool = False
    """Time alone brings it about while a lab is off or suspended, so `start` repairs it without asking."""
    its_repair: RepairFunction | None = None
    is_repaired_by_up: bool = False
    its_fault: Fault | None = None

    def accounts_for(self, other: "Cause") -> bool:
        return other.code in self.explains or self.code in other.explained_by

    def repair(self, part_of_up: bool = False) -> Callable[[RepairFunction], RepairFunction]:
        """Decorates the function that cures it. That resets nothing, and keeps a copy of whatever it changes.

        With `part_of_up` it concerns only what `up` manages, so `up` applies it without asking.
        """

        def attach(changes: RepairFunction) -> RepairFunction:
            self.its_repair, self.is_repaired_by_up = changes, part_of_up
            return changes

        return attach

    def fault(self, **needs: Unpack[_Needs]) -> Callable[[FaultFunction], FaultFunction]:
        """Decorates the function that plants it. Its docstring says what it does."""

        def attach(steps: FaultFunction) -> FaultFunction:
            self.its_fault = Fault(self.code, steps, **needs)
            return steps

        return attach


def cluster_cause(
    code: str, layer: Layer, fix: str, **traits: Unpack[_Traits]
) -> Callable[[Callable[[Case], Iterable[Sighting]]], Cause]:
    """For a rule that names each sighting's host itself. Its docstring is the code's explanation."""

    def decorate(rule: Callable[[Case], Iterable[Sighting]]) -> Cause:
        explanation = " ".join((inspect.getdoc(rule) or "").split())
        return Cause(code, layer, fix, explanation, rule, rule.__module__.rpartition(".")[2], **traits)

    return decorate


def host_cause(
    code: str, layer: Layer, fix: str, **traits: Unpack[_Traits]
) -> Callable[[Callable[[Machine], Iterable[Sighting]]], Cause]:
    """For a rule that judges one member of the cluster at a time."""

    def decorate(rule: Callable[[Machine], Iterable[Sighting]]) -> Cause:
        @wraps(rule)
        def on_each(case: Case) -> Iterator[Sighting]:
            return (replace(seen, host=machine.name) for machine in case.members for seen in rule(machine))

        return cluster_cause(code, layer, fix, **traits)(on_each)

    return decorate
