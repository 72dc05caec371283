"""{{ variables }} in a playbook's arguments."""

import re
from collections import ChainMap
from collections.abc import Callable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from jinja2 import StrictUndefined, Undefined, meta, nodes

from provision.engine.shell_places import SLOT, Quoted, ShellText
from provision.files.jinja_limits import LimitedEnvironment, size_of


class _Code(str):
    """What the filter `code` makes: a part of the script, and not a value in it."""


def render(value: Any, variables: Mapping[str, Any]) -> Any:
    if isinstance(value, dict):
        return {key: render(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [render(item, variables) for item in value]
    if not _is_template(value):
        return value
    variables = _used_in(value, variables)
    if alone := re.fullmatch(r"\{\{([^{}]*)\}\}", value):  # Keep a list a list.
        result = _environment().compile_expression(alone[1], undefined_to_none=False)(variables)
        return str(result) if isinstance(result, Undefined) else result
    return _environment().text(value, variables)


def render_shell(script: object, variables: Mapping[str, Any]) -> ShellText:
    if not isinstance(script, str):
        raise ValueError("a script is text, not a list or a mapping; put quotes around it")
    values: list[str] = []

    def set_aside(value: object) -> str:
        text = value if isinstance(value, str) else str(value)
        if SLOT in text:
            raise ValueError("a value has a NUL character, which a shell cannot hold")
        if isinstance(text, _Code):
            return text
        values.append(text)
        return SLOT

    if SLOT in script:
        raise ValueError("the script has a NUL character, which a shell cannot hold")
    if _is_template(script):
        environment = _environment(code=_Code, _set_aside=set_aside)
        template = environment.parse(script)
        _filter_what_is_printed(template)
        script = environment.text(template, _used_in(script, variables))
    return ShellText.of(script, values)


def with_variables(known: ChainMap[str, Any], written: Mapping[str, Any]) -> ChainMap[str, Any]:
    """Add variables that may refer to each other. In its own value, a name means what it meant in `known`."""
    needs, variables, name = {}, known.new_child(), ""
    try:
        for name, value in written.items():
            needs[name] = _names_in(value)
        others = {name: sorted(names & written.keys() - {name}) for name, names in needs.items()}
        for name in TopologicalSorter(others).static_order():
            variables[name] = render(written[name], variables)
            size_of(variables[name])  # A list that holds another twice costs nothing until it is used.
    except CycleError as error:
        raise ValueError(f"these refer to each other in a circle: {' -> '.join(reversed(error.args[1]))}") from None
    except Exception as error:  # A template can raise anything.
        if name in needs.get(name, ()) and name not in known:
            raise ValueError(f"{name} refers to itself: {error}") from None
        raise ValueError(f"{name}: {error}") from None
    return variables


def _used_in(template: str, variables: Mapping[str, Any]) -> dict[str, Any]:
    """Jinja would read them all, and an Ansible inventory's are worked out only when they are read."""
    return {name: variables[name] for name in _names_in(template) if name in variables}


def _is_template(value: object) -> bool:
    return isinstance(value, str) and bool(re.search(r"\{[{%]", value))


def _environment(**filters: Callable[..., Any]) -> LimitedEnvironment:
    return LimitedEnvironment(
        {"quote": Quoted.of, "code": _misplaced_code, **filters},
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        comment_start_string="\0",  # ${#name} is shell, not the start of a comment.
    )


def _misplaced_code(_: object) -> None:
    raise ValueError("the filter code works only in the cmd and unless of a shell task")


def _names_in(value: Any) -> set[str]:
    if isinstance(value, dict | list):
        return set().union(*map(_names_in, value.values() if isinstance(value, dict) else value))
    if not _is_template(value):
        return set()
    environment = _environment()
    environment.globals.clear()  # Or a variable called namespace would pass for Jinja's function.
    return meta.find_undeclared_variables(environment.parse(value))


def _filter_what_is_printed(node: nodes.Node) -> None:
    """Send each {{ }} through _set_aside. What a macro or a set block prints is a value, and gets there later."""
    if isinstance(node, nodes.FilterBlock | nodes.CallBlock) or (isinstance(node, nodes.For) and node.recursive):
        raise ValueError("a filter block, a call block or a recursive loop would mix values with the script's code")
    if isinstance(node, nodes.Output):
        for index, child in enumerate(node.nodes):
            if not isinstance(child, nodes.TemplateData):
                node.nodes[index] = nodes.Filter(child, "_set_aside", [], [], None, None, lineno=child.lineno)
    elif not isinstance(node, nodes.Macro | nodes.AssignBlock):
        for inner in node.iter_child_nodes():
            _filter_what_is_printed(inner)
