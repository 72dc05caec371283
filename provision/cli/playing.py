"""The command that runs a playbook."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from provision.cli.options import cluster_options, given_limit, json_option, limit_option_for
from provision.cli.output import count, print_recap
from provision.cli.perform import perform
from provision.model.result import Result

if TYPE_CHECKING:
    from provision.lab.lab import Lab


@click.command()
@click.argument("playbook", type=click.Path(path_type=Path, readable=False))
@click.argument("inventory", type=click.Path(path_type=Path, readable=False), required=False)
@click.option("--check", "-C", is_flag=True, help="Show what would change, and change nothing.")
@click.option("--diff", "-D", is_flag=True, help="Show how each file changes.")
@limit_option_for("Only the hosts that this pattern stands for.")
@click.option("--tags", "-t", multiple=True, metavar="TAGS", help="Only the tasks with one of these tags.")
@click.option("--skip-tags", multiple=True, metavar="TAGS", help="Leave out the tasks with one of these tags.")
@click.option("--var", "pairs", multiple=True, metavar="NAME=VALUE", help="Set a variable to this text. Repeatable.")
@click.option("--extra-vars", "-e", multiple=True, metavar="VARS", help="NAME=VALUE words, JSON, or @FILE. Repeatable.")
@click.option("--verbose", "-v", "verbosity", count=True, help="Show each task's result.")
@cluster_options
@json_option
def run(
    playbook: Path,
    inventory: Path | None,
    check: bool,
    diff: bool,
    tags: tuple[str, ...],
    skip_tags: tuple[str, ...],
    pairs: tuple[str, ...],
    extra_vars: tuple[str, ...],
    verbosity: int,
    as_json: bool,
    **overrides: str | None,
) -> None:
    """Run a playbook."""
    variables = {name: value for text in extra_vars for name, value in _extra_variables(text)}
    variables |= dict(_pair(pair, "--var") for pair in pairs)
    limit = given_limit()

    def load(**options: Any) -> "Lab":
        """The limit picks one of several clusters too, where the inventory has several."""
        from provision.inventory.ansible.limit import CutsACluster
        from provision.lab.lab import Lab

        try:
            return Lab.load(inventory, limit=limit, **options)
        except CutsACluster as part:
            return Lab.load(inventory, limit=",".join(part.hosts), **options)

    def action(lab: "Lab") -> Result:
        chosen = {"tags": ",".join(tags), "skip_tags": ",".join(skip_tags)}
        return lab.run(playbook, variables, check=check, diff=diff, limit=limit, verbosity=verbosity, **chosen)

    def report(result: Result) -> None:
        print_recap(result)
        changes = count(result.changed, "change")
        click.echo(f"\nA run would make {changes}. Nothing was changed." if check else f"\nDone: {changes}.")

    perform(action, load, as_json, report, **overrides)


def _pair(text: str, option: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise click.BadParameter("write it as NAME=VALUE", param_hint=option)
    return name, value


def _extra_variables(text: str) -> Iterator[tuple[str, Any]]:
    import yaml

    from provision.engine.key_values import key_values
    from provision.inventory.ansible.yaml_format import read_variables

    if text.startswith("@"):
        yield from read_variables(Path(text[1:])).items()
    elif text.lstrip().startswith("{"):
        try:
            yield from yaml.safe_load(text).items()
        except yaml.YAMLError:
            raise click.BadParameter("this is not valid JSON or YAML", param_hint="-e") from None
    else:
        try:
            several = key_values(text, escapes=False)
        except ValueError:
            several = {}
        yield from several.items() or [_pair(text, "-e")]
