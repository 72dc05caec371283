"""The commands that keep a lab's state and go back to it: saves of the cluster, and checkpoints of whole machines."""

from pathlib import Path

import click

from provision.cli.completion import complete_checkpoint, complete_save, complete_save_or_checkpoint
from provision.cli.lab_argument import inventory_argument, is_archive, lab_command, lab_words
from provision.cli.options import (
    json_option,
    merge_option,
    no_save_option,
    timeout_option,
    with_login_options,
    yes_option,
)
from provision.cli.output import print_awake, print_proof, print_table, printable
from provision.cli.perform import perform
from provision.model.result import Result, SaveKind
from provision.model.scripts import as_typed


@lab_command()
@inventory_argument
@click.argument("name", shell_complete=complete_save)
@click.option("--yes", "-y", is_flag=True, help="Replace a save of that name without asking.")
@json_option
def save(inventory: Path | None, name: str, yes: bool, as_json: bool) -> None:
    """Keep the cluster's state on its nodes, with their settings and the local-path volumes."""

    def report(_: Result) -> None:
        click.echo(printable(f"\n`provision restore{lab_words(inventory)} {name}` returns the cluster to this state."))

    perform(lambda lab: lab.save(name, yes=yes), inventory, as_json, report)


@lab_command(takes_plain_word=True)
@inventory_argument
@click.argument("name", metavar="[NAME | FILE]", required=False, shell_complete=complete_save)
@yes_option
@no_save_option
@merge_option
@timeout_option(600)
@json_option
def restore(
    inventory: Path | None,
    name: str | None,
    yes: bool,
    no_save: bool,
    merge_kubeconfig: bool,
    timeout: int,
    as_json: bool,
) -> None:
    """Bring a save back, then prove it. Without NAME, undo the last reset.

    A FILE from `saves export` can be restored onto fresh machines too, if they have the same names and addresses.
    """
    source = Path(name) if name and (Path(name).name != name or is_archive(name)) else name
    perform(
        lambda lab: lab.restore(source, yes=yes, save=not no_save, merge_kubeconfig=merge_kubeconfig, timeout=timeout),
        inventory,
        as_json,
        print_proof,
    )


@lab_command()
@inventory_argument
@click.argument("name", shell_complete=complete_checkpoint)
@click.option("--yes", "-y", is_flag=True, help="Replace a checkpoint of that name without asking.")
@timeout_option(600)
@json_option
def checkpoint(inventory: Path | None, name: str, yes: bool, timeout: int, as_json: bool) -> None:
    """Keep the whole machines as they are now: every package, file and volume."""

    def report(_: Result) -> None:
        click.echo(
            printable(f"\n`provision rollback{lab_words(inventory)} {name}` returns the machines to this state.")
        )

    perform(lambda lab: lab.checkpoint(name, yes=yes, timeout=timeout), inventory, as_json, report)


@lab_command()
@inventory_argument
@click.argument("name", shell_complete=complete_checkpoint)
@yes_option
@timeout_option(600)
@json_option
def rollback(inventory: Path | None, name: str, yes: bool, timeout: int, as_json: bool) -> None:
    """Take the whole machines back to a checkpoint, then prove the cluster.

    If it is interrupted, run it again.
    """
    perform(lambda lab: lab.rollback(name, yes=yes, timeout=timeout), inventory, as_json, print_awake)


@with_login_options
@click.command("list")
@inventory_argument
@json_option
def saves_list(inventory: Path | None, as_json: bool) -> None:
    """List the saves and the checkpoints. `provision saves` alone does the same."""
    perform(lambda lab: lab.saves(), inventory, as_json, _print_saves)


def _print_saves(result: Result) -> None:
    rows = [(s.name, s.kind, f"{s.created.astimezone():%Y-%m-%d %H:%M}", s.holds) for s in result.saves]
    if rows:
        print_table([("NAME", "KIND", "MADE", "HOLDS"), *rows])
    elif not result.unchecked:
        click.echo("There are no saves and no checkpoints.")
    for what in result.unchecked:
        click.echo(printable(f"Not listed: {what}."))


@with_login_options
@lab_command("delete")
@inventory_argument
@click.argument("name", shell_complete=complete_save_or_checkpoint)
@click.option("--kind", type=click.Choice(["save", "checkpoint"]), help="Which one, where both have this name.")
@yes_option
@json_option
def saves_delete(inventory: Path | None, name: str, kind: SaveKind | None, yes: bool, as_json: bool) -> None:
    """Delete a save or a checkpoint."""
    perform(lambda lab: lab.delete_save(name, kind=kind, yes=yes), inventory, as_json)


@with_login_options
@lab_command("export")
@inventory_argument
@click.argument("name", shell_complete=complete_save)
@click.argument("file", type=click.Path(path_type=Path, readable=False), required=False)
@click.option("--yes", "-y", is_flag=True, help="Replace an earlier export without asking.")
@json_option
def saves_export(inventory: Path | None, name: str, file: Path | None, yes: bool, as_json: bool) -> None:
    """Copy a save to a FILE on this computer, NAME.save by default, which outlives the machines."""
    target = file or Path(f"{name}.save")

    def report(_: Result) -> None:
        click.echo(printable(f"\nWrote {target}. It holds the cluster's keys and Secrets, so keep it to yourself."))
        click.echo(printable(f"`provision restore{lab_words(inventory)} {as_typed(str(target))}` brings it back."))

    perform(lambda lab: lab.export_save(name, target, yes=yes), inventory, as_json, report)


class _ListsByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        has_command = ctx.resilient_parsing or (args and args[0] in (*self.commands, *ctx.help_option_names))
        return super().parse_args(ctx, args if has_command else ["list", *args])


@click.group(cls=_ListsByDefault, commands=[saves_list, saves_delete, saves_export])
def saves() -> None:
    """List, delete or export saves and checkpoints."""
