"""Ask for passwords and passphrases."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from provision.cli.timings import with_timings_option
from provision.model.errors import InputError

_FLAGS = {
    "password": (("--ask-pass", "-k"), "SSH password"),
    "sudo_password": (("--ask-become-pass", "-K"), "sudo password"),
}


def with_password_options(command: click.Command) -> click.Command:
    """Add the flags to a command that logs in; `secrets` acts on them. One that has steps gets --timings too."""

    def remember(context: click.Context, option: click.Parameter, given: bool) -> None:
        context.meta[f"provision.{option.name}"] = given

    for key, (flags, what) in _FLAGS.items():
        command.params.append(
            click.Option(
                [*flags, key], is_flag=True, expose_value=False, callback=remember, help=f"Ask for the {what}."
            )
        )
    return command if command.name == "exec" else with_timings_option(command)


def hidden_prompt(what: str) -> str:
    try:
        return str(click.prompt(what, default="", show_default=False, hide_input=True, err=True))
    except click.Abort as abort:
        if isinstance(abort.__context__, EOFError):
            raise InputError(f"Nothing was typed at the prompt: {what}.") from None
        raise


def secrets(prompt: Callable[[str], str] = hidden_prompt) -> dict[str, Any]:
    """The arguments for Lab.load."""

    def ask_passphrase(key: Path) -> str:
        return prompt(f"Passphrase for {key}")

    meta = click.get_current_context().meta
    given = {key: prompt(what) for key, (_, what) in _FLAGS.items() if meta.get(f"provision.{key}")}
    return given | {"ask_passphrase": ask_passphrase if sys.stdin and sys.stdin.isatty() else None}
