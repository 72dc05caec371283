"""Which variables a task sees, and which of them wins."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from jinja2 import UndefinedError

from provision.engine.folders import Folders, NoSuchFile
from provision.engine.steps import Play, Surroundings
from provision.engine.templates import NeedsAnsible, evaluate, map_templates, render
from provision.files.jinja_filters import OMIT, NoValue
from provision.files.jinja_limits import size_of
from provision.inventory.ansible.tree import Variable
from provision.inventory.ansible.yaml_format import read_variables
from provision.inventory.settings import Inventory
from provision.inventory.variables import HostsVariables
from provision.model.errors import ProvisionError

Layer = Mapping[str, Any]
"""In one, a `Variable` may hold templates, and a `Computed` is worked out when it is read. All else is as it is."""


@dataclass(frozen=True)
class RunOptions:
    variables: Layer = field(default_factory=dict)
    """These win over all others."""
    check: bool = False
    diff: bool = False
    limit: str | None = None
    tags: frozenset[str] = frozenset()
    skip_tags: frozenset[str] = frozenset()
    verbosity: int = 0
    environment: Mapping[str, str] = field(default_factory=dict)
    """For every task, under its own."""

    def takes(self, around: Surroundings) -> bool:
        """As `--tags` and `--skip-tags` choose, with their special words."""
        if around.is_handler:
            return True
        tags = around.tags
        kinds = {"untagged"} if not tags else set() if "never" in tags else {"tagged"}
        words = tags | kinds | (set() if "never" in tags else {"all"})
        is_wanted = "always" in tags or bool(words & (self.tags or {"all"}))
        return is_wanted and not (words - {"all"} if "always" in tags else words) & self.skip_tags


@dataclass(frozen=True)
class Computed:
    value: Callable[[], Any]


class NotKnownYet(Exception):
    """Only the run itself can tell the value."""


class VariableError(ValueError):
    """A mistake where a variable is written, which shows when it is used."""

    def __init__(self, origin: str, problem: str) -> None:
        super().__init__(problem)
        self.origin = origin


class UndefinedInVariable(VariableError, UndefinedError):
    pass


class Scope(Mapping[str, Any]):
    """The first layer that has a name wins. In a variable's own value, its name means what the next layer has."""

    def __init__(self, layers: Sequence[Layer], folders: Folders) -> None:
        query = partial(folders.query, self)
        self._layers = [*layers, {"lookup": partial(folders.lookup, self), "query": query, "q": query}]
        self._values: dict[tuple[str, int], Any] = {}
        self._open: list[tuple[str, int]] = []

    def __getitem__(self, name: str) -> Any:
        is_own_name = bool(self._open) and self._open[-1][0] == name
        for depth in range(self._open[-1][1] + 1 if is_own_name else 0, len(self._layers)):
            if name in self._layers[depth]:
                if (name, depth) not in self._values:
                    self._values[name, depth] = self._value(name, depth)
                return self._values[name, depth]
        if is_own_name:
            return NoValue(hint=f"{name} refers to itself")
        raise KeyError(name)

    def __contains__(self, name: object) -> bool:
        return any(name in layer for layer in self._layers)

    def __iter__(self) -> Iterator[str]:
        """Without those that are costly, or that hold all the others."""
        names = (name for layer in self._layers[:-1] for name, value in layer.items() if not _is_special(value))
        return iter(dict.fromkeys(names))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _value(self, name: str, depth: int) -> Any:
        written = self._layers[depth][name]
        if not isinstance(written, Variable):
            return written.value() if isinstance(written, Computed) else written
        if (name, depth) in self._open:
            circle = [other for other, _ in self._open[self._open.index((name, depth)) :]]
            raise VariableError(
                written.origin, f"these refer to each other in a circle: {' -> '.join([*circle, name])}"
            )

        def leniently(text: str) -> Any:
            try:
                return evaluate(text, self, written.trim_blocks)
            except UndefinedError as error:  # Whoever uses this one may have a default for it.
                origin, problem = written.origin, f"{name}: {error}"
                if isinstance(error, VariableError):
                    origin, problem = error.origin, str(error)
                return NoValue(hint=problem, exc=partial(UndefinedInVariable, origin))  # type: ignore[arg-type]

        self._open.append((name, depth))
        try:
            value = map_templates(written.value, leniently)
            size_of(value)  # A list that holds another twice costs nothing until it is used.
        except (VariableError, NotKnownYet, NeedsAnsible, NoSuchFile, ProvisionError):
            raise
        except Exception as error:  # A template can raise anything.
            raise VariableError(written.origin, f"{name}: {error}") from None
        finally:
            self._open.pop()
        return value


