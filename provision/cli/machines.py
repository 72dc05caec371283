"""The commands that list machines, make them, stop them and start them."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from provision.cli.completion import complete_pattern
from provision.cli.lab_argument import inventory_argument, lab_command, lab_words
from provision.cli.options import given_limit, json_option, timeout_option, yes_option
from provision.cli.output import SCHEMA, print_awake, print_json, printable, result_json
from provision.cli.perform import perform
from provision.files.package import shipped
from provision.model.errors import InputError
from provision.model.result import Note, Result

if TYPE_CHECKING:
    from provision.model.hosts import Host


@click.command()
@click.argument("folder", type=click.Path(path_type=Path, readable=False), default=".")
@click.option(
    "--machines",
    type=click.Choice(["vagrant", "sandbox", "ssh"], case_sensitive=False),
    default="vagrant",
    show_default=True,
    help="Virtual machines from Vagrant, containers on this Linux computer, or machines of your own.",
)
@json_option
def init(folder: Path, machines: str, as_json: bool) -> None:
    """Start a lab: write an inventory.yml, and for Vagrant a Vagrantfile.

    Beside a Vagrantfile of your own, write only an inventory.yml that lists its machines. Nothing is overwritten.
    """
    from provision.machines.starters import write_lab

    written = write_lab(folder, machines)
    if as_json:
        print_json(result_json(Result()) | {"files": written})
        return
    steps = [] if folder == Path() else [f'cd "{folder}"']
    steps += ["vagrant up"] if machines == "vagrant" else []
    steps += [] if folder / "Vagrantfile" in written else ["provision up"]
    todo = "Put your machines' addresses and your login in" if machines == "ssh" else "Look over"
    click.echo(printable(f"Wrote {', '.join(map(str, written))}.\n{todo} inventory.yml, then run:"))
    click.echo(printable("\n".join(f"  {step}" for step in steps)))


@click.command()
@inventory_argument
@json_option
def stop(inventory: Path | None, as_json: bool) -> None:
    """Shut the machines down. They keep their disks."""

    def report(_: Result) -> None:
        click.echo(printable(f"\nThe lab is stopped. `provision start{lab_words(inventory)}` brings it back."))

    perform(lambda lab: lab.stop(), inventory, as_json, report)


@click.command()
@inventory_argument
@timeout_option(600)
@json_option
def start(inventory: Path | None, timeout: int, as_json: bool) -> None:
    """Start the machines, repair what a long sleep did, and prove the cluster."""
    perform(lambda lab: lab.start(timeout=timeout), inventory, as_json, print_awake)


@click.command()
@inventory_argument
@yes_option
@json_option
def destroy(inventory: Path | None, yes: bool, as_json: bool) -> None:
    """Delete the machines, with their disks, saves and checkpoints."""
    perform(lambda lab: lab.destroy(yes=yes), inventory, as_json)


@click.command()
@inventory_argument
@click.option(
    "--provider",
    metavar="NAME",
    envvar="VAGRANT_DEFAULT_PROVIDER",
    default="virtualbox",
    show_default=True,
    help="virtualbox or libvirt.",
)
@click.option(
    "--architecture",
    metavar="NAME",
    envvar="VAGRANT_HOST_ARCHITECTURE",
    help="amd64 or arm64.  [default: this computer's]",
)
@json_option
def box(inventory: Path | None, provider: str, architecture: str | None, as_json: bool) -> None:
    """Get the Ubuntu box for a Vagrant lab, and print its path.

    `vagrant up` does this by itself. In a Vagrant lab, it downloads from that lab's mirror.
    """
    from provision.lab.finding import nearest_inventory
    from provision.lab.loading import load_inventory
    from provision.machines.boxes.cache import default_box, this_architecture
    from provision.machines.vagrant.project import says_vagrant
    from provision.model.fields import Mirrors

    with suppress(InputError):  # It needs no lab.
        if not inventory and (nearest := nearest_inventory()) and says_vagrant(nearest):
            inventory = nearest
    loaded = load_inventory(inventory, {}, limit=given_limit(), find_machines=False) if inventory else None
    mirrors = loaded.mirrors if loaded else Mirrors()
    found = default_box(provider, architecture or this_architecture(), mirrors.cloud_images, _say)
    if as_json:
        print_json(result_json(Result()) | {"file": found.file, "release": found.release})
    else:
        click.echo(printable(str(found.file)))


def _say(text: str) -> None:
    click.echo(printable(text), err=True)


@click.command("up")
@inventory_argument
@click.option("--kubernetes", metavar="VERSION", help="The version for the mirror to offer.")
@json_option
def sandbox_up(inventory: Path | None, kubernetes: str | None, as_json: bool) -> None:
    """Start the machines, bare, and their mirror."""
    perform(lambda lab: lab.sandbox_up(), inventory, as_json, kubernetes=kubernetes)


@lab_command("down", takes_plain_word=True)
@inventory_argument
@click.argument("hosts", required=False, shell_complete=complete_pattern)
@click.option("--yes", "-y", is_flag=True, help="Go ahead without asking. It asks only if INVENTORY is left out.")
@json_option
def sandbox_down(inventory: Path | None, hosts: str | None, yes: bool, as_json: bool) -> None:
    """Remove the machines, or only HOSTS, and their disks. Downloads stay cached."""
    perform(lambda lab: lab.sandbox_down(hosts, yes=yes), inventory, as_json)


@lab_command("reboot", takes_plain_word=True)
@inventory_argument
@click.argument("hosts", default="all", shell_complete=complete_pattern)
@json_option
def sandbox_reboot(inventory: Path | None, hosts: str, as_json: bool) -> None:
    """Reboot machines, and wait until they answer SSH."""
    perform(lambda lab: lab.sandbox_reboot(hosts), inventory, as_json)


@click.group(commands=[sandbox_up, sandbox_down, sandbox_reboot])
def sandbox() -> None:
    """Start, reboot or remove machines on this computer. Needs Linux and root."""


@click.command()
@inventory_argument
@click.option("--check", is_flag=True, help="Only look for mistakes in the file, as `vagrant up` does before it boots.")
@click.option("--format", "form", type=click.Choice(["ansible"]), help="Print an inventory for Ansible itself.")
@json_option
def inventory(inventory: Path | None, check: bool, form: str | None, as_json: bool) -> None:
    """Show the hosts as understood. Connects to nothing."""
    from provision.lab.finding import find_inventory
    from provision.lab.lab import Lab
    from provision.lab.loading import check_inventory_file

    if form and (check or as_json):
        raise click.UsageError("--format goes with neither --check nor --json.")
    if check:
        inventory = inventory or find_inventory()
        check_inventory_file(inventory, given_limit())
        if as_json:
            print_json(result_json(Result()))
        else:
            click.echo(printable(f"Found no mistake in {inventory}."))
        return
    lab = Lab.load(inventory, limit=given_limit())
    if form:
        click.echo(lab.ansible_inventory(), nl=False)
        return
    groups = {group: lab.hosts(group) for group in ("control_planes", "workers", "load_balancer")}
    for note in (*lab.notes, *(Note(why, warning=True) for why in lab.obstacles)):
        click.echo(printable(f"{'Warning: ' if note.warning else ''}{note.text}"), err=True)
    if as_json:
        listed = {
            group: [{"name": h.name, "address": h.address, "port": h.port or 22, "user": h.user} for h in hosts]
            for group, hosts in groups.items()
            if hosts or group != "load_balancer"
        }
        extras = {"left_alone": lab.left_alone, "obstacles": lab.obstacles}
        print_json({"schema": SCHEMA, **listed, **{key: found for key, found in extras.items() if found}})
        return
    rows = [(host.name, _described(host)) for members in groups.values() for host in members]
    rows += [(name, "left alone") for name in lab.left_alone]
    for name, text in rows:
        click.echo(printable(f"{name.ljust(max(len(other) for other, _ in rows))}  {text}"))


def _described(host: "Host") -> str:
    role = host.role.replace("-", " ") + (", worker" if host.also_worker else "")
    if not host.address:
        return f"{role:<14} {'address unknown' if host.obstacles else 'not started'}"
    through = f" through {', '.join(hop.address for hop in host.jump)}" if host.jump else ""
    node_ip = f", node_ip {host.node_ip}" if host.node_ip else ""
    return f"{role:<14} {f'{host.user}@' if host.user else ''}{host.address}:{host.port or 22}{through}{node_ip}"


@click.command()
def schema() -> None:
    """Print the JSON Schema of the inventory, for editors."""
    click.echo(shipped("inventory/inventory.schema.json").read_text(encoding="utf-8"), nl=False)
