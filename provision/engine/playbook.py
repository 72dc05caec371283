"""Read a playbook, and check all of it against the inventory before anything runs."""

import importlib.util
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError

from provision.engine.task import Task, TaskTable, tasks_in
from provision.engine.templates import render, render_shell, with_variables
from provision.files.package import shipped
from provision.files.yaml_file import Place, YamlFile, explain, read_yaml, suggestion
from provision.inventory.settings import Inventory
from provision.model.errors import InputError
from provision.model.fields import LocalPath, Settings
from provision.model.hosts import Host
from provision.model.limits import DEPTH, PLAYS

_FORMAT = "1"


@dataclass(frozen=True)
class Step:
    name: str
    task: Task
    written: Mapping[str, Any] = field(default_factory=dict)
    """Its arguments, with their templates."""
    folder: Path = Path()
    """What a relative path in them starts from."""

    def arguments(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        """Rendered for one host, and converted to the task's types. A template can raise anything."""
        rendered = {
            key: (render_shell if key in self.task.scripts and value is not None else render)(value, variables)
            for key, value in self.written.items()
        }
        return dict(self.task.arguments.model_validate(rendered, context={"folder": self.folder}))


@dataclass(frozen=True)
class Play:
    name: str
    batches: tuple[tuple[str, ...], ...]
    """The hosts, in the groups that run at the same time."""
    steps: tuple[Step, ...]
    quiet: bool = False
    variables: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By host."""
    background: bool = False
    """It runs at the same time as the next play that has hosts."""


class _PlayEntry(Settings):
    name: str | None = None
    hosts: str
    serial: Annotated[int, Field(ge=1)] | None = None
    library: LocalPath | None = None
    quiet: bool = False
    background: bool = False
    vars: dict[str, Any] = {}
    tasks: tuple[str | dict[str, Any], ...]


class _ImportEntry(Settings):
    import_playbook: str


def built_in_playbook(name: str) -> Path:
    return shipped("playbooks") / name


def find_playbook(name: str | Path, folder: Path) -> Path:
    """A file of the user's, or else one of ours by that name."""
    own, ours = folder / name, built_in_playbook(str(name))
    try:
        return ours if not own.resolve().exists() and ours.is_file() else own
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot look for the playbook {str(name)[:200]!r}: {getattr(error, 'strerror', error)}."
        ) from None


@dataclass(frozen=True)
class PlaybookReader:
    inventory: Inventory
    tasks: TaskTable
    variables: Mapping[str, Any]
    """These win over all others."""
    misfit: Callable[[Task, Host], str | None] = lambda task, host: None
    """Says why a task cannot run on a host."""
    _entries: Iterator[int] = field(default_factory=count, init=False)

    def read(self, path: Path, importers: tuple[Path, ...] = ()) -> Iterator[Play]:
        file = read_yaml(path, typed_under=("vars",))
        if not isinstance(file.data, list):
            raise file.error((), "this is not a playbook: it should be a list of plays, each with hosts and tasks")
        for index, entry in enumerate(file.data):
            if next(self._entries) >= PLAYS or len(importers) > DEPTH:
                raise file.error((index,), f"a playbook has at most {PLAYS} plays and imports, {DEPTH} deep")
            if isinstance(entry, dict) and list(entry) == ["version"]:
                if entry["version"] != _FORMAT:
                    raise file.error((index,), f"playbook format {entry['version']} needs a newer provision")
            elif isinstance(entry, dict) and "import_playbook" in entry:
                imported = find_playbook(file.validate(_ImportEntry, entry, (index,)).import_playbook, path.parent)
                if imported.resolve() in (chain := (*importers, path.resolve())):
                    raise file.error((index,), f"{imported.name} imports itself")
                yield from self.read(imported, chain)
            else:
                yield self._play(file, (index,), file.validate(_PlayEntry, entry, (index,)))

    def _play(self, file: YamlFile, place: Place, entry: _PlayEntry) -> Play:
        hosts = self.inventory.select(entry.hosts)
        tasks = {**self.tasks, **(_library(file, place, entry.library) if entry.library else {})}
        variables = {host.name: self._variables(file, place, entry, host) for host in hosts}
        steps = tuple(
            self._step(file, (*place, "tasks", index), written, tasks, hosts, variables)
            for index, written in enumerate(entry.tasks)
        )
        names, size = [host.name for host in hosts], entry.serial or len(hosts) or 1
        batches = tuple(tuple(names[start : start + size]) for start in range(0, len(names), size))
        return Play(entry.name or f"Tasks on {entry.hosts}", batches, steps, entry.quiet, variables, entry.background)

    def _variables(self, file: YamlFile, place: Place, entry: _PlayEntry, host: Host) -> Mapping[str, Any]:
        known = self.inventory.variables_of(host).new_child(dict(self.variables))
        try:
            return with_variables(known, {key: value for key, value in entry.vars.items() if key not in self.variables})
        except ValueError as error:
            raise file.error((*place, "vars"), f"vars, for {host.name}: {error}") from None

    def _step(
        self,
        file: YamlFile,
        place: Place,
        written: str | dict[str, Any],
        tasks: TaskTable,
        hosts: tuple[Host, ...],
        variables: Mapping[str, Mapping[str, Any]],
    ) -> Step:
        keys = {written: None} if isinstance(written, str) else dict(written)
        label = keys.pop("name", None)
        if len(keys) != 1:
            found = ", ".join(keys) or "none"
            raise file.error(place, f"each entry names exactly one task, and may have a name; this one has: {found}")
        ((name, given),) = keys.items()
        if name not in tasks:
            raise file.error(place, f"there is no task {name}.{suggestion(name, tasks)}")
        task = tasks[name]
        if misfit := next(filter(None, (self.misfit(task, host) for host in hosts)), None):
            raise file.error(place, misfit)
        fields = task.arguments.model_fields
        if not isinstance(given, dict):  # A lone value is the first argument.
            if given is not None and not fields:
                raise file.error(place, f"{name} takes no arguments")
            given = {} if given is None else {next(iter(fields)): given}
        step = Step(str(label or name), task, given, file.path.absolute().parent)
        for host in hosts:  # Only to find mistakes before anything runs.
            try:
                step.arguments(variables[host.name])
            except ValidationError as error:
                raise file.error(place, f"{name}: {explain(error, task.arguments)[1]}") from None
            except Exception as error:  # A template can raise anything.
                raise file.error(place, f"{name}, for {host.name}: {error}") from None
        return step


def _library(file: YamlFile, place: Place, path: Path) -> TaskTable:
    spec = importlib.util.spec_from_file_location(f"provision_library_{path.stem}", path)
    if not (spec and spec.loader and path.is_file()):
        raise file.error((*place, "library"), f"{path} is not a Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)  # Dataclasses look their module up.
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise file.error((*place, "library"), f"cannot load {path}: {type(error).__name__}: {error}") from error
    return tasks_in(module)
