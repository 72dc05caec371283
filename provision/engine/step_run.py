"""One task on one host: its condition, its loop, its retries, and what its result counts as."""

import difflib
import shlex
import time
import traceback
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError

from provision.engine.apply import Applier, Planned
from provision.engine.problems import HIDDEN, WAY_OUT
from provision.engine.reporter import Reporter
from provision.engine.scope import RunVariables, Scope, VariableError
from provision.engine.steps import Action, Play, Step
from provision.engine.target import LOGIN_USER, AsUser, Target
from provision.engine.task import Values, Work
from provision.engine.templates import NeedsAnsible, holds, render
from provision.files.yaml_file import explain
from provision.model.change import Change, Wait, WriteFile
from provision.model.errors import InputError, ProvisionError, TaskError
from provision.model.result import Changed, ChangeRecord, Output, TaskOutput
from provision.model.secrets import redact
from provision.model.snapshot import Snapshot
from provision.remote.local import LOCALHOST, THIS_COMPUTER, LocalShell
from provision.remote.shell import ScriptRunner

Provided = Mapping[str, Callable[[str], object]]
"""For each parameter that a task may ask for, besides `host` and `snapshot`: its value on a host."""


@dataclass(frozen=True)
class TaskResult:
    host: str
    values: Values
    """What `register` keeps."""
    error: ProvisionError | None = None
    is_ignored: bool = False
    notifies: tuple[str, ...] = ()

    @property
    def changed(self) -> bool:
        return bool(self.values.get("changed"))


