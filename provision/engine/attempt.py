"""Ask a task for its changes, once, and make them."""

import difflib
import shlex
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

from pydantic import ValidationError

from provision.engine.apply import Applier, Planned
from provision.engine.problems import HIDDEN, WAY_OUT
from provision.engine.scope import RunOptions, Scope, VariableError
from provision.engine.steps import Action, Step
from provision.engine.target import LOGIN_USER, AsUser, Target
from provision.engine.task import Values, Work
from provision.engine.templates import NeedsAnsible
from provision.files.yaml_file import explain
from provision.model.change import Change, Wait, WriteFile
from provision.model.errors import ProvisionError, TaskError
from provision.model.result import Changed, ChangeRecord, Output, TaskOutput
from provision.model.secrets import redact
from provision.model.snapshot import Snapshot
from provision.remote.local import LOCALHOST, THIS_COMPUTER, LocalShell
from provision.remote.shell import ScriptRunner

Provided = Mapping[str, Callable[[str], object]]
"""For each parameter that a task may ask for, besides `host` and `snapshot`: its value on a host."""


@contextmanager
def blaming(action: Action, host: str) -> Iterator[None]:
    """A template can raise anything."""
    try:
        yield
    except ProvisionError:
        raise
    except Exception as error:
        problem = str(error)
        if isinstance(error, ValidationError) and isinstance(action, Step):
            problem = explain(error, action.task.arguments)[1]
        origin = error.origin if isinstance(error, VariableError) else action.origin
        way_out = f"\n{WAY_OUT}" if isinstance(error, NeedsAnsible) or "'ansible_" in problem else ""
        raise TaskError(redact(f"{host}: {action.name}: {problem} ({origin}){way_out}"), [host]) from error


