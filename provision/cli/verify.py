from pathlib import Path

import click

from provision.cli.output import print_proof, printable
from provision.cli.running import inventory_argument, json_option, perform, timeout_option
from provision.model.result import Result


@click.command()
@inventory_argument
@timeout_option(180)
@json_option
def verify(inventory: Path, timeout: int, as_json: bool) -> None:
    """Prove that the cluster works. Leaves nothing behind."""
    perform(lambda lab: lab.verify(timeout=timeout), inventory, as_json, _report)


def _report(result: Result) -> None:
    for check in result.checks:
        click.echo(printable(f"  {check.name:<17} {check.detail}"))
    print_proof(result)
