"""`exercise test`: prove that an exercise can be solved, cannot be passed for nothing, and leaves the lab healthy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from provision.exercises.checks import score_of
from provision.exercises.format import Exercise
from provision.exercises.needs import LabOffer
from provision.exercises.progress import Sitting
from provision.lab.consent import Consent
from provision.lab.exercises.scene import Scene
from provision.lab.exercises.stage import Stage
from provision.lab.exercises.way_back import WayBack
from provision.model.errors import ClusterError, InputError, TaskError
from provision.model.practice import ExerciseInfo, GradedCheck
from provision.remote.pace import poll

_SECONDS_TO_TAKE_EFFECT = 180
_SECONDS_FOR_A_NEAR_MISS = 5


def prove_exercises(stage: Stage, ids: Sequence[str], seed: int, rounds: int, consent: Consent) -> None:
    stage.refuse_if_taken()
    exercises = [stage.catalogue.find(name) for name in ids or stage.catalogue.ids]
    tester = _Tester(stage, stage.offer(), WayBack.new(stage.access))
    lacking = {one.id: f"It {'; it '.join(lacks)}." for one in exercises if (lacks := list(tester.offer.lacks(one)))}
    if len(lacking) == len(exercises):
        raise InputError("\n".join(f"{name} cannot run on this lab. {why}" for name, why in lacking.items()))
    for exercise in (one for one in exercises if one.id not in lacking):
        Scene(stage.access, exercise, tester.sitting(exercise, seed)).look_for_mistakes()
    question = (
        f"This plays exercises on {stage.access.inventory.title}, and undoes all else that is done there meanwhile."
    )
    consent.require(question, tester.offer.existing.members)
    tester.way_back.keep(stage.reporter, stage.seconds)
    for exercise in exercises:
        why = lacking.get(exercise.id)
        info = replace(exercise.info, test="skipped", problem=why) if why else tester.test(exercise, seed, rounds)
        stage.reporter.record(exercises=(*stage.reporter.result.exercises, info))
    tester.way_back.forget(stage.reporter)


@dataclass(frozen=True)
class _Tester:
    stage: Stage
    offer: LabOffer
    way_back: WayBack

    def sitting(self, exercise: Exercise, seed: int) -> Sitting:
        way_back = self.way_back.kind, self.way_back.name
        return Sitting(kind="test", ids=(exercise.id,), seed=seed, lab=self.offer.variables(seed), way_back=way_back)

    def test(self, exercise: Exercise, seed: int, rounds: int) -> ExerciseInfo:
        """Each answer gets a fresh scene, and the next seed. With None, the student gives up."""
        answers: list[Path | None] = [exercise.folder / "solution.yml"] * rounds
        answers += [*exercise.playbooks("also-right"), *exercise.playbooks("near-miss")]
        if exercise.about.alone and not (exercise.about.needs_rollback or exercise.playbooks("near-miss")):
            answers.append(None)
        quiet, problem = replace(self.stage, reporter=self.stage.reporter.muted()), None
        try:
            with self.stage.reporter.step(exercise.id):
                for number, answer in enumerate(answers):
                    problem = f"With seed {seed + number}, {answer.name if answer else 'left unsolved'}"
                    self.stage.reporter.progress(problem)
                    is_last = number == len(answers) - 1
                    self._play(quiet, self.sitting(exercise, seed + number), answer, is_last)
        except (ClusterError, TaskError, InputError) as error:
            problem = f"{problem}: {error.message}"
            self.stage.reporter.note(problem, warning=True)
            self._recover(quiet)
            return replace(exercise.info, test="failed", problem=problem)
        return replace(exercise.info, test="passed")

    def _play(self, stage: Stage, sitting: Sitting, answer: Path | None, is_last: bool) -> None:
        (scene,) = stage.scenes(stage.set_scenes(sitting))
        with stage.session() as session:
            if amiss := [one for one in scene.grade(session) if one.status != ("wrong" if one.weight else "passed")]:
                raise TaskError(f"after setup.yml the score has to be 0, with every rule kept.\n{_listed(amiss)}")
            if answer:
                scene.run(session, answer)
                is_right = not answer.name.startswith("near-miss")
                seconds = _SECONDS_TO_TAKE_EFFECT if is_right else _SECONDS_FOR_A_NEAR_MISS
                checks = poll(lambda: scene.grade(session), lambda seen: score_of(seen) == 100, seconds, every=1)
                if (score := score_of(checks)) is None or (score == 100) != is_right:
                    raise TaskError(f"the score has to be {'' if is_right else 'less than '}100.\n{_listed(checks)}")
        about = scene.exercise.about
        if about.needs_rollback:
            stage.go_back(sitting)
        else:
            stage.undo([scene], prove=is_last or about.alone)
        stage.progress.sit(None)

    def _recover(self, stage: Stage) -> None:
        sitting = stage.progress.sitting
        assert sitting
        stage.go_back(sitting)
        stage.progress.sit(None)


def _listed(checks: Sequence[GradedCheck]) -> str:
    return "\n".join(f"{one.name}: {one.status}; expected {one.expected}, got {one.got}" for one in checks)
