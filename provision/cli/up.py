import shlex
import shutil
import sys
from pathlib import Path

import click

from provision.cli.output import print_proof
from provision.cli.running import cluster_options, inventory_argument, json_option, perform, timeout_option
from provision.model.result import Result


@click.command()
@inventory_argument
@cluster_options
@timeout_option(600)
@click.option("--yes", "-y", is_flag=True, help="Do not ask. By itself it never resets a cluster.")
@json_option
def up(inventory: Path, timeout: int, yes: bool, as_json: bool, **overrides: str | None) -> None:
    """Make the cluster match the inventory, then prove it."""

    def report(result: Result) -> None:
        print_proof(result)
        print_next_steps(result, inventory)

    perform(lambda lab: lab.up(timeout=timeout), inventory, as_json, report, **overrides)


def print_next_steps(result: Result, inventory: Path) -> None:
    assert result.cluster
    if sys.platform == "win32":
        use_kubeconfig, path = f'$env:KUBECONFIG = "{result.kubeconfig}"', f'"{inventory}"'
    else:
        use_kubeconfig, path = f"export KUBECONFIG={shlex.quote(str(result.kubeconfig))}", shlex.quote(str(inventory))
    program = "provision" if shutil.which("provision") or not sys.argv[0].endswith("provision") else sys.argv[0]
    click.echo(f"\nUse it with your own kubectl:\n  {use_kubeconfig}\n  kubectl get nodes")
    click.echo(
        f"or with the control plane's:\n  {program} exec {path} {result.cluster.nodes[0].name} -- kubectl get nodes"
    )
