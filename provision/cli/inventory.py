import sys
from pathlib import Path

import click

from provision.cli.output import SCHEMA, print_error, print_json, printable, result_json
from provision.cli.running import inventory_argument, json_option
from provision.model.errors import ProvisionError


@click.command()
@inventory_argument
@json_option
def inventory(inventory: Path, as_json: bool) -> None:
    """Show the hosts as understood. Connects to nothing."""
    from provision.lab.lab import Lab

    try:
        lab = Lab.load(inventory)
        groups = {group: lab.hosts(group) for group in ("control_planes", "workers", "load_balancer")}
    except ProvisionError as error:
        print_error(error)
        if as_json:
            print_json(result_json(error.result, error))
        sys.exit(error.exit_code)
    if as_json:
        listed = {
            group: [{"name": h.name, "address": h.address, "port": h.port or 22, "user": h.user} for h in hosts]
            for group, hosts in groups.items()
            if hosts or group != "load_balancer"
        }
        print_json({"schema": SCHEMA, **listed})
        return
    hosts = [host for members in groups.values() for host in members]
    for host in hosts:
        role = host.role.replace("-", " ") + (", worker" if host.also_worker else "")
        login = f"{f'{host.user}@' if host.user else ''}{host.address}:{host.port or 22}"
        name = host.name.ljust(max(len(other.name) for other in hosts))
        click.echo(printable(f"{name}  {role:<14} {login if host.address else 'not started'}"))
