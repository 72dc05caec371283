from pathlib import Path

import click

from provision.cli.output import count, printable
from provision.cli.running import cluster_options, inventory_argument, json_option, no_save_option, perform
from provision.model.result import Result


@click.command()
@inventory_argument
@cluster_options
@click.option("--rebuild", is_flag=True, help="Show what `up --rebuild` would do.")
@no_save_option
@json_option
def plan(inventory: Path, rebuild: bool, no_save: bool, as_json: bool, **overrides: str | None) -> None:
    """Show what `up` would do. Changes nothing."""
    perform(lambda lab: lab.plan(rebuild=rebuild, save=not no_save), inventory, as_json, _report, **overrides)


def _report(result: Result) -> None:
    hosts_of: dict[str, dict[str, list[str]]] = {}
    for change in result.changes:
        hosts_of.setdefault(change.task, {}).setdefault(change.summary, []).append(change.host)
    for task, changes in hosts_of.items():
        click.secho(task, bold=True)
        for summary, hosts in changes.items():
            click.echo(printable(f"  {', '.join(hosts)}: {summary}"))
    click.echo(f"\n`up` would make {count(result.changed, 'change')}, then prove the cluster.")
