"""The command that runs a command on hosts."""

import re
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from provision.cli.options import given_limit, inventory_argument, json_option, secrets
from provision.cli.output import print_json, report_error, result_json
from provision.model.errors import InputError, ProvisionError
from provision.model.result import Output, Result

if TYPE_CHECKING:
    from provision.lab.lab import Lab

_A_SHELL = re.compile(r"\s*(sudo +)?((\S*/)?((ba|da|z|tc|fi)?sh|su)|sudo)( +-[il]*)*\s*")
_OUR_FAILURE = 255  # As with ssh.


@click.command("exec")
@inventory_argument
@click.argument("hosts")
@click.argument("words", metavar="-- COMMAND", nargs=-1, required=True)
@json_option
def exec_(inventory: Path, hosts: str, words: tuple[str, ...], as_json: bool) -> None:
    """Run a shell command as root.

    HOSTS is a comma-separated list of names and groups: all, control_planes, workers. A COMMAND of one word is a
    line of shell; of several, a program and its arguments.
    """
    from provision.lab.lab import Lab

    command = words[0] if len(words) == 1 else shlex.join(words)
    try:
        lab = Lab.load(inventory, limit=given_limit(), **secrets())
        is_for_one = len(lab.hosts(hosts)) == 1 and not as_json
        if _A_SHELL.fullmatch(command) and _is_at_a_terminal() and not (is_for_one and sys.stdout.isatty()):
            # It would end at once, and the next lines typed would run on this computer.
            raise InputError(f"`{command}` needs a terminal to itself: name one host, and leave its output as it is.")
        if is_for_one:
            sys.exit(_pass_through(lab, hosts, command))
        outputs = lab.exec(hosts, command)
    except ProvisionError as error:
        report_error(error, as_json)
        sys.exit(_OUR_FAILURE)
    (_print_json if as_json else _print_labelled)(outputs)
    sys.exit(max((output.status for output in outputs), default=0))


def _pass_through(lab: "Lab", host: str, command: str) -> int:
    from provision.cli.terminal import raw_terminal, typed_or_piped, writing_to

    if _is_at_a_terminal() and sys.stdout.isatty():
        return lab.attach(host, command, raw_terminal())
    stdin = () if _is_at_a_terminal() else typed_or_piped()
    return lab.stream(
        host, command, stdout=writing_to(sys.stdout.buffer), stderr=writing_to(sys.stderr.buffer), stdin=stdin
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
