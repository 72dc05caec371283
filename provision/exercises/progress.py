"""What this computer keeps of one lab's exercises: the one that is running, and the results so far."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from provision.files.text import write_private
from provision.model.documents import Document
from provision.model.errors import InputError
from provision.model.practice import Domain, ExamInfo
from provision.model.records import Record
from provision.model.result import SaveKind


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True)

    def but(self, **changed: Any) -> Self:
        return self.model_copy(update=changed)


class Sitting(_Stored):
    """From `start` to `stop`. It holds the seed, and not what the seed picks."""

    kind: Literal["exercise", "exam", "test"]
    ids: tuple[str, ...]
    seed: int
    lab: Document
    """The variables by which the exercises know the lab."""
    way_back: tuple[SaveKind, str]
    started: AwareDatetime | None = None
    """None until the scene is set."""
    hints: dict[str, int] = {}
    """How many of each exercise's were shown."""
    told: tuple[str, ...] = ()
    """The exercises whose answer `solution` or `doctor` may have given away."""
    minutes: int = 0
    """An exam's."""
    is_handed_in: bool = False

    @property
    def seconds(self) -> int:
        return int((datetime.now(UTC) - self.started).total_seconds()) if self.started else 0

    @property
    def is_open_exam(self) -> bool:
        return self.kind == "exam" and not self.is_handed_in

    @property
    def exam(self) -> ExamInfo:
        ends = (self.started or datetime.now(UTC)) + timedelta(minutes=self.minutes)
        return ExamInfo(self.minutes, ends, -(-self.seconds // 60))

    def result(self, exercise: str, domain: Domain, score: int) -> "ExerciseResult":
        hints, was_told, now = self.hints.get(exercise, 0), exercise in self.told, datetime.now(UTC)
        return ExerciseResult(
            domain=domain, score=score, hints=hints, was_told=was_told, seconds=self.seconds, time=now
        )


class ExerciseResult(_Stored):
    domain: Domain
    score: int = Field(ge=0, le=100)
    hints: int = Field(ge=0)
    was_told: bool
    seconds: int
    time: AwareDatetime

    @property
    def merit(self) -> tuple[int, bool, int]:
        return self.score, not self.was_told, -self.hints


class ExamResult(_Stored):
    score: int = Field(ge=0, le=100)
    domains: dict[Domain, Annotated[int, Field(ge=0, le=100)]]
    minutes: int
    minutes_used: int
    was_told: bool = False
    time: AwareDatetime


class Results(Record):
    exercises: dict[str, ExerciseResult] = {}
    """The best of each."""
    exams: tuple[ExamResult, ...] = ()

    def together_with(self, other: "Results") -> "Results":
        worst_first = sorted([*other.exercises.items(), *self.exercises.items()], key=lambda pair: pair[1].merit)
        exams = {exam.time: exam for exam in (*self.exams, *other.exams)}
        return Results(exercises=dict(worst_first), exams=tuple(exams[time] for time in sorted(exams)))


class _ProgressRecord(Results):
    sitting: Sitting | None = None
    told: frozenset[str] = frozenset()
    """The exercises whose answer was ever given away. Starting one again does not make that untold."""


@dataclass(frozen=True)
class ProgressFile:
    path: Path

    @property
    def results(self) -> Results:
        record = self._read()
        return Results(exercises=record.exercises, exams=record.exams)

    @property
    def sitting(self) -> Sitting | None:
        return self._read().sitting

    @property
    def keeps_a_secret(self) -> bool:
        """For the other commands, which a damaged file must not stop."""
        try:
            return bool((sitting := self.sitting) and sitting.kind != "test" and not sitting.is_handed_in)
        except InputError:
            return False

    def sit(self, sitting: Sitting | None) -> None:
        self._write(sitting=sitting, told=self._read().told.union(sitting.told if sitting else ()))

    def add_result(self, exercise: str, result: ExerciseResult) -> None:
        record = self._read()
        latest = Results(exercises={exercise: result.but(was_told=result.was_told or exercise in record.told)})
        self._write(exercises=record.together_with(latest).exercises)

    def hand_in(self, sitting: Sitting, exam: ExamResult) -> None:
        self._write(sitting=sitting.but(is_handed_in=True), exams=(*self._read().exams, exam))

    def _read(self) -> _ProgressRecord:
        if not self.path.exists():
            return _ProgressRecord()
        if record := _ProgressRecord.read(self.path.read_text("utf-8", errors="replace")):
            return record
        raise InputError(f"{self.path} is damaged, or from a newer provision. Move it away to start afresh.")

    def _write(self, **changed: Any) -> None:
        write_private(self.path, self._read().model_copy(update=changed).text.encode())
