"""Refuse YAML that is nested too deeply, or whose aliases multiply, before anything is built from it."""

from contextlib import suppress
from dataclasses import dataclass

import yaml

from provision.model import limits
from provision.model.errors import InputError

_TOO_DEEP = f"the YAML is nested too deeply (over {limits.DEPTH} levels), or an alias contains itself"


@dataclass
class _Size:
    values: int = 1
    characters: int = 0
    depth: int = 0


class SizeCounter:
    """Follows a parser's events, and knows how large their value would be."""

    def __init__(self, source: str, most_values: int) -> None:
        self._source, self._most_values = source, most_values
        self._whole = _Size()
        self._open: list[tuple[str | None, _Size]] = []
        self._anchors: dict[str | None, _Size] = {}

    def count(self, event: yaml.Event) -> None:
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, size = self._open.pop()
            size.depth += 1
            self._finish(anchor, size)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._open.append((event.anchor, _Size()))
            self._anchors[event.anchor] = _Size(depth=limits.DEPTH)  # Until it ends, an alias of it has no end.
            self._add(_Size(), event)
        elif isinstance(event, yaml.ScalarEvent):
            size = _Size(characters=len(event.value))
            self._add(size, event)
            self._finish(event.anchor, size)
        elif isinstance(event, yaml.AliasEvent):
            size = self._anchors.get(event.anchor, _Size())
            self._add(size, event)
            self._finish(None, size)

    def _finish(self, anchor: str | None, size: _Size) -> None:
        self._anchors[anchor] = size
        if self._open:
            parent = self._open[-1][1]
            parent.values += size.values
            parent.characters += size.characters
            parent.depth = max(parent.depth, size.depth)

    def _add(self, size: _Size, event: yaml.Event) -> None:
        self._whole.values += size.values
        self._whole.characters += size.characters
        if len(self._open) + size.depth > limits.DEPTH:
            problem = _TOO_DEEP
        elif self._whole.values > self._most_values:
            problem = f"the file expands to more than {self._most_values} values"
        elif self._whole.characters > limits.FILE_MB * 2**20:
            problem = f"the file expands to more than {limits.FILE_MB} MB"
        else:
            return
        line = f", line {event.start_mark.line + 1}" if event.start_mark else ""
        raise InputError(f"{self._source}{line}: {problem}.")


def check_size(source: str, text: str, most_values: int) -> None:
    """With libyaml, which is many times quicker. What is not YAML is left for the real reader to explain."""
    counter = SizeCounter(source, most_values)
    with suppress(yaml.YAMLError):
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            counter.count(event)
