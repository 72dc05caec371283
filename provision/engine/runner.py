"""Run plays. `plan` and `run` ask the same tasks for the same changes; only `run` applies them."""

import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, product
from typing import Protocol

from tenacity import RetryCallState, Retrying, retry_if_result, stop_after_delay, wait_exponential

from provision.engine.playbook import Play, Step
from provision.engine.reporter import Reporter
from provision.model.change import Change, Later, NotYetError, Text, Wait
from provision.model.errors import ProvisionError, TaskError
from provision.model.host_facts import HostFacts
from provision.model.result import Changed, ChangeRecord, Output
from provision.model.secrets import redact
from provision.model.snapshot import Snapshot
from provision.remote.fleet import Fleet, in_parallel
from provision.remote.pace import poll
from provision.remote.shell import failure

LEAST_ATTEMPTS = 4  # One download may use up the time for retries.
_LATER_SECONDS = 300
_RETRY_SECONDS = 120


class Facts(Protocol):
    """What tasks decide from. It is read again when a change has outdated it."""

    def hosts(self) -> Mapping[str, HostFacts]: ...

    def snapshot(self) -> Snapshot: ...

    def outdate(self, host: str | None = None, software: bool = True) -> None: ...

    def wait_and_refresh(self) -> None: ...

    def unread(self) -> list[str]: ...


class Guard(Protocol):
    """Ends a wait that is in vain, by raising."""

    def begin(self) -> None: ...

    def look(self) -> None: ...

    def over_change(self, host: str) -> AbstractContextManager[None]: ...


@dataclass(frozen=True)
class Planned:
    record: ChangeRecord
    change: Change
    why: str = ""


@dataclass(frozen=True)
class TaskResult:
    """What one task did on one host."""

    host: str
    task: str
    outputs: tuple[Output, ...]
    """One for each change that was needed."""

    @property
    def changed(self) -> bool:
        return any(output.ok for output in self.outputs)


