"""The commands that change a cluster, take it down and bring it back."""

from pathlib import Path

import click

from provision.cli.options import (
    inventory_argument,
    json_option,
    limit_words,
    merge_option,
    no_save_option,
    timeout_option,
    yes_option,
)
from provision.cli.output import print_proof
from provision.cli.perform import perform
from provision.model.result import Result


@click.command()
@inventory_argument
@click.argument("host")
@yes_option
@timeout_option(600)
@json_option
def remove(inventory: Path, host: str, yes: bool, timeout: int, as_json: bool) -> None:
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
def upgrade(inventory: Path, kubernetes: str | None, yes: bool, no_save: bool, timeout: int, as_json: bool) -> None:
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
def reset(inventory: Path, yes: bool, no_save: bool, as_json: bool) -> None:
    """Take the hosts back to prepared, and check that they are clean."""
    perform(lambda lab: lab.reset(yes=yes, save=not no_save), inventory, as_json, _report_reset)


def _report_reset(result: Result) -> None:
    click.echo("\nThe hosts are clean. Packages and images were kept.")
    for what in result.unchecked:
        click.echo(f"Not checked: {what}.")
    if result.save:
        click.echo(f"`provision restore INVENTORY {result.save}{limit_words()}` undoes this.")


@click.command()
@inventory_argument
@click.argument("name")
@click.option("--yes", "-y", is_flag=True, help="Replace a save of that name without asking.")
@json_option
def save(inventory: Path, name: str, yes: bool, as_json: bool) -> None:
    """Keep the cluster's state on its nodes, with their settings and the local-path volumes."""
    perform(lambda lab: lab.save(name, yes=yes), inventory, as_json, _report_save)


def _report_save(result: Result) -> None:
    click.echo(f"\n`provision restore INVENTORY {result.save}{limit_words()}` returns the cluster to this state.")


@click.command()
@inventory_argument
@click.argument("name", required=False)
@yes_option
@no_save_option
@merge_option
@timeout_option(600)
@json_option
def restore(
    inventory: Path, name: str | None, yes: bool, no_save: bool, merge_kubeconfig: bool, timeout: int, as_json: bool
) -> None:
    """Bring a save back, then prove it. Without NAME, undo the last reset."""
    perform(
        lambda lab: lab.restore(name, yes=yes, save=not no_save, merge_kubeconfig=merge_kubeconfig, timeout=timeout),
        inventory,
        as_json,
        print_proof,
    )
