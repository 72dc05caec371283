from pathlib import Path

import click

from provision.cli.running import inventory_argument, json_option, perform


@click.group()
def sandbox() -> None:
    """Start, reboot or remove machines on this computer. Needs Linux and root."""


@sandbox.command()
@inventory_argument
@click.option("--kubernetes", metavar="VERSION", help="The version for the mirror to offer.")
@json_option
def up(inventory: Path, kubernetes: str | None, as_json: bool) -> None:
    """Start the machines, bare, and their mirror."""
    perform(lambda lab: lab.sandbox_up(), inventory, as_json, kubernetes=kubernetes)


@sandbox.command()
@inventory_argument
@click.argument("hosts", required=False)
@click.option("--yes", "-y", is_flag=True, hidden=True, expose_value=False)
@json_option
def down(inventory: Path, hosts: str | None, as_json: bool) -> None:
    """Remove the machines, or only HOSTS, and their disks. Downloads stay cached."""
    perform(lambda lab: lab.sandbox_down(hosts), inventory, as_json)


@sandbox.command()
@inventory_argument
@click.argument("hosts", default="all")
@json_option
def reboot(inventory: Path, hosts: str, as_json: bool) -> None:
    """Reboot machines, and wait until they answer SSH."""
    perform(lambda lab: lab.sandbox_reboot(hosts), inventory, as_json)
