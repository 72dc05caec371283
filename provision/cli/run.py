from pathlib import Path

import click

from provision.cli.output import count
from provision.cli.running import cluster_options, inventory_argument, json_option, perform
from provision.model.result import Result


@click.command()
@click.argument("playbook", type=click.Path(path_type=Path, readable=False))
@inventory_argument
@click.option("--var", "-e", "pairs", multiple=True, metavar="NAME=VALUE", help="Set a variable. Repeatable.")
@cluster_options
@json_option
def run(playbook: Path, inventory: Path, pairs: tuple[str, ...], as_json: bool, **overrides: str | None) -> None:
    """Run a playbook."""
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write it as NAME=VALUE", param_hint="--var")
    variables = dict(pair.split("=", 1) for pair in pairs)
    perform(lambda lab: lab.run(playbook, variables), inventory, as_json, _report, **overrides)


def _report(result: Result) -> None:
    click.echo(f"\nDone: {count(result.changed, 'change')}.")
