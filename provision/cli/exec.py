"""The commands that run something on a host for you, and pass its status on."""

import re
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from provision.cli.completion import complete_host, complete_pattern
from provision.cli.lab_argument import inventory_argument, lab_command, names_inventory
from provision.cli.options import given_limit, json_option, limit_option_for, secrets
from provision.cli.output import print_json, result_json
from provision.model.errors import InputError
from provision.model.result import Output, Result

if TYPE_CHECKING:
    from provision.lab.lab import Lab

_A_SHELL = re.compile(r"\s*(sudo +)?((\S*/)?((ba|da|z|tc|fi)?sh|su)|sudo)( +-[il]*)*\s*")


@lab_command("exec", takes_plain_word=True)
@inventory_argument
@click.argument("hosts", shell_complete=complete_pattern)
@click.argument("words", metavar="-- COMMAND", nargs=-1, required=True)
@json_option
def exec_(inventory: Path | None, hosts: str, words: tuple[str, ...], as_json: bool) -> None:
    """Run a shell command as root.

    HOSTS is a comma-separated list of names and groups: all, control_planes, workers. A COMMAND of one word is a
    line of shell; of several, a program and its arguments.
    """
    command, lab = _as_one_line(words), _load(inventory)
    is_for_one = len(lab.hosts(hosts)) == 1 and not as_json
    if _A_SHELL.fullmatch(command) and _is_at_a_terminal() and not (is_for_one and sys.stdout.isatty()):
        # It would end at once, and the next lines typed would run on this computer.
        raise InputError(f"`{command}` needs a terminal to itself: name one host, and leave its output as it is.")
    if is_for_one:
        sys.exit(_pass_through(lab, hosts, command))
    outputs = lab.exec(hosts, command)
    (_print_json if as_json else _print_labelled)(outputs)
    sys.exit(max((output.status for output in outputs), default=0))


@lab_command()
@inventory_argument
@click.argument("host", required=False, shell_complete=complete_host)
@click.argument("words", metavar="[-- COMMAND]", nargs=-1)
def ssh(inventory: Path | None, host: str | None, words: tuple[str, ...]) -> None:
    """Log in to a machine, as the inventory's user.

    Without HOST, that is the first control plane. With a COMMAND, run it there in place of a shell.
    """
    from provision.cli.terminal import raw_terminal, streams

    console = raw_terminal() if _is_at_a_terminal() and (sys.stdout.isatty() or not words) else streams()
    sys.exit(_load(inventory).ssh(console, host, _as_one_line(words) if words else None))


@click.command(
    context_settings={"allow_interspersed_args": False, "ignore_unknown_options": True, "help_option_names": ["--help"]}
)
@click.argument("words", metavar="[INVENTORY] ARGUMENTS...", nargs=-1, type=click.Path(readable=False))
@limit_option_for("Of several clusters in the inventory, the one with these groups or hosts.", short=False)
def kubectl(words: tuple[str, ...]) -> None:
    """Run kubectl on the lab. This computer needs no kubectl of its own.

    It runs on a control plane. The files that it names, and its input, are those of this computer.
    """
    from provision.cli.terminal import raw_terminal, streams

    inventory = Path(words[0]) if words and names_inventory(words[0]) else None
    has_terminal = _is_at_a_terminal() and sys.stdout.isatty() and sys.stderr.isatty()
    console = raw_terminal() if has_terminal else streams()
    sys.exit(_load(inventory).kubectl(console, *words[1 if inventory else 0 :]))


def _load(inventory: Path | None) -> "Lab":
    from provision.lab.lab import Lab

    return Lab.load(inventory, limit=given_limit(), **secrets())


def _as_one_line(words: tuple[str, ...]) -> str:
    return words[0] if len(words) == 1 else shlex.join(words)


def _pass_through(lab: "Lab", host: str, command: str) -> int:
    from provision.cli.terminal import raw_terminal, streams

    if _is_at_a_terminal() and sys.stdout.isatty():
        return lab.attach(host, command, raw_terminal())
    ours = streams()
    return lab.stream(
        host, command, stdout=ours.stdout, stderr=ours.stderr, stdin=() if _is_at_a_terminal() else ours.stdin
    )


def _is_at_a_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def _print_labelled(outputs: tuple[Output, ...]) -> None:
    for output in outputs:
        for data, err in ((output.stdout, False), (output.stderr, True)):
            for line in data.splitlines():
                click.echo(f"{output.host} | ".encode() + line, err=err)
        if not output.ok:
            click.echo(f"{output.host} | exit status {output.status}", err=True)


def _print_json(outputs: tuple[Output, ...]) -> None:
    entries = [
        {"host": out.host, "status": out.status, "stdout": out.text, "stderr": out.stderr.decode(errors="replace")}
        for out in outputs
    ]
    print_json(result_json(Result()) | {"ok": all(output.ok for output in outputs), "outputs": entries})
