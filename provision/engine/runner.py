"""Run plays. `plan` and `run` ask the same tasks for the same changes; only `run` applies them."""

import re
import traceback
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Protocol

from tenacity import RetryCallState, Retrying, retry_if_result, stop_after_delay, wait_exponential

from provision.engine.playbook import Play, Step
from provision.engine.reporter import Reporter
from provision.facts.observer import Observer
from provision.model.change import Change, Later, NotYetError, Text, Wait
from provision.model.errors import ProvisionError, TaskError
from provision.model.events import Changed
from provision.model.result import ChangeRecord, Output
from provision.model.secrets import redact
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, Teardown
from provision.remote.fleet import Fleet, in_parallel
from provision.remote.pace import poll
from provision.remote.shell import failure

LEAST_ATTEMPTS = 4  # One download may use up the time for retries.
_LATER_SECONDS = 300
_RETRY_SECONDS = 120


class Watcher(Protocol):
    """Ends a wait that is in vain, by raising."""

    def begin(self) -> None: ...

    def look(self) -> None: ...

    def over_kubeadm(self, host: str, busy: Collection[str]) -> AbstractContextManager[None]: ...


@dataclass(frozen=True)
class Planned:
    record: ChangeRecord
    change: Change
    why: str = ""


@dataclass(frozen=True)
class Runner:
    fleet: Fleet
    observer: Observer
    reporter: Reporter
    cluster: ClusterSpec | None
    teardown: Teardown
    watch: Watcher
    patience: float = 600
    """How many seconds a Wait may take."""
    busy: frozenset[str] = frozenset()
    """The hosts that a play in the background is changing."""

    def plan(self, plays: Iterable[Play], snapshot: Snapshot) -> list[Planned]:
        def needed(step: Step, seen: Snapshot, host: str) -> list[Planned]:
            return [planned for planned in self._ask(step, seen, host) if self._is_needed(planned)]

        plan: list[Planned] = []
        for batch, step in chain.from_iterable(map(_in_order, plays)):
            for planned in chain.from_iterable(in_parallel(partial(needed, step, snapshot), batch)):
                plan.append(planned)
                snapshot = planned.change.foresee(snapshot) if planned.change.foresee else snapshot
        return plan

    def run(self, plays: Iterable[Play]) -> None:
        for together in _at_the_same_time(play for play in plays if play.batches):
            with self.reporter.step(together[-1].name, counts_changes=True, quiet=all(play.quiet for play in together)):
                if len(together) > 1:
                    busy = frozenset(host for play in together[:-1] for batch in play.batches for host in batch)
                    in_parallel(replace(self, busy=busy)._run_play, together)
                else:  # In this thread, where Ctrl-C reaches it.
                    self._run_play(together[0])

    def _run_play(self, play: Play) -> None:
        """Each task finishes on all hosts of a batch before the next starts, and sees what the last one changed."""
        for batch, step in _in_order(play):
            snapshot = self._facts_for(step)
            in_parallel(self._apply_all, [self._ask(step, snapshot, host) for host in batch])

    def apply(self, changes: list[Planned]) -> None:
        """One after another."""
        self._apply_all(changes)

    def _facts_for(self, step: Step) -> Snapshot:
        if "snapshot" in step.task.needs:
            return self.observer.snapshot()
        return Snapshot(self.observer.hosts() if "host" in step.task.needs else {})

    def _ask(self, step: Step, snapshot: Snapshot, host: str) -> list[Planned]:
        provided = {
            "host": snapshot.hosts.get(host),
            "node": self.cluster.node(host) if self.cluster and "node" in step.task.needs else None,
            "cluster": self.cluster,
            "snapshot": snapshot,
            "teardown": self.teardown,
        }
        try:
            changes = list(step.task(**{name: provided[name] for name in step.task.needs}, **step.arguments[host]))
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

    def _apply_all(self, changes: list[Planned]) -> None:
        for planned in changes:
            if isinstance(planned.change, Wait):
                self._wait(planned.record.host, planned.change)
            elif self._is_needed(planned):
                self._apply(planned)

    def _wait(self, host: str, wait: Wait) -> None:
        script, seconds = self._resolve(host, wait.script), wait.seconds or self.patience

        def look() -> Output:
            output = self.fleet[host].run(script, check=False, log_as=f"look at {wait.summary}")
            if not output.ok:
                last = output.complaint.rpartition("\n")[2]
                self.reporter.progress(f"waiting for {wait.summary}: {last}".removesuffix(": "))
                self.watch.look()
            return output

        self.watch.begin()
        with self.reporter.log.timeline.timing("wait", wait.summary, host):
            output = poll(look, lambda output: output.ok, seconds, every=1)
        self.observer.outdate()
        if not output.ok:
            headline = f"Gave up after {seconds:.0f} s of waiting for {wait.summary}."
            raise TaskError(redact(f"{headline}\n{output.complaint}".strip()), [host])

    def _apply(self, planned: Planned) -> None:
        host, change = planned.record.host, planned.change
        self.reporter.progress(f"{host}: {change.summary}")
        with self.watch.over_kubeadm(host, self.busy - {host}) if change.watched else nullcontext():
            output = self._carry_out(host, change)
            error = None if output.ok else failure(output, f'"{change.summary}"', change.advice)
            if error and not change.optional:
                raise error  # In here, where the watch can put the cause in its place.
        if error:
            self.reporter.note(error.message, warning=True)
            return
        self.reporter.emit(Changed(planned.record))
        if change.note:
            self.reporter.note(change.note)
        for line in re.findall(change.note_lines, output.stderr.decode(errors="replace")) if change.note_lines else ():
            self.reporter.note(line)
        if change.confirm and change.confirm(self.observer.snapshot()):
            output = self._carry_out(host, change)
            if wrong := change.confirm(self.observer.snapshot()):
                raise TaskError(f"{host}: {wrong}\n{output.complaint}".strip(), [host])

    def _carry_out(self, host: str, change: Change) -> Output:
        script, stdin = self._resolve(host, change.script), self._resolve(host, change.stdin)

        def may_pass(output: Output) -> bool:
            said = (output.stdout + output.stderr).decode(errors="replace")
            return not output.ok and bool(change.retry_on and re.search(change.retry_on, said, re.IGNORECASE))

        def is_time_up(state: RetryCallState) -> bool:
            # A webhook's pod may be ready a minute or more before the kubelet hands it its certificate.
            for_webhook = state.outcome and b"failed calling webhook" in state.outcome.result().stderr
            return stop_after_delay(self.patience if for_webhook else _RETRY_SECONDS)(state)

        retrying = Retrying(
            retry=retry_if_result(may_pass),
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
                self.observer.outdate(None if change.outdates == "cluster" else host, change.outdates == "host")

    def _resolve(self, host: str, text: Text) -> str:
        if isinstance(text, str):
            return text

        def attempt() -> str | None:
            try:
                return text.resolve(self.observer.snapshot())
            except NotYetError:
                self.reporter.progress(f"{host}: waiting for {text.name}")
                self.observer.await_news()
                return None

        with self.reporter.log.timeline.timing("wait", text.name, host):
            value = poll(attempt, lambda value: value is not None, _LATER_SECONDS, every=0.3)
        if value is None:
            seen = self.observer.snapshot()
            hints = [f"{h.name} cannot read: {', '.join(h.unknown)}" for h in seen.hosts.values() if h.unknown]
            headline = f"{host}: gave up after {_LATER_SECONDS} s of waiting for {text.name}."
            raise TaskError("\n".join([headline, *hints, seen.api_error]).strip(), [host])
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


def _in_order(play: Play) -> Iterator[tuple[tuple[str, ...], Step]]:
    return ((batch, step) for batch in play.batches for step in play.steps)
