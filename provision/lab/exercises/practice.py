"""Exercises: a lab's graded exercises, and everything that can be done with them."""

import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from provision.exercises import exam
from provision.exercises.checks import NO_API, score_of
from provision.exercises.format import Exercise
from provision.exercises.needs import LabOffer
from provision.exercises.progress import ExamResult, Sitting
from provision.exercises.results import write_results
from provision.lab import secrecy
from provision.lab.access import Access
from provision.lab.consent import Consent
from provision.lab.exercises.scene import Scene
from provision.lab.exercises.stage import Stage
from provision.lab.exercises.testing import prove_exercises
from provision.lab.exercises.way_back import WayBack
from provision.model.errors import ClusterError, ConsentError, InputError, TaskError
from provision.model.practice import ExerciseInfo
from provision.model.result import Result


@dataclass(frozen=True)
class Exercises:
    """Each method returns a Result, with what it has to tell in `exercises` and `exam`."""

    _access: Access = field(repr=False)
    _ask: Callable[[str], bool] | None = field(repr=False)

    def start(self, name: str, *, seed: int | None = None, yes: bool = False, timeout: float = 600) -> Result:
        """Keep a way back, set the scene, and give the task. For the one that is running, give its task again."""
        with self._stage(timeout) as stage:
            sitting = stage.progress.sitting
            if not (sitting and sitting.kind == "exercise" and sitting.ids == (name,) and sitting.started):
                exercise = stage.catalogue.find(name)
                stage.refuse_if_taken()
                if lacks := list((offer := stage.offer()).lacks(exercise)):
                    raise InputError("\n".join(f"{name} {lack}." for lack in lacks))
                sitting = self._begin(stage, "exercise", [exercise], offer, _or_any(seed), yes)
            stage.reporter.record(exercises=tuple(scene.with_task for scene in stage.scenes(sitting)))
        return stage.reporter.result

    def exam(
        self, *, tasks: int = 12, minutes: int = 90, seed: int | None = None, yes: bool = False, timeout: float = 600
    ) -> Result:
        """Start an exam. While one is running, give its tasks and its time again."""
        with self._stage(timeout) as stage:
            if not ((sitting := stage.progress.sitting) and sitting.is_open_exam and sitting.started):
                stage.refuse_if_taken()
                offer, (exercises, complaints), seed = stage.offer(), stage.catalogue.read_all(), _or_any(seed)
                drawn = exam.draw([one for one in exercises if not any(offer.lacks(one))], tasks, seed)
                if not drawn:
                    raise InputError("No exercise that an exam can have suits this lab.")
                for text in [*complaints, *([f"Only {len(drawn)} tasks suit this lab."] if len(drawn) < tasks else [])]:
                    stage.reporter.note(text, warning=True)
                sitting = self._begin(stage, "exam", drawn, offer, seed, yes, minutes)
            stage.reporter.record(
                exercises=tuple(scene.with_task for scene in stage.scenes(sitting)), exam=sitting.exam
            )
        return stage.reporter.result

    def finish_exam(self) -> Result:
        """Hand the exam in, and score it. Its scenes stay, for `check`, `hint` and `solution`."""
        with self._stage() as stage:
            if not (sitting := self._running(stage)).is_open_exam:
                raise InputError("No exam is running. `provision exercise check` grades what is.")
            self._hand_in(stage, sitting)
        return stage.reporter.result

    def check(self, name: str | None = None) -> Result:
        """Grade the end state. A wrong answer is no error here: see `score` and `checks`."""
        with self._stage() as stage:
            sitting = self._running(stage, "check")
            scenes = [self._scene(stage, sitting, name)] if name else stage.scenes(sitting)
            for info in self._graded(stage, scenes):
                if info.score is not None:
                    stage.progress.add_result(info.id, sitting.result(info.id, info.domain, info.score))
        return stage.reporter.result

    def hint(self, name: str | None = None) -> Result:
        """The next hint, after those that were given."""
        with self._stage() as stage:
            scene = self._scene(stage, sitting := self._running(stage, "hint"), name)
            hints = scene.hints[: sitting.hints.get(scene.exercise.id, 0) + 1]
            stage.progress.sit(sitting.but(hints=sitting.hints | {scene.exercise.id: len(hints)}))
            info = replace(scene.exercise.info, hints=tuple(hints), hints_left=len(scene.hints) - len(hints))
            stage.reporter.record(exercises=(info,))
        return stage.reporter.result

    def solution(self, name: str | None = None, *, apply: bool = False) -> Result:
        """One right answer, in words and commands. With `apply`, it is carried out too."""
        with self._stage() as stage:
            scene = self._scene(stage, sitting := self._running(stage, "solution"), name)
            stage.reporter.record(exercises=(replace(scene.exercise.info, solution=scene.solution_in_words()),))
            stage.progress.sit(sitting.but(told=(*sitting.told, scene.exercise.id)))
            if apply:
                with stage.session() as session, stage.reporter.step("Apply the solution"):
                    scene.run(session, scene.exercise.folder / "solution.yml")
        return stage.reporter.result

    def stop(self, *, yes: bool = False, keep: bool = False, timeout: float = 600) -> Result:
        """Put the lab back, and prove it. Without consent, only what the exercise itself did is undone.

        With `keep`, the exercise ends and the lab stays as it is.
        """
        with self._stage(timeout) as stage:
            if not (sitting := stage.progress.sitting):
                stage.reporter.note("No exercise is running.")
                return stage.reporter.result
            if sitting.is_open_exam and sitting.started:
                try:
                    self._hand_in(stage, sitting)
                except (TaskError, InputError) as error:
                    Consent(yes, self._ask).require(f"The exam would end with no score. {error.message}", ())
            if not keep:
                self._put_back(stage, sitting, Consent(yes, self._ask))
            stage.progress.sit(None)
            stage.way_back(sitting).forget(stage.reporter)
            stage.reporter.note(f"The {sitting.kind} has ended, and the lab {'stays as it is' if keep else 'works'}.")
        return stage.reporter.result

    def test(
        self, *names: str, seed: int | None = None, rounds: int = 1, yes: bool = False, timeout: float = 600
    ) -> Result:
        """Prove exercises; with no name, all that suit the lab. One that fails is no error here: see its `test`."""
        with self._stage(timeout) as stage:
            prove_exercises(stage, names, _or_any(seed), rounds, Consent(yes, self._ask))
        return stage.reporter.result

    def write_results(self, file: str | os.PathLike[str], student: str) -> Result:
        """The best score in each exercise, and every exam, for an instructor."""
        with self._stage() as stage:
            write_results(Path(file), student, stage.progress.results)
        return stage.reporter.result

    @contextmanager
    def _stage(self, seconds: float = 600) -> Iterator[Stage]:
        with self._access.reporting("exercise") as reporter:
            yield Stage(self._access, reporter, seconds)

    def _begin(
        self,
        stage: Stage,
        kind: Literal["exercise", "exam"],
        exercises: Sequence[Exercise],
        offer: LabOffer,
        seed: int,
        yes: bool,
        minutes: int = 0,
    ) -> Sitting:
        way_back, ids = WayBack.new(self._access), tuple(exercise.id for exercise in exercises)
        lab, way = offer.variables(seed), (way_back.kind, way_back.name)
        sitting = Sitting(kind=kind, ids=ids, seed=seed, lab=lab, way_back=way, minutes=minutes)
        for scene in stage.scenes(sitting):
            scene.look_for_mistakes()
        harm = "changes, and may break," if any(exercise.about.alone for exercise in exercises) else "changes"
        question = f"The {kind} {harm} {self._access.inventory.title}. A {way_back.kind} is made first, as a way back."
        Consent(yes, self._ask).require(question, offer.existing.members)
        way_back.keep(stage.reporter, stage.seconds)
        secrecy.silence(stage.reporter.log)
        try:
            with stage.reporter.step("Set the scene"):
                return stage.set_scenes(sitting)
        except TaskError as error:
            stop = self._access.inventory.command("exercise stop")
            raise TaskError(
                f"{error.message}\nThe scene is only partly set. `{stop}` clears it.", error.hosts
            ) from None

    def _running(self, stage: Stage, command: str | None = None) -> Sitting:
        """`command` is one that an exam does not allow."""
        say = self._access.inventory.command
        if not (sitting := stage.progress.sitting):
            raise InputError(f"No exercise is running. `{say('exercise start', 'ID')}` starts one.")
        if not sitting.started or sitting.kind == "test":
            raise InputError(f"The scene was never fully set. `{say('exercise stop')}` clears it.")
        if command and sitting.is_open_exam:
            raise InputError(f"An exam has no {command} until it is handed in: {say('exercise exam', '--finish')}")
        return sitting

    def _scene(self, stage: Stage, sitting: Sitting, name: str | None) -> Scene:
        if name not in sitting.ids and (name or len(sitting.ids) > 1):
            raise InputError(f"Name one that is running: {', '.join(sitting.ids)}.")
        return Scene(self._access, stage.catalogue.find(name or sitting.ids[0]), sitting)

    def _graded(self, stage: Stage, scenes: Sequence[Scene]) -> list[ExerciseInfo]:
        with stage.session(allow_unreachable=True, reads_only=True) as session:
            if not session.fleet:
                raise session.unreachable_error()
            with stage.reporter.step("Check"):
                graded = [(scene.exercise.info, scene.grade(session)) for scene in scenes]
            infos = [replace(info, checks=checks, score=score_of(checks)) for info, checks in graded]
            stage.reporter.record(exercises=tuple(infos), unchecked=tuple(session.unreachable.values()))
        return infos

    def _hand_in(self, stage: Stage, sitting: Sitting) -> None:
        time, infos = sitting.exam, self._graded(stage, stage.scenes(sitting))
        unchecked = [
            (i.id, one.got) for i in infos for one in i.checks if i.score is None and one.status == "unchecked"
        ]
        lines = "\n".join(f"{name}: {why}" for name, why in unchecked)
        if unchecked and (stage.reporter.result.unchecked or NO_API in lines):
            raise TaskError(f"The lab does not answer, so the exam is not handed in:\n{lines}")
        if unchecked:  # An answer can be so far off that its check cannot run. That must not cost the other answers.
            stage.reporter.note(f"These could not be checked, and earn nothing:\n{lines}", warning=True)
        domains = exam.by_domain([(info.domain, info.score or 0) for info in infos])
        result = ExamResult(
            score=exam.overall(domains),
            domains=domains,
            minutes=time.minutes,
            minutes_used=time.minutes_used,
            was_told=bool(sitting.told),
            time=datetime.now(UTC),
        )
        stage.progress.hand_in(sitting, result)
        stage.reporter.record(exam=replace(time, score=result.score, domains=domains))

    def _put_back(self, stage: Stage, sitting: Sitting, consent: Consent) -> None:
        way_back, stop = stage.way_back(sitting), self._access.inventory.command("exercise stop", "--yes")
        known = [name for name in sitting.ids if name in stage.catalogue.ids]
        scenes = stage.scenes(sitting) if len(known) == len(sitting.ids) else []
        can_undo = bool(scenes) and not any(scene.exercise.about.needs_rollback for scene in scenes)
        if not can_undo or way_back.kind == "checkpoint":
            otherwise = "\nIf not, only what the exercise itself did is undone." if can_undo else ""
            try:
                consent.require(way_back.loss + otherwise, ())
            except ConsentError:
                if not can_undo:
                    raise
            else:
                stage.go_back(sitting)
                return
        try:
            with stage.reporter.step("Undo the exercise"):
                replace(stage, reporter=(quiet := stage.reporter.muted())).undo(scenes)
            stage.reporter.record(checks=quiet.result.checks)
        except (ClusterError, TaskError):
            try:
                consent.require(f"Undoing the exercise has not left a cluster that works. {way_back.loss}", ())
            except ConsentError:
                raise ClusterError(f"The cluster does not work yet. `{stop}` takes it back to the start.") from None
            way_back.take(stage.reporter, stage.seconds)


def _or_any(seed: int | None) -> int:
    return secrets.randbelow(10**6) if seed is None else seed
