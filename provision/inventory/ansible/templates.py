"""A host's variables, with Jinja evaluated in its sandbox, and only in those that are asked for."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from jinja2 import (
    TemplateAssertionError,
    TemplateError,
    UndefinedError,
    meta,
)

from provision.files.jinja_filters import FILTERS, OMIT, NoValue
from provision.files.jinja_limits import LimitedEnvironment, TooLarge, size_of
from provision.inventory.ansible.sources import Sources
from provision.inventory.ansible.yaml_format import Vaulted, Verbatim


class Unreadable(Exception):
    """Why a value cannot be known. It never quotes the value."""


def _lookup(plugin: str, name: str, default: str = "") -> str:
    if plugin.removeprefix("ansible.builtin.") != "env":
        raise Unreadable(f"it needs Ansible's {plugin} lookup")
    return os.environ.get(name, default)


def _environment() -> LimitedEnvironment:
    environment = LimitedEnvironment(FILTERS, undefined=NoValue, trim_blocks=True)
    environment.globals["lookup"] = _lookup
    return environment


def as_text(value: Any) -> str | None:
    """A value that we use. An empty or omitted one counts as not given."""
    if isinstance(value, list | dict | tuple | set):
        raise Unreadable("it is a list or a mapping; put quotes around it")
    try:
        return None if value is None or value is OMIT else str(value) or None
    except TemplateError as error:
        raise Unreadable(str(error.message).rstrip(".")) from None


class HostVariables(Mapping[str, Any]):
    def __init__(self, sources: Sources, host: str, everyone: Mapping[str, "HostVariables"], groups: object) -> None:
        self._written = sources.variables(host)
        self._origin = sources.tree.origins[host]
        self._evaluating: set[str] = set()
        self._values: dict[str, Any] = {}
        self._given = {
            "inventory_hostname": host,
            "inventory_hostname_short": host if re.fullmatch(r"[\d.]+", host) else host.partition(".")[0],
            "inventory_dir": str(sources.inventory_folders[0].absolute()),
            "playbook_dir": str(sources.project.absolute()) if sources.project else ".",
            "omit": OMIT,
            "group_names": sorted(sources.tree.groups_of(host)),
            "groups": groups,
            "hostvars": everyone,
        }

    @classmethod
    def of_all(cls, sources: Sources) -> dict[str, "HostVariables"]:
        groups = {name: sources.tree.members(name) for name in sources.tree.groups}
        everyone: dict[str, HostVariables] = {}
        for host in sources.tree.hosts:
            everyone[host] = cls(sources, host, everyone, groups)
        return everyone

    def origin(self, name: str) -> str:
        return self._written[name].origin if name in self._written else self._origin

    def text(self, name: str) -> str | None:
        return as_text(self.get(name))

    def __getitem__(self, name: str) -> Any:
        if name in self._given:
            return self._given[name]
        if name in self._values:  # Or variables that each name the last one twice would take for ever.
            return self._values[name]
        value = self._written[name].value
        if name in self._evaluating:
            raise Unreadable(f"{name} refers to itself")
        self._evaluating.add(name)
        try:
            size_of(value := self._evaluated(value))
            return self._values.setdefault(name, value)
        except TooLarge as error:
            raise Unreadable(error.message) from None
        finally:
            self._evaluating.remove(name)

    def __contains__(self, name: object) -> bool:
        return name in self._given or name in self._written

    def __iter__(self) -> Iterator[str]:
        return iter(self._written)

    def __len__(self) -> int:
        return len(self._written)

    def _evaluated(self, value: Any) -> Any:
        if isinstance(value, Vaulted):
            raise Unreadable("it is encrypted with ansible-vault")
        if isinstance(value, dict):
            return {key: self._evaluated(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._evaluated(item) for item in value]
        if isinstance(value, Verbatim) or not isinstance(value, str) or not re.search(r"\{[{%]", value):
            return value
        try:
            return self._rendered(value)
        except (Unreadable, TooLarge):
            raise
        except UndefinedError as error:  # Whoever refers to this one may have a default for it.
            return NoValue(hint=error.message)
        except TemplateAssertionError as error:
            raise Unreadable(f"its template needs Ansible ({str(error.message).rstrip('.')})") from None
        except Exception as error:  # A template can raise anything.
            raise Unreadable(f"its template cannot be evaluated ({type(error).__name__})") from None

    def _rendered(self, template: str) -> Any:
        environment = _environment()
        known = {
            name: self[name] for name in meta.find_undeclared_variables(environment.parse(template)) if name in self
        }
        if alone := re.fullmatch(r"\{\{(?![-+])([^{}]*)(?<!-)\}\}", template):  # Keep a number a number.
            return environment.compile_expression(alone[1], undefined_to_none=False)(known)
        return environment.text(environment.from_string(template), known)
