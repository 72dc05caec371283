"""A playbook once it is read: plays, and in them steps, blocks and includes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from jinja2 import UndefinedError

from provision.engine.folders import Folders
from provision.engine.keywords import Conditional, Inherited, TaskKeys
from provision.engine.task import Task
from provision.engine.templates import holds, render, render_shell
from provision.files.jinja_filters import OMIT, as_flag
from provision.inventory.ansible.tree import Variables


@dataclass(frozen=True)
class PlayRole:
    folder: Path
    defaults: Variables
    variables: Variables


@dataclass(frozen=True)
class Surroundings:
    """All that a task takes from its play, and from the roles, includes and blocks that it is in."""

    folders: Folders = field(default_factory=Folders)
    keywords: tuple[Inherited, ...] = ()
    """From the innermost on, as the next three are."""
    variables: tuple[Variables, ...] = ()
    parameters: tuple[Mapping[str, Any], ...] = ()
    """Those of roles and includes, which win over `set_fact`."""
    roles: tuple[PlayRole, ...] = ()
    files: tuple[Path, ...] = ()
    """The files of tasks that led here."""
    is_handler: bool = False
    """Tags then choose nothing: it runs if it is notified."""

    def within(self, keywords: Inherited, variables: Variables | None = None) -> "Surroundings":
        return replace(self, keywords=(keywords, *self.keywords), variables=(variables or {}, *self.variables))

    def setting(self, key: str, variables: Mapping[str, Any]) -> Any:
        written = (getattr(keywords, key, None) for keywords in self.keywords)
        rendered = (render(value, variables) for value in written if value is not None)
        return next((value for value in rendered if value is not OMIT), None)

    def flag(self, key: str, variables: Mapping[str, Any], default: bool = False) -> bool:
        if (value := self.setting(key, variables)) is None:
            return default
        if (flag := as_flag(value)) is None:
            raise ValueError(f"{key}: expected true or false")
        return flag

    def says(self, key: str) -> bool:
        return any(getattr(keywords, key, None) for keywords in self.keywords)

    def environment(self, variables: Mapping[str, Any]) -> dict[str, str]:
        merged: dict[str, str] = {}
        for keywords in reversed(self.keywords):
            if not isinstance(own := render(keywords.environment, variables) or {}, dict):
                raise ValueError("environment: expected keys and values here (key: value)")
            merged |= {name: str(value) for name, value in own.items()}
        return merged

    @property
    def conditions(self) -> list[str]:
        return [text for keys in reversed(self.keywords) if isinstance(keys, Conditional) for text in keys.when]

    @property
    def notify(self) -> tuple[str, ...]:
        return next((keys.notify for keys in self.keywords if isinstance(keys, Conditional) and keys.notify), ())

    @property
    def tags(self) -> set[str]:
        return {tag for keywords in self.keywords for tag in keywords.tags}


@dataclass(frozen=True, eq=False, kw_only=True)
class Action:
    """One entry in a list of tasks."""

    name: str
    origin: str = ""
    """The file and the line."""
    keys: TaskKeys = field(default_factory=TaskKeys)
    around: Surroundings = field(default_factory=Surroundings)
    """Its own keys included."""

    def items(self, variables: Mapping[str, Any]) -> list[Any] | None:
        """What it loops over, if it loops."""
        if not self.keys.loops:
            return None
        (key,) = self.keys.loops
        given = render(getattr(self.keys, key), variables)
        if key != "loop":
            terms = given if isinstance(given, list) else [] if given is None else [given]
            return self.around.folders.query(variables, key.removeprefix("with_"), *terms)
        if not isinstance(given, list):
            raise ValueError("loop: expected a list; for keys and values, add `| dict2items`")
        return given

    def turns(self, variables: Mapping[str, Any]) -> list[dict[str, Any]] | None:
        """The variables of each turn of its loop."""
        try:
            items = self.items(variables)
        except UndefinedError:  # `when: names is defined` guards a loop over them.
            if not self.false_condition(variables):
                raise
            items = []
        if items is None:
            return None
        control = self.keys.loop_control
        return [
            {control.loop_var: item, "ansible_loop_var": control.loop_var}
            | ({control.index_var: index} if control.index_var else {})
            for index, item in enumerate(items)
        ]

    def name_for(self, variables: Mapping[str, Any]) -> str:
        try:
            return str(render(self.name, variables))
        except Exception:  # As in Ansible, a name need not be a sound template.
            return self.name

    def false_condition(self, variables: Mapping[str, Any]) -> str | None:
        return next((condition for condition in self.around.conditions if not holds(condition, variables)), None)


@dataclass(frozen=True, eq=False, kw_only=True)
class Step(Action):
    task: Task
    written: Mapping[str, Any] = field(default_factory=dict)
    """Its arguments, with their templates."""
    is_implied: bool = False
    """Nobody wrote it, so it is not counted."""
    is_sound: bool = True
    """The reader found no mistake in its arguments."""

    def rendered(self, key: str, variables: Mapping[str, Any]) -> Any:
        value = self.written[key]
        if key in self.task.scripts and value is not None:
            return render_shell(value, variables)
        return value if key in self.task.expressions else render(value, variables, self.task.trim_blocks)

    def arguments(self, variables: Mapping[str, Any], expand: Callable[[str], str] = str) -> dict[str, Any]:
        """Rendered for one host, and converted to the task's types. A template can raise anything."""
        rendered = {str(render(key, variables)): self.rendered(key, variables) for key in self.written}
        return self.converted({key: value for key, value in rendered.items() if value is not OMIT}, expand)

    def converted(self, rendered: Mapping[str, Any], expand: Callable[[str], str] = str) -> dict[str, Any]:
        folders = self.around.folders
        context = {"folder": folders.own, "folders": folders, "expand": expand}
        return dict(self.task.arguments.model_validate(rendered, context=context))


