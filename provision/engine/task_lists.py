"""Read a play's lists of tasks: their blocks, imports, includes and roles."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, get_args, get_type_hints

from pydantic import ValidationError

from provision.engine.folders import Folders
from provision.engine.key_values import command_and_key_values, first_key, key_values
from provision.engine.keywords import LOOPS, TASK_KEYWORDS, BlockKeys, Conditional, TaskKeys
from provision.engine.problems import Problems, is_beyond_us
from provision.engine.roles import find_role, read_role, role_file
from provision.engine.scope import RunVariables
from provision.engine.steps import Action, Include, Item, Meta, Play, Step, Surroundings, TaskBlock, actions_in
from provision.engine.task import Task, TaskTable
from provision.engine.templates import NeedsAnsible, as_template, check_syntax, has_template, render, render_shell
from provision.files.yaml_file import Place, YamlFile, explanations, read_yaml, suggestion
from provision.inventory.ansible.yaml_format import TAGS, variables_at
from provision.model.fields import Settings
from provision.model.limits import TASK_FILE_DEPTH, TASK_FILES

_COLLECTION = re.compile(r"^(ansible\.(builtin|legacy|posix)|community\.general)\.")
# Below these keys no task says what a value is, so it gets YAML's own type.
_TYPED_UNDER = ("vars", "roles", "dependencies", "set_fact", "ansible.builtin.set_fact", "content", "msg", *LOOPS)
_META = get_args(get_type_hints(Meta)["does"])


class _TasksArguments(Settings):
    file: str
    apply: Conditional = Conditional()


class _RoleArguments(Settings):
    name: str
    tasks_from: str = "main"
    apply: Conditional = Conditional()


_BUILT_INTO_THE_READER: dict[str, type[_TasksArguments | _RoleArguments] | None] = {
    **dict.fromkeys(("include_tasks", "import_tasks"), _TasksArguments),
    **dict.fromkeys(("include_role", "import_role"), _RoleArguments),
    "meta": None,
}


def read_playbook_file(path: Path) -> YamlFile:
    return read_yaml(path, typed_under=_TYPED_UNDER, tags=TAGS)


def short_name(name: str) -> str:
    return _COLLECTION.sub("", name)


@dataclass(frozen=True)
class TaskListReader:
    play: Play
    """It gets the handlers and the variables of the roles."""
    tasks: TaskTable
    own_tasks: TaskTable
    """Those of the play's `library`."""
    variables: RunVariables
    problems: Problems
    _roles_run: list[object] = field(default_factory=list)
    _files_read: Iterator[int] = field(default_factory=count)

    def items(self, file: YamlFile, place: Place, entries: Sequence[Any], around: Surroundings) -> list[Item]:
        items: list[Item] = []
        for index, entry in enumerate(entries):
            with self.problems.collecting(file.origin((*place, index))):
                items += self._entry(file, (*place, index), {entry: None} if isinstance(entry, str) else entry, around)
        return items

    def add_handlers(self, items: Sequence[Item]) -> None:
        known = {handler.origin for handler in self.play.handlers}  # A role may be used twice.
        for handler in actions_in(items):
            if isinstance(handler, Meta):
                self.problems.add(handler.origin, "a handler cannot be meta", needs_ansible=True)
            elif handler.origin not in known:
                self.play.handlers.append(handler)

    def roles(self, file: YamlFile, place: Place, entries: Sequence[Any], around: Surroundings) -> list[Item]:
        """Those that a play or a role lists. One that has run with the same settings does not run again."""
        items: list[Item] = []
        for index, entry in enumerate(entries):
            here, given = (*place, index), dict(entry) if isinstance(entry, dict) else {"role": entry}
            name = str(given.pop("role" if "role" in given else "name", ""))
            keys = {key: given.pop(key) for key in Conditional.model_fields if key in given}
            with self.problems.collecting(file.origin(here)):
                folder = find_role(self._static(name, around), around.folders)
                if (folder, keys, given) not in self._roles_run:
                    self._roles_run.append((folder, keys, given))
                    keywords = self.problems.validated(file, here, Conditional, keys) or Conditional()
                    parameters = variables_at(file, given, here) | variables_at(file, keywords.vars, (*here, "vars"))
                    inner = replace(around.within(keywords), parameters=(parameters, *around.parameters))
                    items += self._role(folder, "main", inner, is_public=True)
        return items

    def _entry(self, file: YamlFile, place: Place, entry: Any, around: Surroundings) -> Sequence[Item]:
        if not isinstance(entry, dict):
            raise ValueError("expected a task here, such as `- shell: uptime`")
        if "local_action" in entry:
            entry = _delegated_here(entry)
        names = [key for key in entry if key not in TASK_KEYWORDS]
        names = names or [key for key in entry if key in self.own_tasks and key != "name"]
        if "block" in names and "block" not in self.own_tasks:
            return self._block(file, place, entry, around)
        known = [name for name in names if self._task(name) or short_name(name) in _BUILT_INTO_THE_READER]
        if len(known) > 1 or not names:
            raise ValueError(f"each entry names exactly one task; this one has: {', '.join(known) or 'none'}")
        name = max(known or names, key=lambda key: "." in key or isinstance(entry[key], dict))
        others = {key: value for key, value in entry.items() if key != name}
        keys = self.problems.validated(file, place, TaskKeys, others) or TaskKeys()
        if len(keys.loops) > 1:
            raise ValueError(f"a task has one loop, and this one has {' and '.join(keys.loops)}")
        variables = variables_at(file, keys.vars, (*place, "vars"))
        common: dict[str, Any] = {"origin": file.origin(place), "keys": keys, "around": around.within(keys, variables)}
        common["name"], given = keys.name or short_name(name), entry[name]
        if not known:
            hint = suggestion(short_name(name), [*self.tasks, *TASK_KEYWORDS], likeness=0.8)
            self.problems.add(file.origin(place), f"there is no task {name}.{hint}", needs_ansible=True)
            return [Step(task=Task(lambda: None), **common)]  # So that what it registers is not missed as well.
        if keys.listen and not around.is_handler:
            raise ValueError("only a handler can have listen")
        if task := self._task(name):
            step = Step(task=task, written=self._written(task, given, keys.args), **common)
            before = len(self.problems)
            self._check_arguments(file, (*place, name), step)
            return [replace(step, is_sound=len(self.problems) == before)]
        return self._directive(file, (*place, name), short_name(name), given, Action(**common), around)

    def _directive(
        self, file: YamlFile, place: Place, name: str, given: Any, action: Action, around: Surroundings
    ) -> Sequence[Item]:
        """An import, an include or `meta`. `around` is without the action's own keywords."""
        keys, common, variables = action.keys, vars(action), action.around.variables[0]
        if not (model := _BUILT_INTO_THE_READER[name]):
            if given not in _META:
                raise NeedsAnsible(f"meta takes {', '.join(_META)}, not {given}")
            _refuse_keys(keys, name, {"name", "when", "tags", "vars"})
            return [Meta(does=given, **common)]
        if isinstance(given, str):
            given = key_values(given) if first_key(given) else {next(iter(model.model_fields)): given}
        if not isinstance(given or {}, dict):
            raise ValueError(f"{name} takes one name; for several, use a loop")
        if not (arguments := self.problems.validated(file, place, model, {**keys.args, **(given or {})})):
            return []
        what = arguments.file if isinstance(arguments, _TasksArguments) else arguments.name
        if name == "import_tasks":
            around = action.around
        else:
            around = replace(around, parameters=(variables, *around.parameters))
            around = around.within(keys) if name == "import_role" else around
        if name.startswith("import"):
            _refuse_keys(keys, name, {"args", *Conditional.model_fields})
            return self._imported(arguments, self._static(what, around), around, is_public=True)
        allowed = {"name", "when", "tags", "vars", "args", "no_log", "run_once", "listen", "loop_control", *LOOPS}
        _refuse_keys(keys, name, allowed)
        check_syntax(what)
        return [Include(what=what, load=partial(self._included, arguments, around.within(arguments.apply)), **common)]

    def _block(self, file: YamlFile, place: Place, entry: dict[str, Any], around: Surroundings) -> list[Item]:
        keys = self.problems.validated(file, place, BlockKeys, entry) or BlockKeys()
        if around.is_handler and (keys.rescue or keys.always):
            raise ValueError("a block of handlers cannot have rescue or always")
        around = around.within(keys, variables_at(file, keys.vars, (*place, "vars")))
        parts = (
            self.items(file, (*place, part), getattr(keys, part), around) for part in ("block", "rescue", "always")
        )
        return [TaskBlock(*parts)]

    def _task(self, name: str) -> Task | None:
        return self.own_tasks.get(name) or self.tasks.get(short_name(name))

    def _written(self, task: Task, given: Any, more: Mapping[str, Any]) -> dict[str, Any]:
        fields, is_own = task.arguments.model_fields, task.is_users
        if isinstance(given, str) and task.free_form:
            command, words = command_and_key_values(given, is_script=bool(task.scripts))
            given = {next(iter(fields)): command, **words}
        elif isinstance(given, str) and (key := first_key(given)) and (key in fields or not is_own):
            given = key_values(given)
        elif given is not None and not isinstance(given, dict):  # A lone value is the first argument.
            if not fields:
                raise ValueError(f"{task.name} takes no {'lone value' if task.takes_any_argument else 'arguments'}")
            given = {next(iter(fields)): given}
        written = {task.aliases.get(key, key): value for key, value in {**more, **(given or {})}.items()}
        if len(written) < len({**more, **(given or {})}):
            raise ValueError(f"{task.name} is given an argument twice, under two of its names")
        return written

    def _check_arguments(self, file: YamlFile, place: Place, step: Step) -> None:
        """All that needs no variable."""
        task, fixed = step.task, {}
        for key, value in step.written.items():
            try:
                if key in task.expressions:
                    check_syntax([as_template(str(text)) for text in (value if isinstance(value, list) else [value])])
                check_syntax(value)
                if not has_template(value):
                    fixed[key] = render_shell(value, {}) if key in task.scripts and value is not None else value
            except Exception as error:  # A template can raise anything.
                self.problems.add(file.origin((*place, key)), f"{task.name}: {error}", isinstance(error, NeedsAnsible))
        try:
            task.arguments.model_validate(
                dict.fromkeys(step.written) | fixed, context={"folder": step.around.folders.own}
            )
        except ValidationError as error:
            for detail, (where, problem) in zip(error.errors(), explanations(error, task.arguments), strict=True):
                is_open = not where or (where[0] in step.written and where[0] not in fixed)
                if detail["type"] == "extra_forbidden" or not is_open:
                    self.problems.add(file.origin((*place, *where)), f"{task.name}: {problem}", is_beyond_us(detail))

    def _static(self, name: str, around: Surroundings) -> str:
        try:
            return str(render(name, self.variables.before_any_host(self.play.variables, around.folders)))
        except Exception as error:  # A template can raise anything.
            raise ValueError(f"{error}. An import is read before any host's variables are; use an include") from None

    def _included(
        self, arguments: _TasksArguments | _RoleArguments, around: Surroundings, what: str, turn: Mapping[str, Any]
    ) -> Sequence[Item]:
        reader, items = replace(self, problems=Problems(), _files_read=count()), ()
        with reader.problems.collecting():
            around = replace(around, parameters=(turn, *around.parameters))
            items = tuple(reader._imported(arguments, what, around, is_public=False))  # type: ignore[assignment]
        reader.problems.raise_any()
        return items

    def _imported(
        self, arguments: _TasksArguments | _RoleArguments, what: str, around: Surroundings, is_public: bool
    ) -> list[Item]:
        if isinstance(arguments, _RoleArguments):
            return self._role(find_role(what, around.folders), arguments.tasks_from, around, is_public)
        beside = around.folders.own / what
        return self._file(beside if beside.is_file() else around.folders.find("tasks", what), around)

    def _role(self, folder: Path, tasks_from: str, around: Surroundings, is_public: bool) -> list[Item]:
        role, items = read_role(folder), []
        if is_public:
            self.play.roles.append(role)
        folders = Folders(around.folders.playbook, folder, folder)
        around = replace(around, folders=folders, roles=(role, *around.roles))
        if path := role_file(folder, "meta"):
            meta = self._read(path, around)
            listed = meta.data.get("dependencies") if isinstance(meta.data, dict) else None
            items += self.roles(meta, ("dependencies",), listed or (), replace(around, files=(*around.files, path)))
        if path := role_file(folder, "handlers"):
            # A handler is notified or it is not: the conditions that the role was used under are past.
            keywords = tuple(keys.model_copy(update={"when": (), "notify": ()}) for keys in around.keywords)
            self.add_handlers(self._file(path, replace(around, keywords=keywords, is_handler=True)))
        if path := role_file(folder, "tasks", tasks_from):
            items += self._file(path, around)
        elif tasks_from != "main":
            raise ValueError(f"the role {folder.name} has no tasks/{tasks_from}")
        return items

    def _file(self, path: Path, around: Surroundings) -> list[Item]:
        file = self._read(path, around)
        if not isinstance(file.data or [], list):
            raise file.error((), "this should be a list of tasks")
        around = replace(around, folders=replace(around.folders, own=path.parent), files=(*around.files, path))
        return self.items(file, (), file.data or (), around)

    def _read(self, path: Path, around: Surroundings) -> YamlFile:
        if len(around.files) >= TASK_FILE_DEPTH or next(self._files_read) >= TASK_FILES:
            raise ValueError(
                f"a play has at most {TASK_FILES} files of tasks, {TASK_FILE_DEPTH} deep; does one use itself?"
            )
        return read_playbook_file(path)


def _delegated_here(entry: dict[str, Any]) -> dict[str, Any]:
    """`local_action` is short for `delegate_to: localhost`."""
    rest, given = {key: value for key, value in entry.items() if key != "local_action"}, entry["local_action"]
    if isinstance(given, dict):
        name, arguments = given.get("module"), {key: value for key, value in given.items() if key != "module"}
    else:
        name, _, arguments = str(given).strip().partition(" ")  # type: ignore[assignment]
    return {**rest, str(name): arguments or None, "delegate_to": "localhost"}


def _refuse_keys(keys: TaskKeys, name: str, allowed: set[str]) -> None:
    if others := sorted(key.removesuffix("_") for key in keys.model_fields_set - allowed):
        raise ValueError(f"{name} cannot have {', '.join(others)}")
