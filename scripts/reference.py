"""Write the manual's generated pages, and the inventory's JSON Schema, from the code."""

import ast
import inspect
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import click
from inventory_schema import inventory_schema
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from provision.addons import ADDONS
from provision.cli import provision
from provision.cni.networks import DEFAULT_CNI, INSTALLABLE
from provision.doctor.codes import codes_page
from provision.engine.shell_places import ShellText
from provision.engine.task import Expression
from provision.exercises.format import Catalogue, ExerciseFile
from provision.inventory.own_format import InventoryFile
from provision.model.hosts import HostSettings, SshSettings
from provision.model.practice import DOMAIN_WEIGHTS
from provision.tasks import TASKS

ROOT = Path(__file__).parent.parent
_NOTICE = "<!-- `make reference` writes this page from the code. Do not edit it. -->"
_KINDS: dict[object, str] = {
    str: "Text",
    int: "A whole number",
    float: "A number",
    bool: "`true` or `false`",
    Path: "A path on this computer",
    ShellText: "A shell script",
    Expression: "Jinja, without braces",
    list: "A list",
    dict: "Keys and values",
    Any: "Any value",
}


def generated() -> dict[str, str]:
    """The text of each file, by its path in the repository."""
    return {
        "docs/reference/commands.md": _page(_commands()),
        "docs/reference/keys.md": _page(_keys()),
        "docs/reference/tasks.md": _page(_tasks()),
        "docs/reference/exercise-list.md": _page(_exercises()),
        "docs/reference/codes.md": codes_page(),
        "provision/inventory/inventory.schema.json": json.dumps(inventory_schema(), indent=2) + "\n",
    }


def _page(paragraphs: Iterable[str]) -> str:
    return "\n\n".join([_NOTICE, *paragraphs]) + "\n"


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A column with nothing in it is left out."""
    columns = [column for column in zip(heads, *rows, strict=True) if any(column[1:])]
    lines = [f"| {' | '.join(row)} |" for row in zip(*columns, strict=True)]
    return "\n".join([lines[0], "|---" * len(columns) + "|", *lines[1:]])


def _default(field: FieldInfo) -> str:
    value = field.default
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    return f"`{value}`" if isinstance(value, str | int | float) and value != "" else ""


def _commands() -> Iterator[str]:
    commands = dict(_commands_under(click.Context(provision, info_name="provision")))
    yield "# Commands"
    yield (
        "`provision COMMAND --help` prints the same, and `provision --version` names the release. "
        "[Output, exit codes and logs](output.md) says what the commands have in common."
    )
    summaries = ((f"[`{name}`](#{name.replace(' ', '-')})", _summary(one.command)) for name, one in commands.items())
    yield _table(("Command", "Does"), summaries)
    for name, context in commands.items():
        command = context.command
        yield f"## {name}"
        yield f"```text\n{' '.join([context.command_path, *command.collect_usage_pieces(context)])}\n```"
        yield inspect.cleandoc(command.help or "")
        records = (option.get_help_record(context) for option in command.params if isinstance(option, click.Option))
        if options := [(f"`{flags}`", _as_sentences(text)) for flags, text in filter(None, records)]:
            yield _table(("Option", "Meaning"), options)


def _as_sentences(help_text: str) -> str:
    """click ends an option's help with its default and its range, in brackets."""
    return re.sub(r"\s*\[default: ([^;\]]*).*\]", r" The default is \1.", help_text)


def _commands_under(parent: click.Context) -> Iterator[tuple[str, click.Context]]:
    assert isinstance(parent.command, click.Group)
    for name, command in parent.command.commands.items():
        context = click.Context(command, parent, name)
        if isinstance(command, click.Group):
            yield from _commands_under(context)
        else:
            yield context.command_path.removeprefix("provision "), context


def _summary(command: click.Command) -> str:
    return (command.help or "").partition("\n")[0]


def _keys() -> Iterator[str]:
    yield "# Inventory keys"
    yield "[The inventory](inventory.md) explains the file, with examples. Only `control_planes` is required."
    seen: set[type[BaseModel]] = set()
    yield from _sections(InventoryFile, (), seen)
    yield "## Pod networks"
    names = ", ".join(f"`{name}`" for name in INSTALLABLE)
    yield f"`cluster.cni` can name {names}. Bare hosts get `{DEFAULT_CNI}`. See [Pod networks](networks.md)."
    yield "## Add-ons"
    yield _table(("Name in `addons`", "What it is for"), ((f"`{name}`", addon.why) for name, addon in ADDONS.items()))
    for name, addon in ADDONS.items():
        yield from _sections(addon.settings, ("addons", name), seen)


