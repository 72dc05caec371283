"""The decorators that make a function a rule."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, TypedDict, Unpack

from provision.diagnosis.case import Case, Machine
from provision.model.result import Severity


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
class Cause:
    """What a rule found on one host."""

    summary: str
    evidence: Sequence[str]
    severity: Severity = "error"
    subject: Any = None
    """What its repair has to know."""
    advice: str = ""
    """Takes the place of the rule's fix."""
    host: str = ""


@dataclass(frozen=True)
class Rule:
    code: str
    layer: Layer
    explanation: str
    fix: str
    find: Callable[[Case], Iterable[Cause]]
    explains: tuple[str, ...] = ()
    """The codes that are only its symptoms, on the same host."""
    lasting: bool = False
    """Waiting cannot cure it, and a cluster that is merely starting never shows it."""


class _Traits(TypedDict, total=False):
    explains: tuple[str, ...]
    lasting: bool


def cluster_rule(
    code: str, layer: Layer, fix: str, **traits: Unpack[_Traits]
) -> Callable[[Callable[[Case], Iterable[Cause]]], Rule]:
    """For a function that names each cause's host itself. Its docstring is the code's explanation."""
    return lambda find: Rule(code, layer, _explanation(find), fix, find, **traits)


def host_rule(
    code: str, layer: Layer, fix: str, **traits: Unpack[_Traits]
) -> Callable[[Callable[[Machine], Iterable[Cause]]], Rule]:
    """For a function that judges one member of the cluster at a time."""

    def decorate(find: Callable[[Machine], Iterable[Cause]]) -> Rule:
        def on_each(case: Case) -> Iterator[Cause]:
            return (replace(cause, host=machine.name) for machine in case.members for cause in find(machine))

        return Rule(code, layer, _explanation(find), fix, on_each, **traits)

    return decorate


def _explanation(function: object) -> str:
    return " ".join((inspect.getdoc(function) or "").split())
