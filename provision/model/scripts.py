"""Pieces of shell: how a script reaches a host, and commands as a person would type them for `plan --commands`."""

import base64
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping
from difflib import SequenceMatcher
from posixpath import dirname

# A script arrives as one line of standard input, so no login shell can misread it and no process list shows it; the
# rest of the input is the script's own. A line that a lost connection cut short is not run.
READ_AND_RUN = 'read -r script && eval "$(echo "$script" | base64 -d)"'
_ALWAYS_THERE = (
    "/etc",
    "/etc/default",
    "/etc/sysctl.d",
    "/etc/modules-load.d",
    "/etc/systemd/system",
    "/etc/apt/sources.list.d",
)
_LONGEST_IN_A_LINE = 110


def as_line(script: str) -> bytes:
    return base64.b64encode(script.encode(errors="surrogateescape")) + b"\n"


def heredoc(command: str, text: str, fill: Mapping[str, str] | None = None) -> str:
    """A command with its input. `fill` replaces stand-ins in the text with what the shell works out on the spot."""
    end = "END"
    while end in text.splitlines():
        end += "_"
    text = text.removesuffix("\n")
    if not fill:
        return f"{command} <<'{end}'\n{text}\n{end}"
    text = re.sub(r"[\\$`]", r"\\\g<0>", text)
    text = re.sub("|".join(map(re.escape, fill)), lambda found: fill[found[0]], text)
    return f"{command} <<{end}\n{text}\n{end}"


def write(
    path: str, text: str, mode: int | None = None, fill: Mapping[str, str] | None = None, append: bool = False
) -> str:
    quoted, folder, lines = shlex.quote(path), dirname(path), text.removesuffix("\n").split("\n")
    if mode and (mode != 0o644 or folder not in _ALWAYS_THERE):
        first = f"install -D -m {mode:o} /dev/null {quoted}\n"
    else:
        first = "" if folder in _ALWAYS_THERE else f"mkdir -p {shlex.quote(folder)}\n"
    into = f"{'>>' if append else '>'} {quoted}"
    if fill or re.search(r"[\\']|^-", text) or (len(lines) > 1 and len(text) > _LONGEST_IN_A_LINE):
        return first + heredoc(f"cat {into}", text, fill)
    return first + ("echo" if len(lines) == 1 else "printf '%s\\n'") + f" {shlex.join(lines)} {into}"


def edit(path: str, old: str, new: str) -> str:
    """Shows only the lines that change, since the rest of a user's file may hold passwords."""
    before, after = old.removesuffix("\n").split("\n"), new.removesuffix("\n").split("\n")
    expressions = []
    for action, start, stop, new_start, new_stop in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        # A pasted tab would ask the shell for completions.
        lines = "\\\n".join(line.replace("\\", "\\\\").replace("\t", "\\t") for line in after[new_start:new_stop])
        if action == "insert":
            expressions.append(f"{start}a\\\n{lines}" if start else f"1i\\\n{lines}")
        elif action != "equal":
            place = f"{stop}" if stop == start + 1 else f"{start + 1},{stop}"
            expressions.append(f"{place}d" if action == "delete" else f"{place}c\\\n{lines}")
    options = "".join(f" -e {shlex.quote(expression)}" for expression in expressions)
    return f"sed --in-place=.bak --follow-symlinks{options} {shlex.quote(path)}" if options else ""


def subshell(script: str) -> str:
    """The shell reads all of it before it runs any, and an error or an `exit` leaves the terminal open."""
    return f"(\nset -e\n{script.strip()}\n)"


def as_typed(*words: str) -> str:
    """For a command that the user is told to run on this computer."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)
