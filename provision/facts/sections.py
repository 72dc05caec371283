"""The sections that the facts script prints."""

import json
import re
from collections.abc import Iterator
from typing import Any


class Sections:
    def __init__(self, output: str, boundary: str) -> None:
        parts = re.split(rf"\n{boundary} (\d+) (.*)\n", output)
        found = list(zip(parts[2::3], parts[1::3], parts[0::3], strict=False))
        self.texts = {name: text for name, status, text in found if status == "0"}
        self.unknown = [name for name, status, _ in found if status != "0"]

    def text(self, name: str) -> str:
        return self.texts.get(name, "")

    def rows(self, name: str) -> list[list[str]]:
        return [line.split() for line in self.text(name).splitlines() if line.strip()]

    def json(self, name: str) -> list[Any]:
        """A list of objects. Output that is not JSON makes the fact unknown."""
        try:
            return list(json.loads(self.texts.get(name) or "[]"))
        except ValueError:
            self.unknown.append(name)
            return []

    def blocks(self, name: str) -> Iterator[dict[str, str]]:
        """Groups of key=value lines, with an empty line between groups."""
        for block in self.text(name).split("\n\n"):
            yield dict(line.split("=", 1) for line in block.splitlines() if "=" in line)
