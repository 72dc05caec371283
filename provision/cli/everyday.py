"""The commands that show a lab, and open it to the other programs of this computer."""

import threading
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

import click

from provision.cli.lab_argument import inventory_argument, lab_command
from provision.cli.options import given_limit, json_option, secrets
from provision.cli.output import print_json, print_table, printable, result_json
from provision.cli.perform import perform
from provision.model.result import Event, Note, Progress, Result


@click.command()
@inventory_argument
@json_option
def status(inventory: Path | None, as_json: bool) -> None:
    """Show the machines, the cluster and the saves, and what to type next."""
    perform(lambda lab: lab.status(), inventory, as_json, _print_status)


def _print_status(result: Result) -> None:
    lab = result.status
    assert lab
    click.echo(printable(f"The lab {lab.name} is {lab.state}.\n"))
    rows = [
        (m.name, m.role.replace("-", " "), m.address or "", m.state, m.node or "", m.version or "")
        for m in lab.machines
    ]
    heads = ("MACHINE", "ROLE", "ADDRESS", "STATE", "NODE", "VERSION")
    used = [column for column in zip(heads, *rows, strict=True) if any(column[1:])]
    print_table(list(zip(*used, strict=True)))
    facts = []
    if cluster := result.cluster:
        addons = "unknown" if lab.addons is None else ", ".join(lab.addons) or "none"
        facts += [("Kubernetes", cluster.kubernetes), ("Pod network", cluster.cni), ("Add-ons", addons)]
    if end := lab.certificates_expire:
        days = (end - datetime.now(UTC)).days
        facts.append(
            ("Certificates", f"until {end:%Y-%m-%d}, {days} more days" if days >= 0 else f"expired on {end:%Y-%m-%d}")
        )
    for kind in ("save", "checkpoint"):
        if names := [save.name for save in result.saves if save.kind == kind]:
            facts.append((f"{kind.title()}s", ", ".join(names)))
    facts += [("Problem", problem) for problem in lab.problems]
    if facts:
        click.echo()
        print_table(facts)
    click.echo(printable(f"\n{lab.advice}:\n  {lab.next_command}"))


@click.command()
@inventory_argument
@json_option
def kubeconfig(inventory: Path | None, as_json: bool) -> None:
    """Print the path of the lab's kubeconfig, for a kubectl or Helm of your own."""
    perform(lambda lab: lab.kubeconfig(), inventory, as_json, lambda result: click.echo(result.kubeconfig))


@click.command("ssh-config")
@inventory_argument
def ssh_config(inventory: Path | None) -> None:
    """Print the machines as a config file for ssh, scp and editors."""
    from provision.lab.lab import Lab

    click.echo(Lab.load(inventory, limit=given_limit()).ssh_config(), nl=False)


@lab_command()
@inventory_argument
@click.argument("target")
@click.argument("ports", metavar="[[LOCAL:]PORT]...", nargs=-1)
@click.option("--namespace", "-n", default="default", metavar="NAME", help="The namespace of the Service or pod.")
@json_option
def forward(inventory: Path | None, target: str, ports: tuple[str, ...], namespace: str, as_json: bool) -> None:
    """Bring a Service, a pod or the API to this computer, until Ctrl-C.

    TARGET is the name of a Service, or service/NAME, pod/NAME, deployment/NAME or api. Without a PORT, all of its ports
    are forwarded. LOCAL is the port on 127.0.0.1.
    """
    from provision.lab.lab import Lab

    def tell(event: Event) -> None:
        if isinstance(event, Note | Progress):
            click.echo(printable(event.text), err=True)

    lab = Lab.load(inventory, limit=given_limit(), on_event=tell, **secrets())
    with suppress(KeyboardInterrupt), lab.forward(target, *ports, namespace=namespace) as forwarded:
        if as_json:
            print_json(result_json(Result()) | {"forwarded": [asdict(one) for one in forwarded]})
        else:
            for one in forwarded:
                click.echo(printable(f"127.0.0.1:{one.local_port} leads to {one.target}, port {one.port}."))
            if file := forwarded[0].kubeconfig:
                click.echo(printable(f"This kubeconfig goes that way: {file}"))
            click.echo("Leave this running. Ctrl-C ends it.")
        while not threading.Event().wait(1):  # On Windows, Ctrl-C does not end a wait that has no timeout.
            pass