@dataclass
class Attempt:
    applier: Applier
    options: RunOptions
    provided: Provided
    step: Step
    host: str
    scope: Scope
    snapshot: Snapshot
    is_hidden: bool = False
    made: list[ChangeRecord] = field(default_factory=list)
    """In a check, those that would be."""
    last: ChangeRecord | None = None
    """The last change that the task asked for, even if it failed."""

    @cached_property
    def name(self) -> str:
        return self.step.name if self.is_hidden else self.step.name_for(self.scope)

    @cached_property
    def awaits_verdict(self) -> bool:
        """Its changes may turn out not to count, so the caller tells of them."""
        return bool(self.step.task.target_parameter or self.step.keys.changed_when or self.step.keys.failed_when)

    def planned(self) -> list[Planned]:
        """What a task that decides from the facts alone would change."""
        with blaming(self.step, self.host):
            work = self._work()
        with self._in_the_task():
            return [self._planned(change) for change in work]

    def run(self) -> Values:
        """What the task returns."""
        if self._target.check_mode and self._shell.lacks_its_user():
            return {"changed": True}  # An earlier task would have made the account.
        work, output = self._work(), None
        with self._in_the_task():
            work = work if self.step.task.target_parameter else _all_at_once(work)
        while True:
            with self._in_the_task():
                try:
                    change = work.send(output)
                except StopIteration as end:
                    return dict(end.value)
            output = self._make(self._planned(change))

    def show(self, text: str) -> None:
        if text:
            self.applier.reporter.emit(TaskOutput(self.host, self.name, HIDDEN if self.is_hidden else text))

    @cached_property
    def _on(self) -> str:
        on = str(self.step.around.setting("delegate_to", self.scope) or self.host)
        if on not in (*self.applier.fleet, *THIS_COMPUTER):
            raise ValueError(f"delegate_to: {on} is not a host with a role in the inventory, or cannot be reached")
        return on if on in self.applier.fleet else LOCALHOST

    @cached_property
    def _shell(self) -> AsUser:
        around, scope = self.step.around, self.scope
        if self._on in self.applier.fleet:
            user = around.setting("become_user", scope) if around.flag("become", scope, True) else LOGIN_USER
            name = None if user in (None, "root") else str(user)
            return AsUser(self.applier.fleet[self._on], name, around.environment(scope))
        if self.step.task.needs:
            raise ValueError("this task cannot run on this computer")
        # What a play says for its nodes is not meant for the task that it delegates here.
        for keys in around.keywords if self.host == LOCALHOST else [self.step.keys]:
            if self.step.keys.become is not False and (keys.become is True or keys.become_user):
                raise ValueError("become: on this computer, tasks run only as you")
        return AsUser(LocalShell(around.folders.playbook, self.applier.reporter.log), None, around.environment(scope))

    @cached_property
    def _target(self) -> Target:
        check = self.step.around.flag("check_mode", self.scope, self.options.check)
        return Target(self._on, self._shell, self.scope, self.step.around.folders, check, self.options.verbosity)

    @cached_property
    def _applier(self) -> Applier:
        reporter = self.applier.reporter.muted() if self.is_hidden else self.applier.reporter
        fleet = {**self.applier.fleet, self._on: self._shell}
        return replace(self.applier, fleet=fleet, reporter=reporter, on_change=self._record)

    def _work(self) -> Work:
        task, target = self.step.task, self._target
        provided = {"host": self.snapshot.hosts.get, "snapshot": lambda _: self.snapshot, **self.provided}
        given: Values = {name: provided[name](self._on) for name in task.needs}
        given |= {task.target_parameter: target} if task.target_parameter else {}
        return task(**given, **self.step.arguments(self.scope, target.expand))

    def _planned(self, change: object) -> Planned:
        if not isinstance(change, Change):
            raise TaskError(f"{self.host}: {self.name} yielded {change!r}, which is not a Change.", [self.host])
        if change.on and change.on not in (self._on, *self.applier.fleet):
            raise TaskError(f"{self.host}: {self.name} wants to run on {change.on}, which no play names.", [self.host])
        self.last = ChangeRecord(change.on or self._on, self.name, HIDDEN if self.is_hidden else change.summary)
        return Planned(self.last, change, change.why or self.step.task.why)

    def _make(self, planned: Planned) -> Output | None:
        change, applier = planned.change, self._applier
        if self.step.around.flag("diff", self.scope, self.options.diff):
            self.show(_difference(change, applier.fleet[planned.record.host]))
        if not self._target.check_mode:
            return applier.apply_one(planned)
        if not isinstance(change, Wait) and applier.is_needed(planned):
            self._record(planned.record)
            applier.foreseen.extend([change.predict] if change.predict else [])
        return None

    def _record(self, record: ChangeRecord) -> None:
        self.made.append(record)
        if not self.awaits_verdict:
            self.applier.reporter.emit(Changed(record))

    @contextmanager
    def _in_the_task(self) -> Iterator[None]:
        """Tasks may be the user's own code."""
        try:
            yield
        except ProvisionError:
            raise
        except Exception as error:
            if not self.step.task.is_users and (self.step.task.target_parameter or isinstance(error, ValueError)):
                with blaming(self.step, self.host):
                    raise
            self.applier.reporter.log.write(self.host, traceback.format_exc())
            line = traceback.extract_tb(error.__traceback__)[-1]
            raised = f"{type(error).__name__}: {error} ({line.filename}, line {line.lineno})"
            raise TaskError(f"{self.host}: {self.step.name} raised {raised}", [self.host]) from error


def _all_at_once(work: Work) -> Work:
    """A task that decides from the facts is asked for all its changes before the first is made."""
    changes: list[Change] = []
    try:
        while True:
            changes.append(next(work))
    except StopIteration as end:
        values: Values = end.value

    def replay() -> Work:
        for change in changes:  # noqa: UP028 (a list cannot be sent to)
            yield change
        return values

    return replay()


def _difference(change: Change, shell: ScriptRunner) -> str:
    if not isinstance(change, WriteFile) or not isinstance(change.content, str):
        return ""
    old = shell.run(f"head -c 200000 -- {shlex.quote(change.path)}", check=False, log_as="read a file to compare").text
    if "\0" in old + change.content or max(len(old), len(change.content)) > 100_000:
        return "" if old == change.content else f"{change.path} is binary or large, so it is not compared."
    ends = ("\n", "")
    before, after = (
        (text if text[-1:] in ends else f"{text} (no line break)").splitlines() for text in (old, change.content)
    )
    lines = difflib.unified_diff(before, after, change.path, change.path, lineterm="")
    return redact("\n".join(lines))
