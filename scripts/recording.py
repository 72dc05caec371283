"""Build a sandbox cluster, break it and diagnose it, and draw that run as the README's picture."""

import os
import re
import shlex
import sys
from collections.abc import Iterable
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import pexpect
from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

PICTURE = Path(__file__).parent.parent / "docs" / "run.svg"
INVENTORY = """\
cluster: {name: classroom, cni: bridge}
machines: sandbox
control_planes: [cp1]
workers: [w1, w2]
"""
SCENES = (  # Each with the exit status that it must have.
    ("up inventory.yml", 0),
    ("break inventory.yml ip-forward-off --yes", 0),
    ("doctor inventory.yml", 1),
)
COLUMNS = 100
_ERASED = re.compile(r"^.*\n\r*\x1b\[1A\x1b\[2K|^.*\r\x1b\[2K", re.MULTILINE)


def run(arguments: str, folder: Path, expected: int = 0) -> str:
    """What a terminal shows once the command has ended, with its colours."""
    environment = {**os.environ, "TERM": "xterm-256color", "COLUMNS": str(COLUMNS)}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    command = shlex.join([sys.executable, "-m", "provision", *shlex.split(arguments)])
    output, status = pexpect.run(command, timeout=1800, withexitstatus=True, cwd=folder, env=environment)
    shown = left_on_screen(output.decode())
    if status != expected:
        sys.exit(f"{shown}\n`provision {arguments}` ended with {status}, not {expected}.")
    return shown


def left_on_screen(output: str) -> str:
    """Without the progress line, which is drawn over and then erased."""
    without_cursor = re.sub(r"\x1b\[\?25[hl]", "", output)
    return _ERASED.sub("", without_cursor).replace("\r", "").strip("\n")


def draw(scenes: Iterable[tuple[str, str]]) -> str:
    console = Console(record=True, width=COLUMNS, file=StringIO())
    for number, (arguments, shown) in enumerate(scenes):
        if number:
            console.print()
        console.print(Text.assemble(("$ ", "cyan"), (f"provision {arguments}", "bold")))
        console.print(Text.from_ansi(shown.replace(f"{Path.home()}/", "~/")))
    picture = console.export_svg(title="provision", theme=MONOKAI, unique_id="run")
    return re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.DOTALL)  # Readers need download no font.


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "inventory.yml").write_text(INVENTORY, encoding="utf-8")
        # Sandboxes go by their cluster's name, and a reader of the guides may have one of this name.
        if "not started" not in run("inventory inventory.yml", folder):
            sys.exit("A sandbox named classroom exists. Remove it with `provision sandbox down`, then try again.")
        try:
            run("sandbox up inventory.yml", folder)
            scenes = [(arguments, run(arguments, folder, status)) for arguments, status in SCENES]
        finally:
            run("sandbox down inventory.yml", folder)
    PICTURE.write_text(draw(scenes), encoding="utf-8")


if __name__ == "__main__":
    main()
