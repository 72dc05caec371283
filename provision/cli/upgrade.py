from pathlib import Path

import click

from provision.cli.output import print_proof
from provision.cli.running import inventory_argument, json_option, perform, timeout_option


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
