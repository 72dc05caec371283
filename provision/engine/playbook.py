"""Read a playbook, and check all of it against the inventory before anything runs."""

import importlib.util
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from provision.engine.folders import Folders
from provision.engine.keywords import Conditional, Inherited, PlaybookImport, PlayKeys
from provision.engine.problems import Problems
from provision.engine.rehearsal import Misfit, Rehearsal
from provision.engine.scope import RunVariables
from provision.engine.steps import Item, Meta, Play, Step, Surroundings
from provision.engine.task import TaskTable, tasks_in
from provision.engine.task_lists import TaskListReader, read_playbook_file, short_name
from provision.engine.templates import render
from provision.files.jinja_filters import flatten
from provision.files.package import shipped
from provision.files.yaml_file import Place, YamlFile
from provision.inventory.ansible.yaml_format import variables_at
from provision.model.errors import InputError
from provision.model.limits import DEPTH, PLAYS
from provision.remote.local import LOCALHOST

_FORMAT = "1"
_ALWAYS = Inherited(tags=("always",))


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
    variables: RunVariables
    tasks: TaskTable
    misfit: Misfit = lambda task, host: None
    _problems: Problems = field(default_factory=Problems, init=False)
    _entries: Iterator[int] = field(default_factory=count, init=False)

    def read(self, *paths: Path) -> list[Play]:
        """One InputError lists all the mistakes."""
        around = Surroundings(keywords=(Inherited(environment=dict(self.variables.options.environment)),))
        plays = [play for path in paths for play in self._plays(path, around)]
        Rehearsal(self.variables, self._problems, self.misfit).run(plays)
        self._problems.raise_any()
        return plays

    def _plays(self, path: Path, around: Surroundings) -> Iterator[Play]:
        file = read_playbook_file(path)
        if not isinstance(file.data, list):
            raise file.error((), "this is not a playbook: it should be a list of plays, each with hosts and tasks")
        folder = path.absolute().parent
        around = replace(around, folders=Folders(folder, folder), files=(*around.files, path.resolve()))
        for index, entry in enumerate(file.data):
            if next(self._entries) >= PLAYS or len(around.files) > DEPTH + 1:
                raise file.error((index,), f"a playbook has at most {PLAYS} plays and imports, {DEPTH} deep")
            if isinstance(entry, dict) and list(entry) == ["version"] and entry["version"] != _FORMAT:
                raise file.error((index,), f"playbook format {entry['version']} needs a newer provision")
            with self._problems.collecting(file.origin((index,))):
                yield from self._entry(file, (index,), entry, around)

    def _entry(self, file: YamlFile, place: Place, entry: Any, around: Surroundings) -> Iterator[Play]:
        if not isinstance(entry, dict):
            raise ValueError("expected a play here, with hosts and tasks")
        entry = {short_name(key): value for key, value in entry.items()}
        if "import_playbook" in entry:
            if keys := self._problems.validated(file, place, PlaybookImport, entry):
                imported = find_playbook(keys.import_playbook, file.path.parent)
                if imported.resolve() in around.files:
                    raise ValueError(f"{imported.name} imports itself")
                yield from self._plays(imported, around.within(keys, variables_at(file, keys.vars, (*place, "vars"))))
        elif list(entry) != ["version"] and (play := self._problems.validated(file, place, PlayKeys, entry)):
            yield self._play(file, place, play, replace(around, files=()))

    def _play(self, file: YamlFile, place: Place, keys: PlayKeys, outside: Surroundings) -> Play:
        written = variables_at(file, keys.vars, (*place, "vars"))
        play = Play(
            keys.name or f"Tasks on {', '.join(keys.hosts)}",
            batches=(),
            items=(),
            quiet=keys.quiet,
            background=keys.background,
            folders=outside.folders,
            pattern=",".join(keys.hosts),
            is_built_in=file.path.absolute().parent == shipped("playbooks"),
            any_errors_fatal=keys.any_errors_fatal,
            variables={name: replace(variable, trim_blocks=False) for name, variable in written.items()},
            vars_files=keys.vars_files,
        )
        with self._problems.collecting(file.origin((*place, "hosts"))):
            play = replace(play, batches=_batches(self._hosts(keys, play), keys.serial))
        tasks = {name: task for task in self.tasks.values() for name in (task.name, *task.other_names)}
        own_tasks = _library(file, place, keys.library) if keys.library else {}
        reader, around = TaskListReader(play, tasks, own_tasks, self.variables, self._problems), outside.within(keys)

        def part(name: str) -> list[Item]:
            inner = replace(around, is_handler=name == "handlers")
            return reader.items(file, (*place, name), getattr(keys, name), inner)

        parts = [part("pre_tasks"), reader.roles(file, (*place, "roles"), keys.roles, around) + part("tasks")]
        parts.append(part("post_tasks"))
        reader.add_handlers(part("handlers"))
        implied = Surroundings(around.folders, (_ALWAYS, Conditional(become=keys.become, become_user=keys.become_user)))
        flush = Meta(name="meta", does="flush_handlers", around=Surroundings(around.folders, is_handler=True))
        items = [item for own in parts if own for item in (*own, flush)]
        if not play.is_built_in if keys.gather_facts is None else keys.gather_facts:
            gather = Step(name="setup", origin=file.origin(place), task=tasks["setup"], around=implied, is_implied=True)
            items.insert(0, gather)
        return replace(play, items=items)

    def _hosts(self, keys: PlayKeys, play: Play) -> list[str]:
        inventory, limit = self.variables.inventory, self.variables.options.limit
        try:
            terms = flatten(render(list(keys.hosts), self.variables.before_any_host(play.variables, play.folders)))
        except Exception as error:  # A template can raise anything.
            raise ValueError(f"hosts: {error}") from None
        if terms == [LOCALHOST] and all(host.name != LOCALHOST for host in inventory.hosts):
            return terms
        hosts = inventory.select(",".join(map(str, terms)))
        return [host.name for host in hosts if not limit or host in inventory.select(limit)]


def _batches(names: Sequence[str], serial: str | None) -> tuple[tuple[str, ...], ...]:
    size = len(names) * int(serial[:-1]) // 100 if serial and serial.endswith("%") else int(serial or len(names))
    return tuple(tuple(names[start : start + (size or 1)]) for start in range(0, len(names), size or 1))


def _library(file: YamlFile, place: Place, path: Path) -> TaskTable:
    spec = importlib.util.spec_from_file_location(f"provision_library_{path.stem}", path)
    if not (spec and spec.loader and path.is_file()):
        raise file.error((*place, "library"), f"{path} is not a Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)  # Dataclasses look their module up.
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise file.error((*place, "library"), f"cannot load {path}: {type(error).__name__}: {error}") from error
    return {name: replace(task, trim_blocks=False, is_users=True) for name, task in tasks_in(module).items()}
