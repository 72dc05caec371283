"""What a run tells its listener as it goes. The library itself never prints."""

from collections.abc import Callable
from dataclasses import dataclass

from provision.model.result import ChangeRecord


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
class StepFinished:
    name: str
    ok: bool
    seconds: float
    changed: int | None
    """How many changes it made; None for a step that only looks."""
    quiet: bool = False
    """It usually has nothing to do, and had nothing: not worth a line."""


Event = HostFound | Note | StepStarted | Progress | Changed | StepFinished
Listener = Callable[[Event], None]
