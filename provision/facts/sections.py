"""Run a facts script, and split what it prints into sections."""

import json
import re
import secrets
from collections.abc import Iterator
from typing import Any

from provision.files.package import script_in
from provision.remote.kubectl import SHORT_LIVED
from provision.remote.shell import Shell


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

    def json(self, name: str) -> Any:
        """An empty list where there is none. Output that is not JSON makes the fact unknown."""
        try:
            return json.loads(self.texts.get(name) or "[]")
        except ValueError:
            self.unknown.append(name)
            return []

    def blocks(self, name: str) -> Iterator[dict[str, str]]:
        """Groups of key=value lines, with an empty line between groups."""
        for block in self.text(name).split("\n\n"):
            yield dict(line.split("=", 1) for line in block.splitlines() if "=" in line)

    def under(self, kind: str) -> dict[str, str]:
        """The sections named "KIND something", by that something."""
        prefix = f"{kind} "
        return {name.removeprefix(prefix): text for name, text in self.texts.items() if name.startswith(prefix)}


def read_sections(shell: Shell, script: str, log_as: str, package: str = "facts", **settings: str) -> Sections:
    boundary = secrets.token_hex(16)  # No file on the host can hold it.
    text = "\n".join([script_in("facts", "fact.sh", BOUNDARY=boundary, **settings), script_in(package, script)])
    output = shell.run(f"export {SHORT_LIVED}\n{text}", timeout=300, log_as=log_as)
    # Files are written back after an edit, so bytes that are not UTF-8 have to survive.
    return Sections(output.stdout.decode(errors="surrogateescape"), boundary)
