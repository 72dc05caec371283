"""provision against a tutorial's commands, Ansible and `kubeadm init`, on three sandbox nodes. Needs Linux and root.

docs/development/benchmark.md has the method.
"""

import compileall
import os
import tempfile
from pathlib import Path

import click
from contenders import CONTENDERS, PEER_ROLES, Turn
from machines import bare_machines
from ratios import tables

import provision


@click.command(help=__doc__)
@click.option("--runs", type=click.IntRange(1), default=5, show_default=True, help="Rounds, with a turn for each.")
@click.option("--only", type=click.Choice(list(CONTENDERS)), multiple=True, help="Leave the other contenders out.")
def main(runs: int, only: tuple[str, ...]) -> None:
    names = [name for name in CONTENDERS if name in only or not only]
    if "peer_on_a_line" in names and PEER_ROLES not in os.environ:
        click.echo(f"Leaving the peer out: {PEER_ROLES} does not name a folder with its roles.", err=True)
        names.remove("peer_on_a_line")
    compileall.compile_dir(provision.__path__[0], quiet=1)  # As pip does for a user, whatever was edited here.
    logs = Path(tempfile.mkdtemp(prefix="provision-bench-"))
    click.echo(f"Each turn's output goes to {logs}.", err=True)
    seconds: dict[str, list[float]] = {}
    for number in range(1, runs + 1):
        for name in names:
            with tempfile.TemporaryDirectory() as folder:
                os.environ["XDG_STATE_HOME"] = folder  # New machines have new host keys.
                with bare_machines(Path(folder)) as lab:
                    for what, taken in CONTENDERS[name](Turn(lab, Path(folder), logs / f"{number}-{name}.log")):
                        click.echo(f"Round {number}: {taken:6.1f} s  {what}", err=True)
                        seconds.setdefault(what, []).append(taken)
        names.append(names.pop(0))  # Nobody always goes first.
    click.echo("\n".join(tables(seconds)))


if __name__ == "__main__":
    main()
