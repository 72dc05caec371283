"""Go through the plays without a host, to find the mistakes that need its variables.

What only the run can tell, such as a registered result, is left to the run. So is a task that may be skipped.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from jinja2 import UndefinedError
from pydantic import ValidationError

from provision.engine.folders import NoSuchFile
from provision.engine.problems import HIDDEN, Problems, is_beyond_us
from provision.engine.scope import Computed, Memory, NotKnownYet, RunVariables, Scope, VariableError
from provision.engine.steps import Action, Include, Item, Meta, Play, Step, Surroundings, TaskBlock, actions_in
from provision.engine.target import Target
from provision.engine.task import Task
from provision.engine.templates import NeedsAnsible, has_template, render
from provision.files.yaml_file import explanations, suggestion
from provision.model.errors import InputError
from provision.remote.local import LOCALHOST, THIS_COMPUTER

Misfit = Callable[[Task, str], str | None]
"""Says why a task cannot run on a host."""


def _not_known_yet(*_: object, **__: object) -> Any:
    raise NotKnownYet


_LATER = Computed(_not_known_yet)
_AFTER_A_FAILURE = ("ansible_failed_result", "ansible_failed_task")


class _NoHost:
    run = change = staticmethod(_not_known_yet)


class _FactsToCome(dict[str, Any]):
    def __contains__(self, name: object) -> bool:
        return str(name).startswith("ansible_")

    def __missing__(self, _: str) -> Computed:
        return _LATER


class Rehearsal:
    def __init__(self, variables: RunVariables, problems: Problems, misfit: Misfit) -> None:
        known = {host: Memory(facts=memory.facts) for host, memory in variables.memory.items()}
        computed = dict.fromkeys(variables.computed, _not_known_yet)
        self._variables = replace(variables, computed=computed, memory=defaultdict(Memory, known))
        self._problems, self._misfit = problems, misfit
        self._blamed: set[tuple[str, str]] = set()
        self._has_unknown_variables = False
        """A task may have set any."""
        self._has_unknown_files = False
        self._has_unknown_handlers = False
        self._notified: list[tuple[Action, str]] = []

    def run(self, plays: Sequence[Play]) -> None:
        for play in plays:
            self._notified, self._has_unknown_handlers = [], False
            self._items(play, play.items, dict.fromkeys(play.hosts, True))
            self._items(play, list(play.handlers), dict.fromkeys(play.hosts, False))
            self._check_variables(play)
            names = [name for handler in play.handlers for name in (handler.name, *handler.keys.listen)]
            for action, topic in () if self._has_unknown_handlers or has_template(names) else self._notified:
                if not has_template(topic) and not play.handlers_for(topic):
                    self._problems.add(action.origin, f"there is no handler {topic!r}.{suggestion(topic, names)}")

    def _check_variables(self, play: Play) -> None:
        """Even those that no task uses. An undefined one is no mistake until a task does."""
        for host in play.hosts if not self._has_unknown_variables else ():
            for origin in {variable.origin for variable in play.variables.values()}:
                if (origin, "vars") in self._blamed:
                    continue
                with self._judging(Action(name="vars", origin=origin), "vars", host, is_sure=True):
                    scope = self._variables.scope(play, Surroundings(play.folders), host)
                    [scope[name] for name, variable in play.variables.items() if variable.origin == origin]

    def _items(self, play: Play, items: Sequence[Item], hosts: dict[str, bool]) -> None:
        """`hosts` says of each whether it is sure to get here, and to stop at a failure."""
        for item in items:
            if isinstance(item, TaskBlock):
                self._items(play, item.steps, dict.fromkeys(hosts, False) if item.rescue else hosts)
                for host in hosts:
                    self._variables.memory[host].assigned |= dict.fromkeys(_AFTER_A_FAILURE, _LATER)
                self._items(play, item.rescue, dict.fromkeys(hosts, False))
                self._items(play, item.always, hosts)
            elif isinstance(item, Meta):
                hosts |= dict.fromkeys(hosts, False) if item.does.startswith("end") else {}
            elif isinstance(item, Include):
                self._include(play, item, hosts)
            else:
                self._step(play, item, hosts)

    def _turns(self, play: Play, action: Action, host: str) -> Iterator[tuple[Mapping[str, Any], Scope]]:
        """Those that will run."""
        if not self._variables.options.takes(action.around):
            return
        turns = action.turns(self._variables.scope(play, action.around, host))
        for turn in [{}] if turns is None else turns:
            if not action.false_condition(scope := self._variables.scope(play, action.around, host, turn)):
                yield turn, scope

    def _include(self, play: Play, include: Include, hosts: dict[str, bool]) -> None:
        wanted: dict[tuple[str, str], tuple[Mapping[str, Any], dict[str, bool]]] = {}
        read = 0
        for host, is_sure in hosts.items():
            with self._judging(include, include.name, host, is_sure):
                for turn, scope in self._turns(play, include, host):
                    wanted.setdefault((str(render(include.what, scope)), repr(turn)), (turn, {}))[1][host] = is_sure
                read += 1
        for (what, _), (turn, group) in wanted.items():
            with self._problems.collecting(include.origin):
                self._items(play, include.load(what, turn), group)
        if read < len(hosts):
            self._has_unknown_variables = self._has_unknown_files = True
        self._has_unknown_handlers |= read < len(hosts) or not wanted

    def _step(self, play: Play, step: Step, hosts: dict[str, bool]) -> None:
        self._notified += [(step, topic) for topic in step.around.notify]
        for host, is_sure in hosts.items():
            if not step.around.says("delegate_to") and (misfit := self._misfit(step.task, host)):
                self._problems.add(step.origin, misfit)
            if step.keys.register_:  # A later turn of its own loop may read it.
                self._variables.memory[host].assigned[step.keys.register_] = _LATER
            if is_sure and step.is_sound and not (play.is_built_in or step.around.says("ignore_errors")):
                with self._judging(step, step.task.name, host, is_sure):
                    self._try(play, step, host)
            self._foresee(step, host)

    def _try(self, play: Play, step: Step, host: str) -> None:
        is_first = any(host == batch[0] for batch in play.batches)
        if step.around.flag("run_once", self._variables.scope(play, step.around, host)) and not is_first:
            return
        for _, scope in self._turns(play, step, host):
            delegate = step.around.setting("delegate_to", scope)
            if delegate and delegate not in (*self._variables.inventory.groups()["all"], *THIS_COMPUTER):
                raise ValueError(f"delegate_to: the inventory has no host {delegate} with a role")
            if self._has_unknown_variables and has_template(dict(step.written)):
                return
            for key in step.written:  # One argument's mistake shows though another is not known yet.
                with suppress(NotKnownYet):
                    step.rendered(key, scope)
            arguments = step.arguments(scope)
            if (name := step.task.target_parameter) and not (step.task.is_users or step.task.needs):
                # Up to its first look at the host. That checks how its arguments go together, and its template.
                target = Target(host, _NoHost(), scope, step.around.folders, check_mode=True)
                with suppress(NotKnownYet):
                    next(step.task(**arguments, **{name: target}), None)

    def _foresee(self, step: Step, host: str) -> None:
        memory, effect = self._variables.memory[host], step.task.effect
        if effect == "facts" and not memory.facts:
            memory.facts = _FactsToCome(ansible_facts=_LATER)
        if effect == "arguments":
            memory.assigned |= dict.fromkeys(step.written, _LATER)
        self._has_unknown_variables |= effect == "variables" or (
            effect == "arguments" and has_template([*step.written])
        )
        self._has_unknown_files |= effect == "files" or host == LOCALHOST or step.around.says("delegate_to")

    @contextmanager
    def _judging(self, action: Action, name: str, host: str, is_sure: bool) -> Iterator[None]:
        """A mistake is told once, for the first host that it shows on."""
        origin, found = action.origin, []
        try:
            yield
        except NotKnownYet:
            pass
        except ValidationError as error:
            assert isinstance(action, Step)
            for detail, (_, problem) in zip(error.errors(), explanations(error, action.task.arguments), strict=True):
                if not self._may_pass(detail.get("ctx", {}).get("error")):
                    found.append((f"{name}: {problem}", is_beyond_us(detail)))
        except InputError as error:
            origin, found = "", [(error.message, False)]
        except Exception as error:  # A template can raise anything.
            if isinstance(error, VariableError):
                origin, name = error.origin, "vars"
            if not self._may_pass(error):
                found.append((f"{name}, for {host}: {error}", isinstance(error, NeedsAnsible)))
        if found and action.around.says("no_log"):
            found = [(f"{name}: there is a mistake here {HIDDEN}", False)]
        if found and is_sure and (origin or action.origin, action.name) not in self._blamed:
            self._blamed.add((origin or action.origin, action.name))
            for problem, needs_ansible in found:
                self._problems.add(origin, problem, needs_ansible)

    def _may_pass(self, error: object) -> bool:
        if isinstance(error, NoSuchFile):
            return self._has_unknown_files
        return isinstance(error, UndefinedError) and self._has_unknown_variables


def includes_in(plays: Sequence[Play]) -> bool:
    return any(isinstance(action, Include) for play in plays for action in actions_in([*play.items, *play.handlers]))
