"""{{ variables }} in a playbook's arguments."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from jinja2 import StrictUndefined, Undefined

from provision.inventory.jinja_limits import LimitedEnvironment


class ShellText:
    """Marks a task's parameter as shell code, so that variables arrive in it quoted."""


class _Quoted(str):
    pass


def _quote(value: object) -> _Quoted:
    return value if isinstance(value, _Quoted) else _Quoted(shlex.quote(str(value)))


def render(value: Any, variables: Mapping[str, Any], *, for_shell: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: render(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [render(item, variables) for item in value]
    if not isinstance(value, str) or not re.search(r"\{[{%]", value):
        return value
    environment = LimitedEnvironment(
        {"quote": _quote},
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        finalize=_quote if for_shell else None,
        comment_start_string="\0",  # ${#name} is shell, not the start of a comment.
    )
    if not for_shell and (alone := re.fullmatch(r"\{\{([^{}]*)\}\}", value)):  # Keep a list a list.
        result = environment.compile_expression(alone[1], undefined_to_none=False)(variables)
        return str(result) if isinstance(result, Undefined) else result
    return environment.text(value, variables)
