"""Run plays: task by task, each on all of its hosts at once. `plan` asks the same tasks, and applies nothing."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import chain, product
from typing import Any

from provision.engine.apply import Applier, Planned
from provision.engine.attempt import Provided, blaming
from provision.engine.problems import HIDDEN
from provision.engine.scope import RunVariables, Scope
from provision.engine.step_run import StepRun, TaskResult, remember
from provision.engine.steps import Action, Include, Item, Meta, Play, Step, TaskBlock
from provision.engine.templates import render
from provision.model.errors import InputError, ProvisionError, TaskError
from provision.model.result import TaskFinished, TaskRecord, TaskStatus
from provision.model.snapshot import Snapshot
from provision.remote.fleet import in_parallel, raise_together

Failures = dict[str, TaskResult]
"""By host."""


@dataclass(frozen=True)
class Runner:
    applier: Applier
    variables: RunVariables
    provided: Provided = field(default_factory=dict)

    def plan(self, plays: Iterable[Play], snapshot: Snapshot) -> list[Planned]:
        """For our own playbooks, whose tasks have no keywords."""

        def needed(run: StepRun) -> list[Planned]:
            return [planned for planned in run.attempt({}).planned() if self.applier.is_needed(planned)]

        plan: list[Planned] = []
        for play in plays:
            for batch, step in product(play.batches, play.steps):
                runs = [self.step_run(play, step, host, lambda seen=snapshot: seen) for host in batch]  # type: ignore[misc]
                for planned in chain.from_iterable(in_parallel(needed, runs)):
                    plan.append(planned)
                    snapshot = planned.change.predict(snapshot) if planned.change.predict else snapshot
        return plan

    def run(self, plays: Iterable[Play]) -> None:
        failed: Failures = {}
        for together in _at_the_same_time(play for play in plays if play.batches):
            quiet = all(play.quiet for play in together)
            with self.applier.reporter.step(together[-1].name, counts_changes=True, quiet=quiet):
                if len(together) > 1:
                    in_parallel(lambda play: self._run_play(play, failed), together)
                else:  # In this thread, where Ctrl-C reaches it.
                    self._run_play(together[0], failed)
        _raise_any(failed)

    def step_run(self, play: Play, step: Step, host: str, snapshot: Callable[[], Snapshot], **more: Any) -> StepRun:
        return StepRun(self.applier, self.variables, self.provided, play, step, host, snapshot, **more)

    def _run_play(self, play: Play, failed: Failures) -> None:
        for batch in play.batches:
            run = _BatchRun(self, play, [host for host in batch if host not in failed], failed)
            failed |= (own := run.items(play.items, run.hosts, is_caught=False))
            if own:
                run.tell_of_waiting_handlers()
                if play.any_errors_fatal or len(own) == len(run.hosts):
                    _raise_any(failed)
            if run.has_ended_the_play:
                return


class _BatchRun:
    """The hosts that go through a play together. Each method returns those that failed."""

    def __init__(self, runner: Runner, play: Play, hosts: list[str], failed_before: Failures) -> None:
        self.hosts = hosts
        self.has_ended_the_play = False
        self._runner, self._play, self._variables = runner, play, runner.variables
        self._reporter = runner.applier.reporter
        self._ended: set[str] = set()
        self._lost = set(failed_before)
        self._notified: dict[Action, dict[str, None]] = {}

    def items(self, items: Sequence[Item], hosts: Sequence[str], is_caught: bool) -> Failures:
        """`is_caught` says that a failure leads to a `rescue`."""
        failed: Failures = {}
        for item in items:
            active = [host for host in hosts if host not in failed and host not in self._ended]
            if not active or self._is_fatal(failed, is_caught):
                break
            if isinstance(item, TaskBlock):
                failed |= self._block(item, active, is_caught)
            elif self._variables.options.takes(item.around):
                failed |= self._action(item, active, is_caught)
        return failed

    def tell_of_waiting_handlers(self) -> None:
        """Nothing notifies them the next time, since the change is made."""
        for handler, hosts in self._notified.items():
            if hosts:
                self._reporter.note(f"The handler {handler.name!r} has not run on {', '.join(hosts)}.", warning=True)

    def _is_fatal(self, failed: Failures, is_caught: bool) -> bool:
        return bool(failed) and self._play.any_errors_fatal and not is_caught

    def _block(self, block: TaskBlock, hosts: Sequence[str], is_caught: bool) -> Failures:
        failed = self.items(block.steps, hosts, is_caught or bool(block.rescue))
        if block.rescue:
            failed = self.items(block.rescue, [host for host in hosts if host in failed], is_caught)
        return failed | self.items(block.always, hosts, is_caught)

    def _action(self, action: Step | Include | Meta, hosts: Sequence[str], is_caught: bool) -> Failures:
        if isinstance(action, Step):
            return self._step(action, hosts, is_caught)
        failed: Failures = {}
        wanted: dict[tuple[int, str, str], tuple[Mapping[str, Any], Sequence[Item], list[str]]] = {}
        for host in hosts:
            try:
                with blaming(action, host):
                    for number, (turn, scope) in enumerate(self._turns(action, host)):
                        what = str(render(action.what, scope)) if isinstance(action, Include) else ""
                        if (key := (number, what, repr(turn))) not in wanted:
                            wanted[key] = turn, action.load(what, turn) if isinstance(action, Include) else (), []
                        wanted[key][2].append(host)
                    if action.around.flag("run_once", self._scope(action, host)):
                        break
            except (TaskError, InputError) as error:
                result = TaskResult(host, {"changed": False, "failed": True, "msg": error.message}, error)
                failed |= self._settle(action, result, is_caught)
        for _, (_, items, group) in sorted(wanted.items(), key=lambda entry: entry[0][0]):
            if self._is_fatal(failed, is_caught):
                break
            group = [host for host in group if host not in failed]
            failed |= self._meta(action, group, is_caught) if isinstance(action, Meta) else {}
            failed |= self.items(items, group, is_caught)
        return failed

    def _turns(self, action: Action, host: str) -> Iterator[tuple[Mapping[str, Any], Scope]]:
        turns = action.turns(self._scope(action, host))
        for turn in [{}] if turns is None else turns:
            if not action.false_condition(scope := self._scope(action, host, turn)):
                yield turn, scope

    def _meta(self, meta: Meta, hosts: Sequence[str], is_caught: bool) -> Failures:
        """`reset_connection` has nothing to do: a script that runs as a user gets that user's groups afresh."""
        self.has_ended_the_play |= meta.does == "end_play"
        self._ended |= set(self.hosts if meta.does == "end_play" else hosts if meta.does == "end_host" else ())
        return self._flush_handlers(hosts, is_caught) if meta.does == "flush_handlers" else {}

    def _flush_handlers(self, hosts: Sequence[str], is_caught: bool) -> Failures:
        """In their order, and then those that a later one has notified. Each runs once."""
        failed: Failures = {}
        done: set[tuple[Action, str]] = set()
        for handler in self._play.handlers * len(self._play.handlers):
            waiting = self._notified.setdefault(handler, {})
            due = [host for host in hosts if host in waiting and host not in failed and (handler, host) not in done]
            if due and not self._is_fatal(failed, is_caught):
                done |= {(handler, host) for host in due}
                failed |= self._action(handler, due, is_caught)
        for ran, host in done:
            del self._notified[ran][host]
        return failed

    def _step(self, step: Step, hosts: Sequence[str], is_caught: bool) -> Failures:
        with blaming(step, hosts[0]):
            runs_once = step.around.says("run_once") and step.around.flag("run_once", self._scope(step, hosts[0]))
        first_look = self._facts_for(step)

        def look() -> Snapshot:
            return self._facts_for(step) if step.keys.loops or step.keys.retries or step.keys.until else first_look

        chosen = hosts[:1] if runs_once else hosts
        runs = [self._runner.step_run(self._play, step, host, look, of_play=self._of_play()) for host in chosen]
        # Several hosts that edit one delegate's file at once would lose lines.
        results = (
            [run.result() for run in runs] if step.around.says("delegate_to") else in_parallel(StepRun.result, runs)
        )
        failed: Failures = {}
        for result in results:
            failed |= self._settle(step, result, is_caught)
        for host in hosts[len(chosen) :]:
            remember(self._variables, step, host, results[0].values)
            failed |= {host: replace(results[0], host=host)} if failed else {}
        return failed

    def _settle(self, action: Action, result: TaskResult, is_caught: bool) -> Failures:
        """Notify the handlers, and tell how it went."""
        host, is_hidden = result.host, result.is_hidden
        for topic in result.notifies:
            handlers = self._play.handlers_for(topic) or [
                handler for handler in self._play.handlers if handler.name_for(self._scope(handler, host)) == topic
            ]
            if not handlers:
                error = TaskError(f"{host}: {action.name}: there is no handler {topic!r} ({action.origin})", [host])
                result = replace(result, error=error, is_ignored=False)
            for handler in handlers:
                self._notified.setdefault(handler, {})[host] = None
        status: TaskStatus = "skipped" if result.values.get("skipped") else "changed" if result.changed else "ok"
        if result.error:
            status = "ignored" if result.is_ignored else "rescued" if is_caught else "failed"
        if not self._play.is_built_in and not (isinstance(action, Step) and action.is_implied and not result.error):
            name = action.name if is_hidden or "{" not in action.name else action.name_for(self._scope(action, host))
            verdict = {key: bool(result.values.get(key)) for key in ("changed", "failed", "skipped")}
            values = {**verdict, "msg": HIDDEN} if is_hidden else result.values
            problem = result.error.message if result.error else ""
            self._reporter.emit(TaskFinished(TaskRecord(host, name, status), problem, values))
        if status == "rescued":
            learnt = {"ansible_failed_result": result.values, "ansible_failed_task": {"name": action.name}}
            self._variables.memory[host].assigned |= learnt
        elif status == "failed":
            self._lost.add(host)
        return {host: result} if status in ("rescued", "failed") else {}

    def _scope(self, action: Action, host: str, *first: Mapping[str, Any]) -> Scope:
        return self._variables.scope(self._play, action.around, host, *first, self._of_play())

    def _of_play(self) -> Mapping[str, Any]:
        alive = [host for host in self._play.hosts if host not in self._lost]
        batch = [host for host in self.hosts if host not in self._lost]
        return {"ansible_play_hosts": alive, "ansible_play_batch": batch}

    def _facts_for(self, step: Step) -> Snapshot:
        applier = self._runner.applier
        if not step.task.needs & {"host", "snapshot"}:
            return Snapshot({})
        seen = applier.facts.snapshot() if "snapshot" in step.task.needs else Snapshot(applier.facts.hosts())
        return reduce(lambda snapshot, predict: predict(snapshot), applier.foreseen, seen)


def _raise_any(failed: Failures) -> None:
    errors: list[ProvisionError] = [result.error for result in failed.values() if result.error]
    if errors:
        raise_together(errors)


def _at_the_same_time(plays: Iterable[Play]) -> Iterator[list[Play]]:
    together: list[Play] = []
    for play in plays:
        together.append(play)
        if not play.background:
            yield together
            together = []
    if together:
        yield together