def command_values(output: Output | None) -> Values:
    """What Ansible registers of a command."""
    values: Values = {"rc": output.status if output else 0}
    for name in ("stdout", "stderr"):
        text = getattr(output, name, b"").decode(errors="surrogateescape").rstrip("\r\n")
        values |= {name: text, f"{name}_lines": text.splitlines()}
    return values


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
class StepRun:
    applier: Applier
    variables: RunVariables
    provided: Provided
    play: Play
    step: Step
    host: str
    snapshot: Callable[[], Snapshot]
    of_play: Mapping[str, Any] = field(default_factory=dict)
    """The variables that change as the play goes."""
    _error: ProvisionError | None = None
    _is_hidden: bool = False
    _last_summary: str = ""

    def result(self) -> TaskResult:
        step, values, is_ignored, notifies = self.step, {}, False, ()
        try:
            with blaming(step, self.host):
                scope = self._scope()
                self._is_hidden = step.around.says("no_log")  # In case it cannot be worked out.
                self._is_hidden = step.around.flag("no_log", scope)
                is_ignored = step.around.flag("ignore_errors", scope)
                with self.applier.reporter.log.muted() if self._is_hidden else nullcontext():
                    values = self._loop(scope)
                if values["changed"] and not values.get("failed"):
                    notifies = tuple(render(list(step.around.notify), self._scope()))
        except (TaskError, InputError) as error:
            values = self._failure(error)
        self._remember(values)
        error_shown = self._error if values.get("failed") else None
        if error_shown and self._is_hidden:
            error_shown = TaskError(f"{self.host}: {step.name} failed {HIDDEN}.", [self.host])
        return TaskResult(self.host, values, error_shown, is_ignored, notifies)

    def planned(self) -> list[Planned]:
        """What a task that decides from the facts alone would change."""
        with blaming(self.step, self.host):
            arguments = self.step.arguments(self._scope())
        with self._in_the_task():
            changes = list(self._work(self.host, arguments, None))
        return [self._planned(change, self.host, self.step.name, self.applier) for change in changes]

    def _scope(self, *first: Mapping[str, Any]) -> Scope:
        return self.variables.scope(self.play, self.step.around, self.host, *first, self.of_play)

    def _remember(self, values: Values) -> None:
        remember(self.variables, self.step, self.host, values)

    def _loop(self, scope: Scope) -> Values:
        if (turns := self.step.turns(scope)) is None:
            return self._turn({})
        control, results = self.step.keys.loop_control, []
        for number, turn in enumerate(turns):
            time.sleep(control.pause if number else 0)
            results.append(self._turn(turn) | turn)
            self._remember(results[-1])
        values: Values = {"results": results, "changed": any(result["changed"] for result in results)}
        values["skipped"] = all(result.get("skipped") for result in results)
        if any(result.get("failed") for result in results):
            return values | {"failed": True, "msg": "One or more items failed"}
        return values | {"failed": False, "msg": "All items skipped" if values["skipped"] else "All items completed"}

    def _turn(self, turn: Mapping[str, Any]) -> Values:
        try:
            with blaming(self.step, self.host):
                if condition := self.step.false_condition(self._scope(turn)):
                    return {"changed": False, "skipped": True, "false_condition": condition}
                return self._until(turn)
        except (TaskError, InputError) as error:
            return self._failure(error)

    def _until(self, turn: Mapping[str, Any]) -> Values:
        keys = self.step.keys
        if not keys.until and keys.retries is None:
            return self._attempt(turn)
        retries, delay = (float(render(text, self._scope(turn))) for text in (keys.retries or "3", keys.delay))
        for attempt in range(1, int(retries) + 2):
            time.sleep(delay if attempt > 1 else 0)
            values = self._attempt(turn) | {"attempts": attempt}
            scope = self._with_result(turn, values)
            if values.get("skipped") or (self._all_hold(keys.until, scope) if keys.until else not values["failed"]):
                return values
            self.applier.reporter.progress(f"{self.host}: {self.step.name} (trying again)")
        last = f"\n{self._error.message}" if values["failed"] and self._error else ""
        self._error = TaskError(f"{self.host}: {self.step.name}: gave up after {attempt} tries.{last}", [self.host])
        return values | {"failed": True, "attempts": int(retries)}

    def _attempt(self, turn: Mapping[str, Any]) -> Values:
        step, keys, scope, reporter = self.step, self.step.keys, self._scope(turn), self.applier.reporter
        on = str(step.around.setting("delegate_to", scope) or self.host)
        name, made = self._name(scope), list[ChangeRecord]()
        # What a task tells of its changes waits for the verdict, if that can differ.
        may_differ = bool(step.task.target_parameter or keys.changed_when or keys.failed_when)

        def on_change(record: ChangeRecord) -> None:
            made.append(record)
            if not may_differ:
                reporter.emit(Changed(record))

        fleet = self._fleet(on, scope)
        on = on if on in fleet else LOCALHOST
        applier = replace(self.applier, fleet=fleet, on_change=on_change, reporter=self._reporter())
        check = step.around.flag("check_mode", scope, self.variables.options.check)
        target = Target(on, fleet[on], scope, step.around.folders, check, self.variables.options.verbosity)
        try:
            values = {"failed": False, **self._carry_out(applier, target, name)}
            values.setdefault("changed", bool(made))
            if values["failed"]:
                self._error = TaskError(redact(f"{self.host}: {name}: {values.get('msg', 'failed')}"), [self.host])
        except TaskError as error:
            if not error.output:
                values = self._failure(error) | {"changed": bool(made)}
            else:
                values = self._failure(error) | command_values(error.output) | {"changed": step.task.free_form}
        was_failed = values["failed"]
        if keys.changed_when and not values.get("skipped"):
            values["changed"] = self._all_hold(keys.changed_when, self._with_result(turn, values))
        if keys.failed_when and not values.get("skipped"):
            verdict = self._all_hold(keys.failed_when, self._with_result(turn, values))
            values["failed"] = values["failed_when_result"] = verdict
            if verdict and not was_failed:
                self._error = TaskError(f"{self.host}: {name}: failed_when is true.", [self.host])
        if values["changed"] and may_differ:
            summary = HIDDEN if self._is_hidden else self._last_summary or name
            for record in made or ([] if values["failed"] else [ChangeRecord(on, name, summary)]):
                reporter.emit(Changed(record))
        if "shown" in values:
            self._show(name, self._label(turn, scope) + values.pop("shown"))
        return values

    def _reporter(self) -> Reporter:
        """A change's notes and waits may quote a secret."""
        return self.applier.reporter.muted() if self._is_hidden else self.applier.reporter

    def _carry_out(self, applier: Applier, target: Target, name: str) -> Values:
        if target.check_mode and isinstance(target.shell, AsUser) and target.shell.lacks_its_user():
            return {"changed": True}  # An earlier task would have made the account.
        work = self._work(target.name, self.step.arguments(target.variables, target.expand), target)
        if not self.step.task.target_parameter:
            with self._in_the_task():
                work = _all_at_once(work)
        output = None
        while True:
            with self._in_the_task():
                try:
                    change = work.send(output)
                except StopIteration as end:
                    return dict(end.value)
            output = self._make(applier, self._planned(change, target.name, name, applier), target)

    def _make(self, applier: Applier, planned: Planned, target: Target) -> Output | None:
        change, self._last_summary = planned.change, planned.record.summary
        if self.step.around.flag("diff", target.variables, self.variables.options.diff):
            self._show(planned.record.task, _difference(change, applier.fleet[planned.record.host]))
        if not target.check_mode:
            return applier.apply_one(planned)
        if not isinstance(change, Wait) and applier.is_needed(planned) and applier.on_change:
            applier.on_change(planned.record)
            applier.foreseen.extend([change.predict] if change.predict else [])
        return None

    def _work(self, on: str, arguments: Values, target: Target | None) -> Work:
        task = self.step.task
        if task.needs and on == LOCALHOST and on not in self.applier.fleet:
            raise ValueError("this task cannot run on this computer")
        snapshot = self.snapshot()
        provided = {"host": snapshot.hosts.get, "snapshot": lambda _: snapshot, **self.provided}
        given = {name: provided[name](on) for name in task.needs}
        return task(**given, **arguments, **({task.target_parameter: target} if task.target_parameter else {}))

    def _planned(self, change: object, on: str, name: str, applier: Applier) -> Planned:
        if not isinstance(change, Change):
            raise TaskError(f"{self.host}: {name} yielded {change!r}, which is not a Change.", [self.host])
        if (change.on or on) not in applier.fleet:
            raise TaskError(f"{self.host}: {name} wants to run on {change.on}, which no play names.", [self.host])
        record = ChangeRecord(change.on or on, name, HIDDEN if self._is_hidden else change.summary)
        return Planned(record, change, change.why or self.step.task.why)

    def _fleet(self, on: str, scope: Scope) -> Mapping[str, ScriptRunner]:
        around, fleet = self.step.around, self.applier.fleet
        environment = around.environment(scope)
        if on in fleet:
            user = around.setting("become_user", scope) if around.flag("become", scope, True) else LOGIN_USER
            return ChainMap({on: AsUser(fleet[on], None if user in (None, "root") else str(user), environment)}, fleet)  # type: ignore[arg-type]
        if on not in THIS_COMPUTER:
            raise ValueError(f"delegate_to: {on} is not a host with a role in the inventory, or cannot be reached")
        # What a play says for its nodes is not meant for the task that it delegates here.
        for keys in around.keywords if self.host == LOCALHOST else [self.step.keys]:
            if self.step.keys.become is not False and (keys.become is True or keys.become_user):
                raise ValueError("become: on this computer, tasks run only as you")
        return {LOCALHOST: AsUser(LocalShell(around.folders.playbook, self.applier.reporter.log), None, environment)}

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

    def _failure(self, error: ProvisionError) -> Values:
        self._error = error
        return {"changed": False, "failed": True, "msg": error.message.removeprefix(f"{self.host}: ")}

    def _with_result(self, turn: Mapping[str, Any], values: Values) -> Scope:
        register = self.step.keys.register_
        return self._scope(turn, {register: values} if register else {}, values.get("ansible_facts", {}))

    def _all_hold(self, conditions: tuple[str, ...], scope: Scope) -> bool:
        return all(holds(condition, scope) for condition in conditions)

    def _name(self, scope: Scope) -> str:
        return self.step.name if self._is_hidden else name_of(self.step, scope)

    def _label(self, turn: Mapping[str, Any], scope: Scope) -> str:
        control = self.step.keys.loop_control
        return f"({turn[control.loop_var] if control.label is None else render(control.label, scope)}) " if turn else ""

    def _show(self, name: str, text: str) -> None:
        if text:
            self.applier.reporter.emit(TaskOutput(self.host, name, HIDDEN if self._is_hidden else text))

    @property
    def is_hidden(self) -> bool:
        return self._is_hidden


def name_of(action: Action, variables: Mapping[str, Any]) -> str:
    try:
        return str(render(action.name, variables))
    except Exception:  # As in Ansible, a name need not be a sound template.
        return action.name


def remember(variables: RunVariables, step: Step, host: str, values: Values) -> None:
    memory = variables.memory[host]
    for result in () if values.get("failed") else values.get("results", [values]) if step.keys.loops else [values]:
        memory.learn(result)
    if step.keys.register_:
        memory.assigned[step.keys.register_] = values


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
