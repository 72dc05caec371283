"""One task on one host: its condition, its loop, its retries, and what its result counts as."""

import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from provision.engine.apply import Applier
from provision.engine.attempt import Attempt, Provided, blaming
from provision.engine.problems import HIDDEN
from provision.engine.scope import RunVariables, Scope
from provision.engine.steps import Play, Step
from provision.engine.task import Values
from provision.engine.templates import holds, render
from provision.model.errors import InputError, ProvisionError, TaskError
from provision.model.result import Changed, ChangeRecord, Output
from provision.model.secrets import redact
from provision.model.snapshot import Snapshot


@dataclass(frozen=True)
class TaskResult:
    host: str
    values: Values
    """What `register` keeps."""
    error: ProvisionError | None = None
    is_ignored: bool = False
    is_hidden: bool = False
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
    _errors: list[ProvisionError] = field(default_factory=list)
    """One for each turn of its loop that has failed."""
    _is_hidden: bool = False

    def result(self) -> TaskResult:
        step, is_ignored, notifies = self.step, False, ()
        self._is_hidden = step.around.says("no_log")  # In case it cannot be worked out.
        try:
            with blaming(step, self.host):
                scope = self._scope()
                self._is_hidden, is_ignored = (step.around.flag(key, scope) for key in ("no_log", "ignore_errors"))
                with self.applier.reporter.log.muted() if self._is_hidden else nullcontext():
                    values = self._loop(scope)
                if values["changed"] and not self._errors:
                    notifies = tuple(render(list(step.around.notify), self._scope()))
        except (TaskError, InputError) as error:
            self._errors.append(error)
            values = self._failed(error)
        remember(self.variables, step, self.host, values)
        return TaskResult(self.host, values, self._error(), is_ignored, self._is_hidden, notifies)

    def attempt(self, turn: Mapping[str, Any]) -> Attempt:
        known = (self.step, self.host, self._scope(turn), self.snapshot(), self._is_hidden)
        return Attempt(self.applier, self.variables.options, self.provided, *known)

    def _error(self) -> ProvisionError | None:
        if self._errors and self._is_hidden:
            return TaskError(f"{self.host}: {self.step.name} failed {HIDDEN}.", [self.host])
        if len(self._errors) > 1:
            return TaskError("\n".join(error.message for error in self._errors), [self.host])
        return next(iter(self._errors), None)

    def _loop(self, scope: Scope) -> Values:
        if (turns := self.step.turns(scope)) is None:
            return self._turn({})
        results = []
        for number, turn in enumerate(turns):
            time.sleep(self.step.keys.loop_control.pause if number else 0)
            results.append(self._turn(turn) | turn)
            remember(self.variables, self.step, self.host, results[-1])  # The next turn may read it.
        values: Values = {"results": results, "changed": any(result["changed"] for result in results)}
        values |= {"skipped": all(result.get("skipped") for result in results), "failed": bool(self._errors)}
        return values | {"msg": "One or more items failed" if self._errors else "All items completed"}

    def _turn(self, turn: Mapping[str, Any]) -> Values:
        try:
            with blaming(self.step, self.host):
                if condition := self.step.false_condition(self._scope(turn)):
                    return {"changed": False, "skipped": True, "false_condition": condition}
                values, error = self._until(turn)
        except (TaskError, InputError) as raised:
            values, error = self._failed(raised), raised
        self._errors += [error] if error else []
        return values

    def _until(self, turn: Mapping[str, Any]) -> tuple[Values, ProvisionError | None]:
        keys = self.step.keys
        if not keys.until and keys.retries is None:
            return self._judged(turn)
        retries, delay = (float(render(text, self._scope(turn))) for text in (keys.retries or "3", keys.delay))
        for number in range(1, int(retries) + 2):
            time.sleep(delay if number > 1 else 0)
            values, error = self._judged(turn)
            values["attempts"] = number
            if values.get("skipped") or (self._all_hold(keys.until, turn, values) if keys.until else not error):
                return values, error
            self.applier.reporter.progress(f"{self.host}: {self.step.name} (trying again)")
        problem = f"{self.host}: {self.step.name}: gave up after {number} tries.\n{error.message if error else ''}"
        return values | {"failed": True, "attempts": int(retries)}, TaskError(problem.strip(), [self.host])

    def _judged(self, turn: Mapping[str, Any]) -> tuple[Values, ProvisionError | None]:
        attempt, keys, error = self.attempt(turn), self.step.keys, None
        try:
            values = {"failed": False, **attempt.run()}
            values.setdefault("changed", bool(attempt.made))
        except TaskError as raised:
            error, has_run = raised, bool(raised.output and self.step.task.free_form)
            values = self._failed(raised) | (command_values(raised.output) if raised.output else {})
            values["changed"] = bool(attempt.made) or has_run
        why = values.get("msg", "failed") if values["failed"] else "failed_when is true."
        if keys.changed_when and not values.get("skipped"):
            values["changed"] = self._all_hold(keys.changed_when, turn, values)
        if keys.failed_when and not values.get("skipped"):
            values["failed"] = values["failed_when_result"] = self._all_hold(keys.failed_when, turn, values)
        if values["changed"] and attempt.awaits_verdict:
            whole = attempt.last or ChangeRecord(self.host, attempt.name, attempt.name)
            for record in attempt.made or ([] if values["failed"] else [whole]):
                self.applier.reporter.emit(Changed(record))
        if "shown" in values:
            attempt.show(self._label(turn) + values.pop("shown"))
        if not values["failed"]:
            return values, None
        return values, error or TaskError(redact(f"{self.host}: {attempt.name}: {why}"), [self.host])

    def _failed(self, error: ProvisionError) -> Values:
        return {"changed": False, "failed": True, "msg": error.message.removeprefix(f"{self.host}: ")}

    def _all_hold(self, conditions: tuple[str, ...], turn: Mapping[str, Any], values: Values) -> bool:
        """They see the result as if it were registered already."""
        register = self.step.keys.register_
        scope = self._scope(turn, {register: values} if register else {}, values.get("ansible_facts", {}))
        return all(holds(condition, scope) for condition in conditions)

    def _label(self, turn: Mapping[str, Any]) -> str:
        if not turn:
            return ""
        control = self.step.keys.loop_control
        return f"({turn[control.loop_var] if control.label is None else render(control.label, self._scope(turn))}) "

    def _scope(self, *first: Mapping[str, Any]) -> Scope:
        return self.variables.scope(self.play, self.step.around, self.host, *first, self.of_play)


def remember(variables: RunVariables, step: Step, host: str, values: Values) -> None:
    memory = variables.memory[host]
    for result in () if values.get("failed") else values.get("results", [values]) if step.keys.loops else [values]:
        memory.learn(result)
    if step.keys.register_:
        memory.assigned[step.keys.register_] = values
