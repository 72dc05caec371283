"""The commands that build a cluster and prove it."""

import shlex
import shutil
import sys
from itertools import groupby
from pathlib import Path

import click

from provision.cli.lab_argument import inventory_argument, lab_words
from provision.cli.options import (
    bundle_option,
    cluster_options,
    json_option,
    merge_option,
    no_save_option,
    timeout_option,
)
from provision.cli.output import count, print_proof, print_recap, printable
from provision.cli.perform import perform
from provision.model.result import Result


@click.command()
@inventory_argument
@cluster_options
@bundle_option
@click.option("--rebuild", is_flag=True, help="Reset the hosts and build the cluster afresh.")
@click.option("--yes", "-y", is_flag=True, help="Go ahead without asking. It resets nothing without --rebuild.")
@no_save_option
@merge_option
@timeout_option(600)
@json_option
def up(
    inventory: Path | None,
    rebuild: bool,
    yes: bool,
    no_save: bool,
    merge_kubeconfig: bool,
    timeout: int,
    as_json: bool,
    **overrides: str | None,
) -> None:
    """Make the cluster match the inventory, then prove it."""

    def report(result: Result) -> None:
        print_recap(result)
        print_proof(result)
        _print_next_steps(result, inventory)

    perform(
        lambda lab: lab.up(
            rebuild=rebuild, yes=yes, save=not no_save, merge_kubeconfig=merge_kubeconfig, timeout=timeout
        ),
        inventory,
        as_json,
        report,
        **overrides,
    )


def _print_next_steps(result: Result, inventory: Path | None) -> None:
    if sys.platform == "win32":
        use_kubeconfig = f'$env:KUBECONFIG = "{result.kubeconfig}"'
    else:
        use_kubeconfig = f"export KUBECONFIG={shlex.quote(str(result.kubeconfig))}"
    program = "provision" if shutil.which("provision") or not sys.argv[0].endswith("provision") else sys.argv[0]
    click.echo(f"\nUse it:\n  {program} kubectl{lab_words(inventory)} get nodes")
    click.echo(f"or with a kubectl of your own:\n  {use_kubeconfig}\n  kubectl get nodes")


@click.command()
@inventory_argument
@cluster_options
@bundle_option
@click.option("--rebuild", is_flag=True, help="Show what `up --rebuild` would do.")
@click.option("--commands", is_flag=True, help="Print the commands that do the same by hand.")
@no_save_option
@click.option("--yes", "-y", is_flag=True, help="Show it even while an exercise runs.")
@json_option
def plan(
    inventory: Path | None,
    rebuild: bool,
    commands: bool,
    no_save: bool,
    yes: bool,
    as_json: bool,
    **overrides: str | None,
) -> None:
    """Show what `up` would do. Changes nothing."""
    report = _report_commands if commands else _report_plan
    perform(
        lambda lab: lab.plan(rebuild=rebuild, save=not no_save, commands=commands, yes=yes),
        inventory,
        as_json,
        report,
        **overrides,
    )


def _report_commands(result: Result) -> None:
    """Every line is a command or a comment, so that any part can be pasted."""
    if not result.commands:
        click.echo("# There is nothing to do.")
        return
    click.echo("# Work from the top down, and stop at an error. On a host, become root first: sudo -i")
    click.echo("# On Rocky and its kin, then type: PATH=/usr/local/bin:$PATH")
    for hosts, commands in groupby(result.commands, lambda command: command.hosts):
        click.secho(f"\n#### On {', '.join(hosts) or 'this computer'}", bold=True)
        for command in commands:
            click.secho(printable(f"\n# {command.why}"), fg="cyan")
            click.echo(printable(command.script))
    click.echo("\n# Then `provision verify` tells whether the cluster works.")


def _report_plan(result: Result) -> None:
    hosts_of: dict[str, dict[str, list[str]]] = {}
    for change in result.changes:
        hosts_of.setdefault(change.task, {}).setdefault(change.summary, []).append(change.host)
    for task, changes in hosts_of.items():
        click.secho(task, bold=True)
        for summary, hosts in changes.items():
            click.echo(printable(f"  {', '.join(hosts)}: {summary}"))
    click.echo(f"\n`up` would make {count(result.changed, 'change')}, then prove the cluster.")


@click.command()
@inventory_argument
@cluster_options
@bundle_option
@json_option
def prepare(inventory: Path | None, as_json: bool, **overrides: str | None) -> None:
    """Do everything up to `kubeadm init`, image pulls included."""
    perform(lambda lab: lab.prepare(), inventory, as_json, _report_prepare, **overrides)


def _report_prepare(_: Result) -> None:
    click.echo("\nThe hosts are ready for `provision up`, or for kubeadm by hand.")


@click.command()
@inventory_argument
@timeout_option(180)
@json_option
def verify(inventory: Path | None, timeout: int, as_json: bool) -> None:
    """Prove that the cluster works. Leaves nothing behind."""
    perform(lambda lab: lab.verify(timeout=timeout), inventory, as_json, _report_verify)


def _report_verify(result: Result) -> None:
    for check in result.checks:
        click.echo(printable(f"  {check.name:<17} {check.detail}"))
    print_proof(result)
