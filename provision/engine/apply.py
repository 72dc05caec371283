"""Make one change on one host."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

from tenacity import RetryCallState, Retrying, retry_if_result, stop_after_delay, wait_exponential

from provision.engine.reporter import Reporter
from provision.model.change import Change, Later, NotYetError, Text, Wait
from provision.model.errors import TaskError
from provision.model.host_facts import HostFacts
from provision.model.result import Changed, ChangeRecord, Output
from provision.model.secrets import redact
from provision.model.snapshot import Snapshot
from provision.remote.pace import poll
from provision.remote.shell import ScriptRunner, failure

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


class Supplier(Protocol):
    def supply(self, host: str, change: Change) -> Change:
        """Bring the host what the change needs. Returns the change as it has to be made after that."""


@dataclass(frozen=True)
class Planned:
    record: ChangeRecord
    change: Change
    why: str = ""


@dataclass(frozen=True)
class Applier:
    fleet: Mapping[str, ScriptRunner]
    facts: Facts
    reporter: Reporter
    guard: Guard
    patience: float = 600
    """How many seconds a Wait may take."""
    supplier: Supplier | None = None
    applied: list[Change] = field(default_factory=list)
    """All that it has changed so far."""
    on_change: Callable[[ChangeRecord], None] | None = None
    """In place of telling the reporter at once."""
    foreseen: list[Callable[[Snapshot], Snapshot]] = field(default_factory=list)
    """What the changes that a check has only listed would do to the facts."""

    def apply(self, changes: Iterable[Planned]) -> None:
        for planned in changes:
            self.apply_one(planned)

    def apply_one(self, planned: Planned) -> Output | None:
        """None if it was not needed, or was only a wait."""
        if isinstance(planned.change, Wait):
            self._wait(planned.record.host, planned.change)
        elif self.is_needed(planned):
            return self._apply(planned)
        return None

    def is_needed(self, planned: Planned) -> bool:
        change = planned.change
        if change.unless is None or isinstance(change.stdin, Later):
            return True
        shell = self.fleet[planned.record.host]
        log_as = f"is it needed to {planned.record.summary}?"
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
        self.reporter.progress(f"{host}: {planned.record.summary}")
        if change.needs and self.supplier:
            with self.reporter.log.timeline.timing("other", f"bring the downloads to {planned.record.summary}", host):
                planned = replace(planned, change=self.supplier.supply(host, change))
            self.reporter.progress(f"{host}: {planned.record.summary}")
        with self.guard.over_change(host) if change.guarded else nullcontext():
            output = self._carry_out(planned)
            error = None if output.ok else _failure(change, output)
            if error and not change.optional:
                raise error  # In here, where the guard can put the cause in its place.
        if error:
            self.reporter.note(error.message, warning=True)
            return output
        self.applied.append(change)
        if self.on_change:
            self.on_change(planned.record)
        else:
            self.reporter.emit(Changed(planned.record))
        if change.note:
            self.reporter.note(change.note)
        for line in re.findall(change.note_lines, output.stderr.decode(errors="replace")) if change.note_lines else ():
            self.reporter.note(line)
        if change.confirm and change.confirm(self.facts.snapshot()):
            output = self._carry_out(planned)
            if wrong := change.confirm(self.facts.snapshot()):
                raise TaskError(f"{host}: {wrong}\n{output.complaint}".strip(), [host])
        return output

    def _carry_out(self, planned: Planned) -> Output:
        host, change, summary = planned.record.host, planned.change, planned.record.summary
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
            before_sleep=lambda _: self.reporter.progress(f"{host}: {summary} (trying again)"),
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )
        make = partial(self.fleet[host].change, timeout=change.timeout, use_proxy=change.use_proxy)
        try:
            return retrying(make, script, stdin, summary, secret=bool(change.explain))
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


def _failure(change: Change, output: Output) -> TaskError:
    if change.explain:
        return TaskError(f"{output.host}: {change.explain(output.text)}", [output.host])
    return failure(output, f'"{change.summary}"', change.advice)
