from pathlib import Path

import click

from provision.cli.output import print_proof
from provision.cli.running import inventory_argument, json_option, perform, timeout_option, yes_option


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
