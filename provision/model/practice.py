"""What the exercise commands tell."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

Domain = Literal["troubleshooting", "architecture", "networking", "workloads", "storage"]
DOMAIN_WEIGHTS: dict[Domain, int] = {
    "troubleshooting": 30,
    "architecture": 25,
    "networking": 20,
    "workloads": 15,
    "storage": 10,
}
"""In percent, as in the CKA curriculum for Kubernetes 1.35."""
CheckStatus = Literal["passed", "wrong", "unchecked"]


@dataclass(frozen=True)
class GradedCheck:
    name: str
    weight: int
    """With 0 it is a rule: keeping it earns nothing, and breaking it loses all."""
    status: CheckStatus
    expected: str
    got: str
    """For one that is unchecked, why it could not be checked."""


@dataclass(frozen=True)
class ExerciseInfo:
    """Each command fills in what it has to tell."""

    id: str
    title: str
    domain: Domain
    minutes: int
    needs: tuple[str, ...] = ()
    task: str | None = None
    hints: tuple[str, ...] = ()
    hints_left: int | None = None
    solution: str | None = None
    score: int | None = None
    """In percent. In a list, the best so far."""
    checks: tuple[GradedCheck, ...] = ()
    test: Literal["passed", "failed", "skipped"] | None = None
    problem: str | None = None
    """Why its test failed or was skipped."""


@dataclass(frozen=True)
class ExamInfo:
    minutes: int
    ends: datetime
    minutes_used: int
    score: int | None = None
    """In percent, once it is handed in."""
    domains: Mapping[Domain, int] = field(default_factory=dict)
