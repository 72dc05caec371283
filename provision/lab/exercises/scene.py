"""One exercise on one lab: set it up, grade it, solve it and take it down."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path

import yaml

from provision.engine.reporter import Reporter
from provision.engine.scope import RunOptions, RunVariables, Scope
from provision.engine.steps import Play, Step
from provision.exercises.checks import check, checks_in, without_moot_rules
from provision.exercises.format import Exercise
from provision.exercises.progress import Sitting
from provision.files.package import script_in
from provision.lab.access import Access
from provision.lab.exercises.cluster_tasks import cluster_tasks
from provision.lab.playing import Playbooks
from provision.lab.session import Session
from provision.model.documents import Document
from provision.model.errors import InputError, ProvisionError
from provision.model.paths import ADMIN_CONF, KUBECTL
from provision.model.practice import ExerciseInfo, GradedCheck
from provision.model.result import Event, TaskFinished
from provision.remote.fleet import in_parallel
from provision.remote.pace import poll
from provision.remote.shell import failure
from provision.tasks import TASKS

_STASHES = "/var/lib/provision/exercises"
_CHECKS = ("check", "check_cluster")
_API_SECONDS = 240
# A student may have changed root's own kubeconfig, or its namespace.
_ENVIRONMENT = {"KUBECONFIG": ADMIN_CONF, "KUBERC": "off"}


@dataclass(frozen=True)
class Scene:
    access: Access
    exercise: Exercise
    sitting: Sitting

    @cached_property
    def variables(self) -> Document:
        own = {
            "stash": f"{_STASHES}/{self.sitting.way_back[1]}-{self.exercise.id}",
            "namespace": self.exercise.about.namespace,
        }
        given, picked = self.sitting.lab | own, self.exercise.picked(self.sitting.seed)
        if taken := sorted(given.keys() & picked.keys()):
            raise InputError(f"{self.exercise.folder}: provision sets {taken[0]} itself. Give `vary` another name.")
        return given | picked

    @property
    def with_task(self) -> ExerciseInfo:
        return replace(self.exercise.info, task=self.exercise.task(self.variables))

    @property
    def hints(self) -> list[str]:
        return [self.exercise.filled_in(hint, self.variables) for hint in self.exercise.about.hints]

    def look_for_mistakes(self) -> None:
        """In all of its files, before anything is changed."""
        _ = self.with_task, self.hints, self.solution_in_words()
        for stem in ("setup", "undo", "also-right", "near-miss"):
            for path in self.exercise.playbooks(stem):
                self._read(path)
        path = self.exercise.folder / "check.yml"
        names = [name for name, _ in self._expected_checks(self._read(path))]
        if not names or len(set(names)) < len(names) or set(names) & set(_CHECKS):
            raise InputError(f"{path} needs at least one task `check`, and each needs a name of its own.")

    def set_up(self, session: Session) -> None:
        self._on_every_node(session, shlex.join(["keep", *self.exercise.about.keep]), "keep the exercise's files")
        if namespace := self.exercise.about.namespace:
            # No pod is admitted before the namespace has its account.
            script = (
                f"k create namespace {namespace}\n"
                f"until k -n {namespace} get serviceaccount default 2> /dev/null; do sleep 0.2; done"
            )
            self._on_the_api(session, script, f"make the namespace {namespace}")
        self.run(session, self.exercise.folder / "setup.yml")

    def undo(self, session: Session) -> None:
        self._on_every_node(session, "put_back", "put the exercise's files back")
        for path in self.exercise.playbooks("undo"):
            self.run(session, path)
        if namespace := self.exercise.about.namespace:
            kubectl = session.observer.kubectl
            poll(lambda: kubectl("get", "--raw=/readyz"), lambda answer: answer.ok, _API_SECONDS, every=1)
            # Few of a student's pods end when they are asked to, and each would cost half a minute.
            script = (
                f"k delete namespace {namespace} --ignore-not-found --wait=false\n"
                f"k -n {namespace} delete pods --all --force --wait=false"
            )
            self._on_the_api(session, script, f"delete the namespace {namespace}")
        self._on_every_node(session, 'rm -rf "$STASH"', "forget the exercise's files")

    def wait_until_gone(self, session: Session) -> None:
        if namespace := self.exercise.about.namespace:
            script = f"k delete namespace {namespace} --ignore-not-found --timeout {_API_SECONDS}s"
            self._on_the_api(session, script, f"delete the namespace {namespace}")

    def run(self, session: Session, path: Path, finished: list[TaskFinished] | None = None) -> None:
        """Unseen, since the tasks' names tell what they do."""

        def listen(event: Event) -> None:
            if isinstance(event, TaskFinished) and finished is not None:
                finished.append(event)

        unseen = replace(session, reporter=Reporter(listen, session.reporter.log, session.reporter.command))
        playbooks = self._read(path, unseen)
        if {host for play in playbooks.plays for host in play.hosts} & session.unreachable.keys():
            raise session.unreachable_error()
        playbooks.run_in(unseen)

    def grade(self, session: Session) -> tuple[GradedCheck, ...]:
        path, finished, obstacle = self.exercise.folder / "check.yml", list[TaskFinished](), ""
        expected = list(self._expected_checks(self._read(path)))
        try:
            self.run(session, path, finished)
        except ProvisionError as error:
            obstacle = error.message.partition("\n")[0]
        checks = checks_in(finished)
        ended = {one.name for one in checks} | {e.record.task for e in finished if e.record.status == "skipped"}
        obstacle = obstacle or "its task failed"
        checks += [
            GradedCheck(name, weight, "unchecked", "", obstacle) for name, weight in expected if name not in ended
        ]
        return tuple(without_moot_rules(checks))

    def solution_in_words(self) -> str:
        playbooks = self._read(self.exercise.folder / "solution.yml")
        steps = [(play, self._as_typed(play, step)) for play, step in _written_steps(playbooks)]
        parts = [self.exercise.filled_in(self.exercise.about.explanation, self.variables)]
        for hosts, own in groupby(steps, lambda pair: ", ".join(pair[0].hosts)):
            if texts := [text for _, text in own if text]:
                parts.append("\n".join([f"# On {hosts}, as root:", *texts]))
        return "\n\n".join(filter(None, parts))

    def _as_typed(self, play: Play, step: Step) -> str:
        scope, arguments = self._scope(play, step), dict(step.written)
        with suppress(Exception):  # A template may need what only a run knows.
            if step.false_condition(scope):
                return ""
            arguments = {key: step.rendered(key, scope) for key in arguments}
        comment = "" if step.name == step.task.name else f"# {step.name_for(scope)}\n"
        if step.task.name == "repair_cluster":
            return f"{comment}# On your own computer: provision doctor --fix"
        if step.task.free_form and "cmd" in arguments:
            return comment + str(getattr(arguments["cmd"], "shown", arguments["cmd"])).strip()
        written = yaml.safe_dump(
            {step.task.name: {key: str(value) for key, value in arguments.items()}}, sort_keys=False
        )
        return comment + "\n".join(f"# {line}" for line in written.splitlines())

    def _expected_checks(self, playbooks: Playbooks) -> Iterator[tuple[str, int]]:
        """The name and the weight of each, to tell of those that never ran."""
        for play, step in _written_steps(playbooks):
            if step.task.name in _CHECKS:
                weight = str(step.written.get("weight", 1))
                yield step.name_for(self._scope(play, step)), int(weight) if weight.isdecimal() else 1

    def _scope(self, play: Play, step: Step) -> Scope:
        return RunVariables(self.access.inventory, self._options).scope(play, step.around, play.hosts[0])

    @property
    def _options(self) -> RunOptions:
        return RunOptions(self.variables, environment=_ENVIRONMENT)

    def _read(self, path: Path, session: Session | None = None) -> Playbooks:
        tasks = {**TASKS, check.name: check, **cluster_tasks(session)}
        return Playbooks.checked(self.access, [path], self._options, tasks)

    def _on_every_node(self, session: Session, command: str, what: str) -> None:
        script = script_in("lab.exercises", "scene.sh", STASH=self.variables["stash"]) + command
        in_parallel(lambda host: session.fleet[host.name].run(script, log_as=what), session.inventory.nodes)

    def _on_the_api(self, session: Session, script: str, what: str) -> None:
        whole = f'k() {{ {KUBECTL} "$@"; }}\n{script}'
        output = session.observer.kubectl.shell.run(whole, timeout=_API_SECONDS + 30, check=False, log_as=what)
        if not output.ok:
            raise failure(output, what)


def _written_steps(playbooks: Playbooks) -> list[tuple[Play, Step]]:
    return [(play, step) for play in playbooks.plays if play.hosts for step in play.steps if not step.is_implied]