@dataclass(frozen=True, eq=False, kw_only=True)
class Include(Action):
    """Tasks or a role, read only when a host gets there."""

    what: str
    load: "Callable[[str, Mapping[str, Any]], Sequence[Item]]"
    """Gets `what`, rendered, and the variables of the loop's turn. Mistakes raise an InputError."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Meta(Action):
    does: Literal["flush_handlers", "end_host", "end_play", "reset_connection"]


@dataclass(frozen=True)
class TaskBlock:
    steps: "Sequence[Item]"
    rescue: "Sequence[Item]" = ()
    always: "Sequence[Item]" = ()


Item = Step | Include | Meta | TaskBlock


@dataclass(frozen=True)
class Play:
    name: str
    batches: tuple[tuple[str, ...], ...]
    """The hosts, in the groups that run at the same time."""
    items: Sequence[Item]
    quiet: bool = False
    background: bool = False
    """It runs at the same time as the next play that has hosts."""
    folders: Folders = field(default_factory=Folders)
    pattern: str = ""
    """Its `hosts`, as written."""
    is_built_in: bool = True
    any_errors_fatal: bool = True
    variables: Variables = field(default_factory=dict)
    vars_files: tuple[str, ...] = ()
    handlers: list[Step | Include] = field(default_factory=list)
    """An included role adds its own."""
    roles: list[PlayRole] = field(default_factory=list)

    @property
    def hosts(self) -> list[str]:
        return [host for batch in self.batches for host in batch]

    @property
    def steps(self) -> list[Step]:
        return [action for action in actions_in([*self.items, *self.handlers]) if isinstance(action, Step)]

    def handlers_for(self, topic: str) -> list[Step | Include]:
        """The last of that name, and all that listen to it."""

        def names(handler: Action) -> list[str]:
            return [handler.name, *(f"{role.folder.name} : {handler.name}" for role in handler.around.roles[:1])]

        named = [handler for handler in self.handlers if topic in names(handler)]
        return [*named[-1:], *(handler for handler in self.handlers if topic in handler.keys.listen)]


def actions_in(items: Sequence[Item]) -> Iterator[Step | Include | Meta]:
    for item in items:
        if isinstance(item, TaskBlock):
            yield from actions_in([*item.steps, *item.rescue, *item.always])
        else:
            yield item
