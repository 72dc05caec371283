"""The commands that change a cluster, or take it down."""

from pathlib import Path

import click

from provision.cli.completion import complete_host
from provision.cli.lab_argument import inventory_argument, lab_command, lab_words
from provision.cli.options import (
    json_option,
    no_save_option,
    timeout_option,
    yes_option,
)
from provision.cli.output import print_proof
from provision.cli.perform import perform
from provision.model.result import Result


@lab_command()
@inventory_argument
@click.argument("host", shell_complete=complete_host)
@yes_option
@timeout_option(600)
@json_option
def remove(inventory: Path | None, host: str, yes: bool, timeout: int, as_json: bool) -> None:
    """Drain a node, take it out of the cluster and reset it.

    HOST may be dead, or deleted from the inventory already.
    """
    perform(lambda lab: lab.remove(host, yes=yes, timeout=timeout), inventory, as_json, print_proof)


@click.command()
@inventory_argument
@click.option("--kubernetes", metavar="VERSION", help="Such as 1.34 or 1.34.3. By default, the inventory's.")
@click.option("--yes", "-y", is_flag=True, help="Drain without asking, also pods that nothing starts again.")
@click.option("--no-save", is_flag=True, help="Upgrade without saving the cluster first.")
@timeout_option(600)
@json_option
def upgrade(
    inventory: Path | None, kubernetes: str | None, yes: bool, no_save: bool, timeout: int, as_json: bool
) -> None:
    """Move the cluster to the next minor or a newer patch, then prove it.

    If it is interrupted, run it again.
    """
    perform(
        lambda lab: lab.upgrade(yes=yes, save=not no_save, timeout=timeout),
        inventory,
        as_json,
        print_proof,
        kubernetes=kubernetes,
    )


@click.command()
@inventory_argument
@yes_option
@no_save_option
@json_option
def reset(inventory: Path | None, yes: bool, no_save: bool, as_json: bool) -> None:
    """Take the hosts back to prepared, and check that they are clean."""

    def report(result: Result) -> None:
        click.echo("\nThe hosts are clean. Packages and images were kept.")
        for what in result.unchecked:
            click.echo(f"Not checked: {what}.")
        if result.save:
            click.echo(f"`provision restore{lab_words(inventory)} {result.save}` undoes this.")

    perform(lambda lab: lab.reset(yes=yes, save=not no_save), inventory, as_json, report)
