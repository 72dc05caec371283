"""The decorator that makes a function a task."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict, create_model

from provision.engine.shell_places import ShellText
from provision.model.change import Change

# A task asks for these by naming a parameter so. Its other parameters come from the playbook.
PROVIDED = ("host", "node", "cluster", "snapshot", "teardown")


@dataclass(frozen=True)
class Task:
    function: Callable[..., Iterable[Change] | None]

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def why(self) -> str:
        return (inspect.getdoc(self.function) or self.name).partition("\n")[0]

    @cached_property
    def needs(self) -> frozenset[str]:
        return frozenset(inspect.signature(self.function).parameters).intersection(PROVIDED)

    @cached_property
    def requires(self) -> frozenset[str]:
        """What it needs and has no default for."""
        parameters = inspect.signature(self.function).parameters
        return frozenset(name for name in self.needs if parameters[name].default is inspect.Parameter.empty)

    @cached_property
    def arguments(self) -> type[BaseModel]:
        """Checks a playbook's arguments against the function's annotations, and converts them."""
        hints = get_type_hints(self.function, include_extras=True)
        fields: dict[str, Any] = {
            name: (hints.get(name, Any), ... if parameter.default is parameter.empty else parameter.default)
            for name, parameter in inspect.signature(self.function).parameters.items()
            if name not in PROVIDED
        }
        config = ConfigDict(extra="forbid", arbitrary_types_allowed=True, coerce_numbers_to_str=True)
        return create_model(self.name, __config__=config, **fields)

    @cached_property
    def scripts(self) -> frozenset[str]:
        """Its arguments that are shell code."""
        fields = self.arguments.model_fields.items()
        return frozenset(key for key, info in fields if ShellText in (info.annotation, *get_args(info.annotation)))

    def __call__(self, *args: Any, **kwargs: Any) -> Iterable[Change]:
        return self.function(*args, **kwargs) or ()


TaskTable = Mapping[str, Task]


def task(function: Callable[..., Iterable[Change] | None]) -> Task:
    """Let playbooks name this function. It reads facts and yields the changes that are still needed."""
    return Task(function)


def tasks_in(*modules: object) -> dict[str, Task]:
    return {value.name: value for module in modules for value in vars(module).values() if isinstance(value, Task)}
