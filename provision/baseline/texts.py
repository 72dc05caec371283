"""Compare a text of YAML or TOML, which may be missing or may not parse, and put one of its values back."""

import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from io import StringIO

import tomlkit
import yaml
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError

from provision.baseline import guards, values
from provision.model.comparison import Difference, NewText, Patch, SettingSource
from provision.model.documents import Document

_LINES_NEARBY = 4
# A flag, a key or a table's header. Anything else on a line may be a secret.
_NAME = re.compile(r"""[\s-]*?(--[\w-]+|[\w./-]+(?=:(\s|$)|\s+=|=["'])|\[[\w.]+)""")


def parse(source: SettingSource, text: str) -> Document:
    """Raises ValueError."""
    try:
        document = tomllib.loads(text) if source.name.endswith(".toml") else next(yaml.safe_load_all(text), None)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError(f"line {mark.line + 1 if mark else 1}") from None
    if not isinstance(document, dict):
        raise ValueError("line 1")
    return document


def parsed_or_empty(source: SettingSource) -> Document:
    with suppress(ValueError):
        return parse(source, source.text)
    return {}


def is_json(text: str) -> bool:
    with suppress(ValueError):
        return isinstance(json.loads(text), dict)
    return False


def differences(source: SettingSource, expected: Document) -> Iterator[Difference]:
    if not source.text.strip():
        yield Difference(source, flaw="is missing or empty", remedy=NewText(yaml.safe_dump(expected)))
        return
    try:
        found = parse(source, source.text)
    except ValueError as error:
        numbers = re.findall(r"line (\d+)", str(error)) or [source.text.count("\n")]
        yield _unreadable(source, expected, int(numbers[0]))
    else:
        yield from values.differences(source, found, expected)


def _unreadable(source: SettingSource, expected: Document, noticed_at: int) -> Difference:
    """The bad line is the one whose mending brings the text nearest to what is expected."""
    lines, usual = source.text.split("\n"), yaml.safe_dump(expected).splitlines()
    mendings = []
    for index, line in enumerate(lines[:noticed_at]):
        # A parser may notice a mistake a little after it, and a line that stands too far left only much later.
        stands_out = 0 < index < len(lines) - 1 and _indent(line) < min(map(_indent, lines[index - 1 : index + 2 : 2]))
        if not (noticed_at - index <= _LINES_NEARBY or (stands_out and line.lstrip().startswith("- "))):
            continue
        for preference, new in enumerate(_mended(line, usual)):
            text = "\n".join([*lines[:index], new, *lines[index + 1 :]])
            with suppress(ValueError):
                left = list(values.differences(source, parse(source, text), expected))
                mendings.append((sum(d.is_standard for d in left), preference, -index, text))
    if not mendings:
        return Difference(source, flaw=f"does not parse at line {noticed_at}")
    *_, position, text = min(mendings)
    name = _NAME.match(lines[-position])
    start = ": " + name[0].replace("\t", "<tab>").strip() if name else ""
    return Difference(source, flaw=f"does not parse at line {1 - position}{start}", remedy=NewText(text))


def _mended(line: str, usual: list[str]) -> Iterator[str]:
    """What may have been meant, the likeliest first."""
    yield from (" " * width + line.strip() for width in range(0, 12, 2))
    yield re.sub(r"^(\s*\w+\s*=\s*)([\w/][^\s\"']*)\s*$", r'\1"\2"', line)
    if not guards.GUARDED_LINE.search(line):
        yield from (*get_close_matches(line, usual, 1, 0.85), f"# {line}")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def patched(source: SettingSource, patch: Patch) -> str:
    """With its comments and its order."""
    if source.name.endswith(".toml"):
        table = tomlkit.parse(source.text)
        values.apply(patch, table)
        return tomlkit.dumps(table)
    if is_json(source.text):
        values.apply(patch, parsed := json.loads(source.text))
        return json.dumps(parsed, indent=2) + "\n"
    editor, text = YAML(), StringIO()
    editor.preserve_quotes, editor.width = True, 1 << 16
    try:
        document = next(editor.load_all(source.text))
    except DuplicateKeyError:  # Kubernetes takes the last. Keeping that matters more than the comments.
        document = parse(source, source.text)
    values.apply(patch, document)
    editor.dump(document, text)
    return text.getvalue()
