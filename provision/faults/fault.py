"""The decorator that makes a function a fault."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, TypedDict, Unpack

from provision.diagnosis.case import Case, Machine
from provision.model.change import Change

Step = str | Change
"""A string is a script for the fault's host."""


@dataclass(frozen=True)
class Fault:
    code: str
    steps: Callable[[Machine], Iterable[Step]]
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
        if self.shares_kernel and machine.vitals.kernel.in_container:
            return f"{machine.name} is a container, so this fault would reach the computer that runs it"
        if self.cni and machine.case.cni not in self.cni:
            return f"it needs {' or '.join(self.cni)}, and the cluster has {machine.case.cni}"
        if len(machine.case.members) < self.nodes:
            return f"it needs {self.nodes} nodes"
        return None


class _Needs(TypedDict, total=False):
    on: Literal["any", "worker", "control-plane"]
    cni: tuple[str, ...]
    nodes: int
    shares_kernel: bool


def fault(code: str, **needs: Unpack[_Needs]) -> Callable[[Callable[[Machine], Iterable[Step]]], Fault]:
    return lambda steps: Fault(code, steps, **needs)


def written(path: str, text: str) -> str:
    """A script that writes the file."""
    return f"mkdir -p \"$(dirname {path})\"; cat > {path} << 'END'\n{text}\nEND"
