"""Run a script, or one program."""

import re
import shlex
from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, Field

from provision.engine.shell_places import ShellText
from provision.engine.step_run import command_values
from provision.engine.target import HostPath, Target
from provision.engine.task import Work, task
from provision.model.change import Change
from provision.model.fields import shaped
from provision.model.scripts import as_line
from provision.model.secrets import redact

# A script's values are the first line of its input, which is not logged. If that is cut short, the script stops.
_READ_VALUES = """\
read -r provision_values
provision_values=$(echo "$provision_values" | command -p base64 -d); eval "$provision_values"
"""
# A connection that breaks must not pass for the end of the input.
_WHOLE_INPUT = """\
provision_input=$(mktemp); exec 7> "$provision_input" 8< "$provision_input"; rm "$provision_input"
[ $(tee /dev/fd/7 | wc -c) = {size} ] || {{ echo "the input did not arrive whole" >&2; exit 1; }}
exec <&8 7>&- 8<&-
"""

_ONE_WORD = "In a shell task a variable is one word. To run its text as code, write {{ name | code }}."


def _not_empty(script: ShellText) -> ShellText:
    if not script.code.strip():
        raise ValueError("the script is empty")
    return script


def _a_shell(path: str) -> str:
    if not re.fullmatch(r"(\S*/)?(ba|da|k|z)?sh", path):
        raise ValueError("expected a shell, such as /bin/bash; run any other program with the task command")
    return path


@task(free_form=True, trim_blocks=False)
def shell(
    target: Target,
    cmd: Annotated[ShellText, AfterValidator(_not_empty)],
    creates: HostPath | None = None,
    removes: HostPath | None = None,
    unless: ShellText | None = None,
    chdir: HostPath | None = None,
    executable: Annotated[str, AfterValidator(_a_shell)] | None = None,
    stdin: str = "",
    stdin_add_newline: bool = False,
    timeout: float = 600,
) -> Work:
    """Run a script, unless `creates` exists, `removes` does not, or the script `unless` succeeds."""
    guards = _guards(creates, removes) + ([f"(\n{unless.code}\n)"] if unless and unless.code else [])
    read_values, values = with_values("", cmd.values | (unless.values if unless else {}))
    given = values + stdin + ("\n" if stdin and stdin_add_newline else "")
    start = _start(chdir, given if stdin else "") + read_values

    def whole(script: str) -> str:
        return f"exec {shlex.quote(executable)} -ec {shlex.quote(start + script)}" if executable else start + script

    first, *more = cmd.shown.strip().splitlines()
    change = Change(
        whole(cmd.code),
        redact(first + (" ..." if more else "")),
        given,
        unless=whole(" || ".join(guards)) if guards else None,
        timeout=timeout,
        use_proxy=True,
        advice=_ONE_WORD if any(" " in text.strip() for text in cmd.values.values()) else None,
    )
    return (yield from _run(target, change, cmd.shown))


@task(free_form=True, one_of=("cmd", "argv"))
def command(
    target: Target,
    cmd: Annotated[str, shaped(r"(?s).*\S.*", "a command")] | None = None,
    argv: Annotated[list[str], Field(min_length=1)] | None = None,
    creates: HostPath | None = None,
    removes: HostPath | None = None,
    chdir: HostPath | None = None,
    stdin: str = "",
    stdin_add_newline: bool = True,
    timeout: float = 3600,
) -> Work:
    """Run one program, with no shell: `cmd` is split into words, and `|`, `>` and `*` are plain text."""
    words = argv or shlex.split(cmd or "")
    line, guards = shlex.join(map(target.expand, words)), _guards(creates, removes)
    given = stdin + ("\n" if stdin and stdin_add_newline else "")
    change = Change(
        f"{_start(chdir, given)}exec {line}",
        redact(" ".join(line.split())),
        given,
        unless=_start(chdir, "") + " || ".join(guards) if guards else None,
        timeout=timeout,
        use_proxy=True,
    )
    return (yield from _run(target, change, words))


def with_values(script: str, values: Mapping[str, str]) -> tuple[str, str]:
    """The script that first reads these variables, and the line of input that has them."""
    if not values:
        return script, ""
    assignments = "\n".join(f"{name}={shlex.quote(text)}" for name, text in values.items())
    return _READ_VALUES + script, as_line(assignments).decode()


def _run(target: Target, change: Change, shown: object) -> Work:
    if target.check_mode and not change.unless:
        return {"skipped": True, "msg": "A check does not run commands.", "cmd": shown, **command_values(None)}
    return {"cmd": shown, **command_values((yield change))}


def _start(folder: str | None, stdin: str) -> str:
    whole_input = _WHOLE_INPUT.format(size=len(stdin.encode(errors="surrogateescape"))) if stdin else ""
    return whole_input + (f"cd -- {shlex.quote(folder)} || exit\n" if folder else "")


def _guards(creates: str | None, removes: str | None) -> list[str]:
    return [*([_exists(creates)] if creates else []), *([f"! {_exists(removes)}"] if removes else [])]


def _exists(pattern: str) -> str:
    """As a path, or else as a pattern."""
    matches = f'(pattern={shlex.quote(pattern)}; IFS=; set -- $pattern; test -e "$1")'
    return f"{{ test -e {shlex.quote(pattern)} || {matches}; }}"
