"""INVENTORY, which comes first and may be left out."""

import os
import tarfile
from collections.abc import Callable
from copy import copy
from pathlib import Path
from typing import Any

import click
import click.shell_completion

from provision.cli.options import Decorated, given_limit, limit_option
from provision.model.errors import InputError
from provision.model.scripts import as_typed

_LEFT_OUT = "\0"  # No typed word holds it.
_SUFFIXES = (".yml", ".yaml", ".ini")
_IN_AN_INVENTORY = ("[Vv]agrantfile", "hosts*", "inventory*", "*.ini", "group_vars", "host_vars", "ansible.cfg")


def inventory_argument(command: Decorated) -> Decorated:
    """It is None where it was left out. A command with more arguments after it has to be a LabCommand."""

    def given(_: click.Context, __: click.Parameter, word: str | None) -> Path | None:
        return None if word in (None, _LEFT_OUT) else Path(word)

    def files(*_: object) -> list[click.shell_completion.CompletionItem]:
        return [click.shell_completion.CompletionItem("", type="file")]

    return click.argument("inventory", required=False, callback=given, shell_complete=files)(limit_option(command))


def lab_command(
    name: str | None = None, *, takes_plain_word: bool = False
) -> Callable[[Callable[..., Any]], click.Command]:
    return click.command(name, cls=LabCommand, takes_plain_word=takes_plain_word)


class LabCommand(click.Command):
    """Tells whether its first word is INVENTORY, or the argument after it."""

    def __init__(self, *arguments: Any, takes_plain_word: bool, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self._takes_plain_word = takes_plain_word

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        only_options = copy(self)
        only_options.params = [one for one in self.params if isinstance(one, click.Option)]
        _, words, _ = only_options.make_parser(ctx).parse_args(list(args))
        _, *others = (one for one in self.params if isinstance(one, click.Argument))
        if "--" in args and others[-1].name == "words":  # What follows the dashes is a command for a host.
            dashes = args.index("--")
            words, others = words[: len(words) - len(args[dashes + 1 :])], others[:-1]
            if not others[0].required and len(words) == self._starts_with_inventory(words, others):
                args = [*args[:dashes], "", *args[dashes:]]  # No host is named.
        return super().parse_args(ctx, args if self._starts_with_inventory(words, others) else [_LEFT_OUT, *args])

    def _starts_with_inventory(self, words: list[str], others: list[click.Argument]) -> bool:
        if not words:
            return False
        if _is_named_like_inventory(words[0]) or (len(words) > len(others) and others[-1].nargs == 1):
            return True
        return len(words) > sum(one.required for one in others) and names_inventory(words[0], self._takes_plain_word)


def names_inventory(word: str, takes_plain_word: bool = False) -> bool:
    """With `takes_plain_word`, so does `hosts`, if that is a file here. Otherwise it has to be written ./hosts."""
    if _is_named_like_inventory(word):
        return True
    is_path = "/" in word or os.sep in word or (takes_plain_word and not _is_another_folder(word))
    return is_path and os.path.exists(word) and not is_archive(word)  # noqa: PTH110 (it raises for no word)


def _is_another_folder(word: str) -> bool:
    """In a lab, a lesson's folder may well be named like a save, and an application's like its image."""
    if not os.path.isdir(word) or any(next(Path(word).glob(pattern), None) for pattern in _IN_AN_INVENTORY):  # noqa: PTH112
        return False
    from provision.lab.finding import nearest_inventory

    try:
        return bool(nearest_inventory())
    except InputError:
        return False


def _is_named_like_inventory(word: str) -> bool:
    return word in ("", ".", "..") or word.lower().endswith((*_SUFFIXES, "vagrantfile"))


def is_archive(word: str) -> bool:
    """An image's or an exported save's, whole or not."""
    if not (os.path.isfile(word) and os.access(word, os.R_OK)):  # noqa: PTH113
        return False
    with Path(word).open("rb") as file:
        return file.read(4) == b"PK\x03\x04" or tarfile.is_tarfile(word)


def lab_words(inventory: Path | None) -> str:
    """To follow a command's name in a command that the user is told to run."""
    named = [] if inventory is None else [str(inventory) if names_inventory(str(inventory)) else f"./{inventory}"]
    return f" {as_typed(*(['--limit', limit] if (limit := given_limit()) else []), *named)}".rstrip()
