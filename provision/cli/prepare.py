from pathlib import Path

import click

from provision.cli.running import cluster_options, inventory_argument, json_option, perform
from provision.model.result import Result


@click.command()
@inventory_argument
@cluster_options
@json_option
def prepare(inventory: Path, as_json: bool, **overrides: str | None) -> None:
    """Do everything up to `kubeadm init`, image pulls included."""
    perform(lambda lab: lab.prepare(), inventory, as_json, _report, **overrides)


def _report(_: Result) -> None:
    click.echo("\nThe hosts are ready for `provision up`, or for kubeadm by hand.")
