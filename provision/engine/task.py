"""The decorator that makes a function a task."""

import inspect
import warnings
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NewType, TypedDict, Unpack, get_args, get_type_hints, overload

from pydantic import BaseModel, ConfigDict, create_model, model_validator

from provision.engine.shell_places import ShellText
from provision.engine.target import Target
from provision.model.change import Change
from provision.model.result import Output

# A task asks for these by naming a parameter so. Its other parameters come from the playbook.
PROVIDED = ("host", "node", "cluster", "snapshot", "teardown", "download_settings")
Values = dict[str, Any]
"""What a task returns is what `register` keeps."""
Work = Generator[Change, Output | None, Values]
"""`yield` gives the change's output, or None if it was not run."""
Function = Callable[..., Iterable[Change] | Values | None]
Expression = NewType("Expression", str)
"""The type of a parameter that is Jinja without braces, which the task itself evaluates."""
Effect = Literal["facts", "arguments", "variables", "files"]
"""The host's facts; its arguments, as variables; any variable; files on this computer."""


class TaskOptions(TypedDict, total=False):
    other_names: tuple[str, ...]
    aliases: Mapping[str, str]
    one_of: tuple[str, ...]
    free_form: bool
    trim_blocks: bool
    effect: Effect | None


@dataclass(frozen=True, eq=False)
class Task:
    function: Function
    other_names: tuple[str, ...] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Other names of its arguments."""
    one_of: tuple[str, ...] = ()
    """Arguments of which it needs exactly one."""
    free_form: bool = False
    """A lone value is a command, and not `key=value` words."""
    trim_blocks: bool = True
    """In its arguments, the line break after a {% %} tag is dropped."""
    effect: Effect | None = None
    """What it leaves for later tasks, so that the check before a run does not miss it there."""
    is_users: bool = False
    """It comes from a play's `library`."""

    @property
    def name(self) -> str:
        return self.function.__name__.removesuffix("_")  # `assert` cannot name a function.

    @property
    def why(self) -> str:
        return (inspect.getdoc(self.function) or self.name).partition("\n")[0]

    @cached_property
    def needs(self) -> frozenset[str]:
        return frozenset(self._parameters).intersection(PROVIDED)

    @cached_property
    def requires(self) -> frozenset[str]:
        """What it needs and has no default for."""
        return frozenset(name for name in self.needs if self._parameters[name].default is inspect.Parameter.empty)

    @cached_property
    def target_parameter(self) -> str | None:
        """A task with one looks at the host as it goes, so each of its changes is made before it carries on."""
        return next((name for name in self._parameters if self._hints.get(name) is Target), None)

    @cached_property
    def takes_any_argument(self) -> bool:
        return any(parameter.kind is parameter.VAR_KEYWORD for parameter in self._parameters.values())

    @cached_property
    def arguments(self) -> type[BaseModel]:
        """Checks a playbook's arguments against the function's annotations, and converts them."""
        fields: dict[str, Any] = {
            name: (self._hints.get(name, Any), ... if parameter.default is parameter.empty else parameter.default)
            for name, parameter in self._parameters.items()
            if name not in (*PROVIDED, self.target_parameter) and parameter.kind is not parameter.VAR_KEYWORD
        }
        config = ConfigDict(
            extra="allow" if self.takes_any_argument else "forbid",
            arbitrary_types_allowed=True,
            coerce_numbers_to_str=True,
        )

        def flags_as_text(given: dict[str, Any]) -> dict[str, Any]:
            texts = self._typed(str) - self._typed(bool)
            return {key: str(it) if isinstance(it, bool) and key in texts else it for key, it in given.items()}

        def has_one(arguments: BaseModel) -> BaseModel:
            if self.one_of and sum(getattr(arguments, name) is not None for name in self.one_of) != 1:
                raise ValueError(f"give either {' or '.join(self.one_of)}")
            return arguments

        validators: dict[str, Any] = {
            "flags_as_text": model_validator(mode="before")(flags_as_text),
            "has_one": model_validator(mode="after")(has_one),
        }
        with warnings.catch_warnings(action="ignore"):  # An argument may have a method's name, such as `validate`.
            return create_model(self.name, __config__=config, __validators__=validators, **fields)

    @cached_property
    def scripts(self) -> frozenset[str]:
        """Its arguments that are shell code."""
        return self._typed(ShellText)

    @cached_property
    def expressions(self) -> frozenset[str]:
        return self._typed(Expression)

    def __call__(self, *args: Any, **kwargs: Any) -> Work:
        made = self.function(*args, **kwargs) or {}
        return made if isinstance(made, dict) else (yield from made) or {}  # type: ignore[func-returns-value]

    @cached_property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function).parameters

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return get_type_hints(self.function, include_extras=True)

    def _typed(self, kind: object) -> frozenset[str]:
        def holds(hint: object) -> bool:
            return hint is kind or any(map(holds, get_args(hint)))

        return frozenset(name for name, hint in self._hints.items() if holds(hint))


TaskTable = Mapping[str, Task]


@overload
def task(function: Function, /) -> Task: ...
@overload
def task(**options: Unpack[TaskOptions]) -> Callable[[Function], Task]: ...
def task(function: Function | None = None, /, **options: Unpack[TaskOptions]) -> Task | Callable[[Function], Task]:
    """Let playbooks name this function. It reads facts and yields the changes that are still needed."""
    return Task(function) if function else lambda function: Task(function, **options)


def tasks_in(*modules: object) -> dict[str, Task]:
    return {value.name: value for module in modules for value in vars(module).values() if isinstance(value, Task)}
