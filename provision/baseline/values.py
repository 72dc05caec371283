"""Compare two parsed documents value by value, and give each difference the patch that puts it back."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher, ndiff
from typing import Any

from provision.model.comparison import Difference, Patch, SettingSource
from provision.model.documents import Document
from provision.model.secrets import scrubbed

_WIDTH = 160
_TYPO_LETTERS = 2  # Taken out or put in. From --enable to --disable, there are five.
_COMMANDS = ("command", "args")
_UNSET: tuple[object, ...] = (None, "", "0s", "0", 0, [], {})  # kubeadm spells out the fields that it leaves alone.
_TO_A_CONTAINER = re.compile(r"^spec\.(template\.spec\.)?(containers\.[^.]+\.((command|args)\.(?=--))?)?")


@dataclass(frozen=True)
class _Entry:
    """One part of a mapping or a list."""

    position: str
    whole: Any
    value: Any
    """Without its name."""


def differences(
    source: SettingSource, found: Any, expected: Any, pointer: str = "", key: str = ""
) -> Iterator[Difference]:
    ours, theirs = _entries(found, key), _entries(expected, key)
    missing = {name: entry for name, entry in theirs.items() if name not in ours and not _is_unset(entry, key)}
    for name, entry in ours.items():
        here, label = f"{pointer}/{entry.position}", f"{key}.{name}".strip(". ")
        remove = {"op": "remove", "path": here}
        if right := theirs.get(name):
            if _have_parts(entry.value, right.value, label):
                yield from differences(source, entry.value, right.value, here, label)
            elif entry.value != right.value and not (_is_unset(entry, key) and _is_unset(right, key)):
                put_back = {"op": "replace", "path": here, "value": right.whole}
                yield _difference(source, label, entry, right, [put_back], is_standard=not _is_unset(right, key))
        elif old_name := next((other for other in missing if _is_renamed(name, entry, other, missing[other])), None):
            right = missing.pop(old_name)
            # An entry without a name goes by its position.
            if _have_parts(entry.value, right.value, label) and (name.isdigit() or old_name.isdigit()):
                yield from differences(source, entry.value, right.value, here, f"{key}.{old_name}")
            else:
                operations = _renaming(found, pointer, entry, right)
                yield _difference(source, label, entry, right, operations, is_standard=True, expected_key=old_name)
        elif entry.value is False or not _is_unset(entry, key):  # What is left out may well be on.
            yield _difference(source, label, entry, None, [remove], is_standard=False)
    for name, right in missing.items():
        position = min(int(right.position), len(found)) if isinstance(found, list) else right.position
        add = {"op": "add", "path": f"{pointer}/{position}", "value": right.whole}
        yield _difference(source, f"{key}.{name}".strip(". "), None, right, [add], is_standard=True)


def _entries(value: Any, key: str) -> dict[str, _Entry]:
    if isinstance(value, dict):
        return {str(k): _Entry(str(k).replace("~", "~0").replace("/", "~1"), v, v) for k, v in value.items()}
    entries: dict[str, _Entry] = {}
    for position, item in enumerate(value):
        name, _, rest = (
            str(item).partition("=") if key.endswith(_COMMANDS) else (str(item.get("name", position)), "", item)
        )
        while name in entries:  # A flag may be given twice.
            name += " "
        entries[name] = _Entry(str(position), item, rest)
    return entries


def _have_parts(found: Any, expected: Any, key: str) -> bool:
    if isinstance(found, list) and isinstance(expected, list):
        return key.endswith(_COMMANDS) or all(isinstance(item, dict) for item in (*found, *expected))
    return isinstance(found, dict) and isinstance(expected, dict)


def _is_unset(entry: _Entry, key: str) -> bool:
    return not key.endswith(_COMMANDS) and entry.value in _UNSET


def _is_renamed(name: str, entry: _Entry, old_name: str, old: _Entry) -> bool:
    def nameless(value: Any) -> Any:
        return {k: v for k, v in value.items() if k != "name"} if isinstance(value, dict) else value

    likeness = SequenceMatcher(None, name, old_name).ratio()
    is_telling = isinstance(entry.value, dict | list) or len(str(entry.value)) > len("false")
    is_mistyped = likeness > 0.9 and sum(not line.startswith(" ") for line in ndiff(name, old_name)) <= _TYPO_LETTERS
    return is_mistyped or (nameless(entry.value) == nameless(old.value) and (is_telling or likeness > 0.7))


def _renaming(parent: Any, pointer: str, entry: _Entry, right: _Entry) -> list[Document]:
    """The value stays. It may be its owner's, and lead to their data."""
    here = f"{pointer}/{entry.position}"
    if isinstance(parent, dict):
        return [
            {"op": "remove", "path": here},
            {"op": "add", "path": f"{pointer}/{right.position}", "value": entry.whole},
        ]
    if isinstance(right.whole, dict):
        return [{"op": "replace", "path": f"{here}/name", "value": right.whole["name"]}]
    flag = str(right.whole).partition("=")[0]
    return [{"op": "replace", "path": here, "value": f"{flag}={entry.value}" if entry.value else right.whole}]


def _difference(
    source: SettingSource,
    label: str,
    found: _Entry | None,
    expected: _Entry | None,
    operations: list[Document],
    **traits: Any,
) -> Difference:
    key = _TO_A_CONTAINER.sub("", label) or label
    texts = [shown(key, entry.value) if entry else None for entry in (found, expected)]
    return Difference(source, key, texts[0], texts[1], remedy=Patch(tuple(operations)), **traits)


def shown(key: str, value: Any) -> str:
    """Safe for a report. A variable, or anything with parts, can hold a secret under any name."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = ", ".join(value)
    if isinstance(value, dict | list) or re.search(r"\b(env|headers?|auths?)\b", key):
        return ""
    text = value if isinstance(value, str) else json.dumps(value, default=str)
    is_harmless = re.fullmatch(r"/[\w./-]*|true|false", text)
    return (text if is_harmless else scrubbed(f"{key}={text}").partition("=")[2])[:_WIDTH]


def apply(patch: Patch, document: Any) -> None:
    """In place, so that a document which knows its comments keeps them."""
    for operation in patch.operations:
        *way, last = (step.replace("~1", "/").replace("~0", "~") for step in operation["path"].split("/")[1:])
        parent = document
        for step in way:
            parent = parent[int(step) if isinstance(parent, list) else step]
        place = int(last) if isinstance(parent, list) else last
        if operation["op"] == "remove":
            del parent[place]
        elif operation["op"] == "add" and isinstance(parent, list):
            parent.insert(int(last), operation["value"])
        else:
            parent[place] = operation["value"]
