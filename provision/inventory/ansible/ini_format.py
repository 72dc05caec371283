"""Ansible's INI syntax."""

import ast
import re
import shlex
import warnings
from pathlib import Path
from typing import Any

from provision.files.text import NO_BREAK_SPACE, read_settings
from provision.files.yaml_file import suggestion
from provision.inventory.ansible.patterns import expand
from provision.inventory.ansible.tree import Tree, Variable
from provision.model.errors import InputError
from provision.model.limits import LINE_LENGTH

_GROUP = r"([^:\]\s]+)"
_COMMENT = r"\s*(?:#.*)?"
_KINDS = ("hosts", "children", "vars")


def read_ini(path: Path, tree: Tree) -> None:
    group, kind = "ungrouped", "hosts"
    declared = set(tree.groups)
    for number, line in enumerate(map(str.strip, read_settings(path).splitlines()), start=1):
        origin = f"{path}, line {number}"
        if not line or line.startswith(("#", ";")):
            continue
        if heading := re.fullmatch(rf"\[{_GROUP}(?::(\w+))?\]{_COMMENT}", line):
            group, kind = heading[1], heading[2] or "hosts"
            if kind not in _KINDS:
                raise InputError(f"{origin}: there is no kind of section :{kind}.{suggestion(kind, _KINDS)}")
            tree.group(group, origin)
            if kind != "vars":
                declared.add(group)
        elif re.fullmatch(rf"\[[^\]]*\]?{_COMMENT}|\[.*\]", line):
            raise InputError(f"{origin}: write a section like [name], [name:vars] or [name:children], with no spaces.")
        else:
            {"hosts": _host, "children": _child, "vars": _variable}[kind](tree, group, line, origin)
    for name, found in tree.groups.items():
        if name not in declared:
            raise InputError(f"{found.origin}: there is no group [{name}].{suggestion(name, declared)}")


def _host(tree: Tree, group: str, line: str, origin: str) -> None:
    if len(line) > LINE_LENGTH:
        raise InputError(f"{origin}: the line is longer than {LINE_LENGTH} characters.")
    # No message quotes the line, which may hold a password.
    if "\xa0" in re.sub(r"""'[^']*'|"[^"]*"|#.*""", "", line):
        raise InputError(f"{origin}: it has {NO_BREAK_SPACE}.")
    try:
        pattern, *pairs = shlex.split(line, comments=True)
    except ValueError:
        raise InputError(f"{origin}: a quote is not closed, or the line ends in a backslash.") from None
    if "=" in pattern:
        raise InputError(f"{origin}: a host's name comes first. A group's variables go under [{group}:vars].")
    if not re.fullmatch(r"[\w\[:][\w.:%@\[\]-]*(?<!:)", pattern) or not all(pair.find("=") > 0 for pair in pairs):
        raise InputError(f"{origin}: expected a host's name, then key=value pairs. A value with spaces needs quotes.")
    variables = {key: Variable(_value(text), origin) for key, _, text in (pair.partition("=") for pair in pairs)}
    names, port = expand(pattern, origin)
    for name in names:
        tree.add_host(group, name, port, variables, origin)


def _child(tree: Tree, group: str, line: str, origin: str) -> None:
    if not (match := re.fullmatch(_GROUP + _COMMENT, line)):
        raise InputError(f"{origin}: expected the name of one group, since this is under [{group}:children].")
    tree.group(match[1], origin)
    tree.add_child(group, match[1], origin)


def _variable(tree: Tree, group: str, line: str, origin: str) -> None:
    key, equals, text = line.partition("=")
    if not equals:
        raise InputError(f"{origin}: expected key=value, since this is under [{group}:vars].")
    tree.set_variable(group, key.strip(), Variable(_value(text.strip()), origin))


def _value(text: str) -> Any:
    """What reads as a Python literal is one, and only then is a comment after it dropped."""
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text)
        repr(value)  # Python refuses to print a number of thousands of digits.
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text
    written = text.partition("#")[0].strip()
    return written if isinstance(value, float) and str(value) != written else value  # 1.30 is not 1.3.