def _is_special(value: object) -> bool:
    return isinstance(value, Computed) or value is OMIT


@dataclass
class Memory:
    """What one host's tasks have learnt, for the rest of the run."""

    assigned: dict[str, Any] = field(default_factory=dict)
    """By `register` and `set_fact`."""
    included: dict[str, Any] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)

    def learn(self, result: Mapping[str, Any]) -> None:
        self.assigned |= result.get("ansible_facts", {})
        self.included |= result.get("included_vars", {})
        if facts := result.get("host_facts"):
            self.facts = {"ansible_facts": facts} | {f"ansible_{name}": value for name, value in facts.items()}


@dataclass(frozen=True)
class RunVariables:
    inventory: Inventory
    options: RunOptions = field(default_factory=RunOptions)
    computed: Mapping[str, Callable[[str], Any]] = field(default_factory=dict)
    """More variables, each as a function of the host's name. Any other of the same name wins."""
    memory: defaultdict[str, Memory] = field(default_factory=lambda: defaultdict(Memory))

    def scope(self, play: Play, around: Surroundings, host: str, *first: Layer) -> Scope:
        """Ansible's precedence."""
        memory, folders = self.memory[host], around.folders
        roles = [*around.roles, *reversed(play.roles)]
        above = [
            *first,
            self.options.variables,
            *around.parameters,
            memory.assigned,
            memory.included,
            *around.variables,
            *(role.variables for role in roles),
        ]
        below = [play.variables, *self._of_host(host, folders), *(role.defaults for role in roles)]
        below.append({"ansible_play_hosts_all": play.hosts, "ansible_play_hosts": play.hosts})
        below.append({"role_path": str(folders.role), "role_name": folders.role.name} if folders.role else {})
        for name in play.vars_files:
            try:
                path = play.folders.find("vars", render(name, Scope(above + below, folders)))
            except UndefinedError:
                if memory.facts:
                    raise
            else:
                below.insert(0, self._read(path))
        return Scope(above + below, folders)

    def before_any_host(self, variables: Layer, folders: Folders) -> Scope:
        """For what a play needs before it has hosts."""
        return Scope([self.options.variables, variables, self.inventory.vars, self._shared(folders)], folders)

    def _of_host(self, host: str, folders: Folders) -> list[Layer]:
        own = {name: Computed(partial(value, host)) for name, value in self.computed.items()}
        written = self._written(folders.playbook)
        return [self.memory[host].facts, written.of(host), written.implied(host), self._shared(folders), own]

    def _shared(self, folders: Folders) -> Layer:
        groups = self._written(folders.playbook).groups

        def of_host(host: str) -> Scope:
            memory = self.memory[host]
            layers = [self.options.variables, memory.assigned, memory.included, *self._of_host(host, folders)]
            return Scope(layers, folders)

        return {
            "groups": groups,
            "hostvars": Computed(lambda: _HostVars(groups["all"], of_host)),
            "omit": OMIT,
            "ansible_facts": {},
            "playbook_dir": str(folders.playbook),
            "ansible_check_mode": self.options.check,
            "ansible_diff_mode": self.options.diff,
            "ansible_managed": "Ansible managed",
        }

    @cached_property
    def _written(self) -> Callable[[Path], HostsVariables]:
        return cache(partial(HostsVariables, self.inventory))

    @cached_property
    def _read(self) -> Callable[[Path], Layer]:
        return cache(read_variables)


@dataclass(frozen=True)
class _HostVars(Mapping[str, Scope]):
    _names: Sequence[str]
    _scope: Callable[[str], Scope]

    def __getitem__(self, host: str) -> Scope:
        if host not in self._names and host != "localhost":
            raise KeyError(host)
        return self._scope(host)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