def _exercises() -> Iterator[str]:
    yield "# List of exercises, and the keys of exercise.yml"
    yield "[Exercises](exercises.md) has the rules. Those marked *alone* are in no exam."
    exercises, _ = Catalogue(None).read_all()
    for domain, weight in DOMAIN_WEIGHTS.items():
        yield f"## {domain.title()}: {weight}%"
        own = [one for one in exercises if one.about.domain == domain]
        rows = ((f"`{e.id}`", e.about.title, ", ".join(e.info.needs), "Yes" if e.about.alone else "") for e in own)
        yield _table(("ID", "Title", "Needs", "Alone"), rows)
    yield from _sections(ExerciseFile, (), set())


def _sections(model: type[BaseModel], path: tuple[str, ...], seen: set[type[BaseModel]]) -> Iterator[str]:
    """A table of the model's keys, and then one for each model inside it."""
    if model in seen or not model.model_fields:
        return
    seen.add(model)
    fields = model.model_fields
    if model is HostSettings:
        yield "## A host"
        yield "A host under `control_planes`, `workers` or `load_balancer` takes these keys, and those of [ssh](#ssh)."
        fields = {name: field for name, field in fields.items() if name not in SshSettings.model_fields}
    else:
        yield f"## {'.'.join(path) or 'The top of the file'}"
    meanings = _attribute_docstrings(model)
    if missing := [name for name in fields if name not in meanings]:
        raise SystemExit(f"{model.__name__} needs a docstring under: {', '.join(missing)}")
    yield _table(("Key", "Meaning", "Default"), ((f"`{key}`", meanings[key], _default(fields[key])) for key in fields))
    for name, field in fields.items():
        for kind in _types_in(field.annotation):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from _sections(kind, (*path, name), seen)


def _attribute_docstrings(model: type[BaseModel]) -> dict[str, str]:
    """pydantic can read these too, but then every command would pay for that at its start."""
    found = {}
    for base in (base for base in reversed(model.__mro__) if base.__module__.startswith("provision.")):
        (definition,) = ast.parse(inspect.getsource(base)).body
        assert isinstance(definition, ast.ClassDef)
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[name] = " ".join(text.split())
    return found


def _types_in(annotation: Any) -> Iterator[Any]:
    """What is left without unions, containers and validators."""
    parts = get_args(annotation)[:1] if get_origin(annotation) is Annotated else get_args(annotation)
    if not parts:
        yield annotation
    for part in parts:
        yield from _types_in(part)


def _tasks() -> Iterator[str]:
    yield "# Tasks"
    yield (
        "Any playbook can name these tasks. A lone value, as in `- shell: uptime`, is the task's first argument. "
        "[Playbooks](playbooks.md#tasks) has examples."
    )
    for name, task in sorted(TASKS.items()):
        if task.function.__module__.startswith("provision.tasks.general."):
            yield f"## {name}"
            yield inspect.getdoc(task.function) or ""
            if task.other_names:
                yield f"It is also called {_either(task.other_names)}."
            rows = [
                (
                    _either([key, *(alias for alias, meant in task.aliases.items() if meant == key)]),
                    _kind(field),
                    "Required" if field.is_required() else _default(field),
                )
                for key, field in task.arguments.model_fields.items()
            ]
            yield from [_table(("Argument", "Takes", "Default"), rows)] if rows else ()


def _either(words: Sequence[str]) -> str:
    *others, last = (f"`{word}`" for word in words)
    return f"{', '.join(others)} or {last}" if others else last


def _kind(field: FieldInfo) -> str:
    for annotation in (field.annotation, *get_args(field.annotation)):
        bare = get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
        if get_origin(bare) is Literal:
            return _either(get_args(bare))
        if get_origin(bare) in _KINDS:
            return _KINDS[get_origin(bare)]
    return next((_KINDS[kind] for kind in _types_in(field.annotation) if kind in _KINDS), "")


if __name__ == "__main__":
    for path, text in generated().items():
        (ROOT / path).write_text(text, encoding="utf-8", newline="\n")