@dataclass(frozen=True)
class Runner:
    fleet: Fleet
    facts: Facts
    reporter: Reporter
    guard: Guard
    provided: Mapping[str, Callable[[str], object]] = field(default_factory=dict)
    """For each parameter that a task may ask for, besides `host` and `snapshot`: its value on a host."""
    patience: float = 600
    """How many seconds a Wait may take."""
    applied: list[Change] = field(default_factory=list)
    """All that it has changed so far."""

    def plan(self, plays: Iterable[Play], snapshot: Snapshot) -> list[Planned]:
        def needed(play: Play, step: Step, seen: Snapshot, host: str) -> list[Planned]:
            return [planned for planned in self._ask(play, step, seen, host) if self._is_needed(planned)]

        plan: list[Planned] = []
        for play in plays:
            for batch, step in product(play.batches, play.steps):
                for planned in chain.from_iterable(in_parallel(partial(needed, play, step, snapshot), batch)):
                    plan.append(planned)
                    snapshot = planned.change.predict(snapshot) if planned.change.predict else snapshot
        return plan

    def run(self, plays: Iterable[Play]) -> list[TaskResult]:
        results: list[TaskResult] = []
        for together in _at_the_same_time(play for play in plays if play.batches):
            with self.reporter.step(together[-1].name, counts_changes=True, quiet=all(play.quiet for play in together)):
                if len(together) > 1:
                    results += chain.from_iterable(in_parallel(self._run_play, together))
                else:  # In this thread, where Ctrl-C reaches it.
                    results += self._run_play(together[0])
        return results

    def apply(self, changes: Iterable[Planned]) -> tuple[Output, ...]:
        """One after another. Returns the outputs of those that were needed."""
        outputs = []
        for planned in changes:
            if isinstance(planned.change, Wait):
                self._wait(planned.record.host, planned.change)
            elif self._is_needed(planned):
                outputs.append(self._apply(planned))
        return tuple(outputs)

    def _run_play(self, play: Play) -> list[TaskResult]:
        """Each task finishes on all hosts of a batch before the next starts, and sees what the last one changed."""
        results = []
        for batch, step in product(play.batches, play.steps):
            snapshot = self._facts_for(step)
            outputs = in_parallel(self.apply, [self._ask(play, step, snapshot, host) for host in batch])
            results += [TaskResult(host, step.name, own) for host, own in zip(batch, outputs, strict=True)]
        return results

    def _facts_for(self, step: Step) -> Snapshot:
        if "snapshot" in step.task.needs:
            return self.facts.snapshot()
        return Snapshot(self.facts.hosts() if "host" in step.task.needs else {})

    def _ask(self, play: Play, step: Step, snapshot: Snapshot, host: str) -> list[Planned]:
        provided = {"host": snapshot.hosts.get, "snapshot": lambda _: snapshot, **self.provided}
        try:
            needed = {name: provided[name](host) for name in step.task.needs}
            changes = list(step.task(**needed, **step.arguments(play.variables.get(host, {}))))
        except ProvisionError:
            raise
        except Exception as error:  # Tasks may be the user's own code.
            self.reporter.log.write(host, traceback.format_exc())
            line = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{line.filename}, line {line.lineno}"
            raise TaskError(f"{host}: {step.name} raised {type(error).__name__}: {error} ({where})", [host]) from error
        for change in changes:
            if not isinstance(change, Change):
                raise TaskError(f"{host}: {step.name} yielded {change!r}, which is not a Change.", [host])
            if (change.on or host) not in self.fleet:
                raise TaskError(f"{host}: {step.name} wants to run on {change.on}, which no play names.", [host])
        return [
            Planned(ChangeRecord(change.on or host, step.name, change.summary), change, change.why or step.task.why)
            for change in changes
        ]

    def _is_needed(self, planned: Planned) -> bool:
        change = planned.change
        if change.unless is None or isinstance(change.stdin, Later):
            return True
        shell = self.fleet[planned.record.host]
        log_as = f"is it needed to {change.summary}?"
        return not shell.run(change.unless, change.stdin, check=False, use_proxy=change.use_proxy, log_as=log_as).ok

    def _wait(self, host: str, wait: Wait) -> None:
        script, seconds = self._resolve(host, wait.script), wait.seconds or self.patience

        def look() -> Output:
            output = self.fleet[host].run(script, check=False, log_as=f"look at {wait.summary}")
            if not output.ok:
                last = output.complaint.rpartition("\n")[2]
                self.reporter.progress(f"waiting for {wait.summary}: {last}".removesuffix(": "))
                self.guard.look()
            return output

        self.guard.begin()
        with self.reporter.log.timeline.timing("wait", wait.summary, host):
            output = poll(look, lambda output: output.ok, seconds, every=1)
        self.facts.outdate()
        if not output.ok:
            headline = f"Gave up after {seconds:.0f} s of waiting for {wait.summary}."
            raise TaskError(redact(f"{headline}\n{output.complaint}".strip()), [host])

    def _apply(self, planned: Planned) -> Output:
        host, change = planned.record.host, planned.change
        self.reporter.progress(f"{host}: {change.summary}")
        with self.guard.over_change(host) if change.guarded else nullcontext():
            output = self._carry_out(host, change)
            error = None if output.ok else failure(output, f'"{change.summary}"', change.advice)
            if error and not change.optional:
                raise error  # In here, where the guard can put the cause in its place.
        if error:
            self.reporter.note(error.message, warning=True)
            return output
        self.applied.append(change)
        self.reporter.emit(Changed(planned.record))
        if change.note:
            self.reporter.note(change.note)
        for line in re.findall(change.note_lines, output.stderr.decode(errors="replace")) if change.note_lines else ():
            self.reporter.note(line)
        if change.confirm and change.confirm(self.facts.snapshot()):
            output = self._carry_out(host, change)
            if wrong := change.confirm(self.facts.snapshot()):
                raise TaskError(f"{host}: {wrong}\n{output.complaint}".strip(), [host])
        return output

    def _carry_out(self, host: str, change: Change) -> Output:
        script, stdin = self._resolve(host, change.script), self._resolve(host, change.stdin)

        def says(pattern: str | None, output: Output) -> bool:
            said = (output.stdout + output.stderr).decode(errors="replace")
            return not output.ok and bool(pattern and re.search(pattern, said, re.IGNORECASE))

        def is_time_up(state: RetryCallState) -> bool:
            is_slow = state.outcome and says(change.slow_to_pass, state.outcome.result())
            return stop_after_delay(self.patience if is_slow else _RETRY_SECONDS)(state)

        retrying = Retrying(
            retry=retry_if_result(partial(says, change.retry_on)),
            stop=lambda state: state.attempt_number >= LEAST_ATTEMPTS and is_time_up(state),
            wait=wait_exponential(0.5, max=10),
            before_sleep=lambda _: self.reporter.progress(f"{host}: {change.summary} (trying again)"),
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )
        shell = self.fleet[host]
        try:
            return retrying(
                shell.change, script, stdin, change.summary, timeout=change.timeout, use_proxy=change.use_proxy
            )
        finally:
            if change.outdates != "nothing":
                self.facts.outdate(None if change.outdates == "cluster" else host, change.outdates == "host")

    def _resolve(self, host: str, text: Text) -> str:
        if isinstance(text, str):
            return text

        def attempt() -> str | None:
            try:
                return text.resolve(self.facts.snapshot())
            except NotYetError:
                self.reporter.progress(f"{host}: waiting for {text.name}")
                self.facts.wait_and_refresh()
                return None

        with self.reporter.log.timeline.timing("wait", text.name, host):
            value = poll(attempt, lambda value: value is not None, _LATER_SECONDS, every=0.3)
        if value is None:
            headline = f"{host}: gave up after {_LATER_SECONDS} s of waiting for {text.name}."
            raise TaskError("\n".join([headline, *self.facts.unread()]).strip(), [host])
        return value


def _at_the_same_time(plays: Iterable[Play]) -> Iterator[list[Play]]:
    together: list[Play] = []
    for play in plays:
        together.append(play)
        if not play.background:
            yield together
            together = []
    if together:
        yield together
