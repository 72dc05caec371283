"""What the Tab key offers. It asks neither the hosts nor Vagrant, so it is quick and never prompts."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import click
from click.shell_completion import CompletionItem, get_completion_class

from provision.cli.options import given_limit
from provision.model.errors import ProvisionError

if TYPE_CHECKING:
    from provision.inventory.settings import Inventory

Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that makes the Tab key complete commands, hosts, saves and codes.

    For bash, put this line in ~/.bashrc: eval "$(provision completion bash)"
    """
    kind = get_completion_class(shell)
    assert kind
    click.echo(kind(click.get_current_context().find_root().command, {}, "provision", "_PROVISION_COMPLETE").source())


def _starting_with(typed: str, names: Iterable[str]) -> list[CompletionItem]:
    return [CompletionItem(name) for name in dict.fromkeys(names) if name.startswith(typed)]


def _from_lab(names: "Callable[[Inventory], Iterable[str]]") -> Completer:
    def complete(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
        from provision.lab.finding import find_inventory
        from provision.lab.loading import load_inventory

        try:
            with context.scope(cleanup=False):
                path = context.params.get("inventory") or find_inventory()
                offered = _starting_with(typed, names(load_inventory(path, {}, None, given_limit(), False)))
        except (ProvisionError, OSError):
            offered = []
        return offered or [CompletionItem(typed, type="file")]  # They may be about to type an inventory.

    return complete


def _saves(inventory: "Inventory") -> list[str]:
    from provision.lab.workspace import Workspace

    return Workspace.of(inventory).known_saves()


def _checkpoints(inventory: "Inventory") -> list[str]:
    from provision.machines import checkpoints_of

    return [checkpoint.name for checkpoint in checkpoints_of(inventory)]


complete_host = _from_lab(lambda inventory: inventory.groups()["all"])
complete_pattern = _from_lab(lambda inventory: [*inventory.groups()["all"], *inventory.groups()])
complete_save = _from_lab(_saves)
complete_checkpoint = _from_lab(_checkpoints)
complete_save_or_checkpoint = _from_lab(lambda inventory: [*_saves(inventory), *_checkpoints(inventory)])


def complete_code(_: click.Context, __: click.Parameter, typed: str) -> list[CompletionItem]:
    from provision.doctor.diagnose import CODES

    return _starting_with(typed, CODES)


def complete_fault(_: click.Context, __: click.Parameter, typed: str) -> list[CompletionItem]:
    from provision.doctor.causes import FAULTS

    return _starting_with(typed, FAULTS) or [CompletionItem(typed, type="file")]
