"""Set variables, show them, and check them. Nothing here touches the host."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

from jinja2 import UndefinedError
from pydantic import BeforeValidator

from provision.engine.keywords import listed
from provision.engine.target import Target
from provision.engine.task import Expression, Values, task
from provision.engine.templates import as_template, holds, render
from provision.inventory.ansible.tree import Variable
from provision.inventory.ansible.yaml_format import read_variables
from provision.tasks.general.paths import on_this_computer

Expressions = Annotated[list[Expression], BeforeValidator(listed)]


@task(effect="arguments")
def set_fact(**variables: Any) -> Values:
    """Give the host these variables, for the rest of the run."""
    if "cacheable" in variables:
        raise ValueError("cacheable: provision keeps no facts between runs")
    if odd := [name for name in variables if not re.fullmatch(r"[A-Za-z_]\w*", name)]:
        raise ValueError(f"{odd[0]!r} cannot name a variable")
    return {"ansible_facts": variables}


@task(effect="variables")
def include_vars(file: Annotated[str, on_this_computer("vars")], name: str | None = None) -> Values:
    """Give the host the variables in a file; with `name`, as one variable of that name."""
    variables = read_variables(Path(file))
    if name:
        variables = {name: Variable({key: variable.value for key, variable in variables.items()}, file)}
    return {"included_vars": variables}


@task
def debug(target: Target, msg: Any = None, var: Expression | None = None, verbosity: int = 0) -> Values:
    """Show a message, or the value of `var`."""
    if msg is not None and var is not None:
        raise ValueError("give either msg or var")
    if verbosity > target.verbosity:
        return {"skipped": True}
    if var is None:
        return {"msg": msg, "shown": "Hello world!" if msg is None else _as_text(msg)}
    try:
        value = render(as_template(var := render(var, target.variables)), target.variables)
    except UndefinedError as error:
        value = f"<< {error} >>"
    return {str(var): value, "changed": False, "failed": False, "skipped": False, "shown": f"{var}: {_as_text(value)}"}


@task(aliases={"msg": "fail_msg"})
def assert_(
    target: Target, that: Expressions, fail_msg: Any = None, success_msg: Any = None, quiet: bool = False
) -> Values:
    """Fail unless every condition in `that` holds."""
    for condition in that:
        if not holds(condition, target.variables):
            return {"failed": True, "assertion": condition, "msg": fail_msg or f"Assertion failed: {condition}"}
    shown = {"shown": _as_text(success_msg)} if success_msg and not quiet else {}
    return {"msg": success_msg or "All assertions passed", **shown}


@task
def fail(msg: Any = "Failed as requested from task") -> Values:
    """Fail with a message."""
    return {"failed": True, "msg": msg}


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False, default=str)
