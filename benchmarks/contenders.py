"""Each contender's turn. It starts on bare machines, and does its work there and then again."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import click
from machines import behind_one_line

from provision import Lab

HERE = Path(__file__).resolve().parent
_ANSIBLE = (Path(sys.executable).with_name("ansible-playbook"), "-i", "ansible.yml")
PEER_ROLES = "PROVISION_BENCH_ROLES"
"""The variable that names the folder with the peer's roles."""
_CHORES = HERE / "ansible" / "chores.yml"
Figures = Iterator[tuple[str, float]]


@dataclass(frozen=True)
class Turn:
    lab: Lab
    folder: Path
    log: Path

    def timed(self, *command: str | Path) -> float:
        """From the start of the process to its end."""
        env = os.environ | {"ANSIBLE_CONFIG": str(HERE / "ansible" / "ansible.cfg"), "LC_ALL": "C.UTF-8"}
        env |= {"XDG_CACHE_HOME": str(self.folder / "cache"), "ANSIBLE_ROLES_PATH": os.environ.get(PEER_ROLES, "")}
        with self.log.open("a") as log:
            print("\n$", *command, file=log, flush=True)
            started = time.monotonic()
            done = subprocess.run(command, cwd=self.folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        if done.returncode:
            raise click.ClickException(f"A contender failed. Its output is in {self.log}.")
        return time.monotonic() - started

    def checked(self, *command: str | Path) -> float:
        """A cluster that does not work wins nothing. The proof is not timed."""
        seconds = self.timed(*command)
        self.lab.verify()
        return seconds


def provision(turn: Turn) -> Figures:
    def run(command: str, *flags: str, inventory: str = "inventory.yml") -> float:
        return turn.timed(sys.executable, "-m", "provision", command, inventory, "--timings", *flags)

    yield "provision, bare", run("up")
    yield "provision, rebuild", run("up", "--rebuild", "--yes")
    yield "provision, no change", run("up")
    yield "provision, doctor", run("doctor", "--no-probe")
    yield "provision, status", run("status")
    yield "provision, restore", run("restore", "--yes")
    for command in ("checkpoint", "rollback"):  # Only the sandbox's own inventory can do these.
        yield f"provision, {command}", run(command, "built", "--yes", inventory="sandbox.yml")


def tutorial(turn: Turn) -> Figures:
    script = ("sh", HERE / "tutorial.sh")
    yield "tutorial, bare", turn.checked(*script, "prepare", "init", "finish")
    yield "tutorial, rebuild", turn.checked(*script, "reset", "init", "finish")
    turn.timed(*script, "reset")
    yield "kubeadm init", turn.timed(*script, "init")


def ansible(turn: Turn) -> Figures:
    _install_python(turn)
    play = (*_ANSIBLE, HERE / "ansible" / "cluster.yml")
    yield "Ansible, bare", turn.checked(*play, "--skip-tags", "reset")
    yield "Ansible, rebuild", turn.checked(*play, "--skip-tags", "prepare")


def provision_on_a_line(turn: Turn) -> Figures:
    for state in ("empty", "full"):
        behind_one_line(turn.folder)
        seconds = turn.timed(sys.executable, "-m", "provision", "up", "inventory.yml", "--timings")
        yield f"provision, {state} cache", seconds


def ansible_on_a_line(turn: Turn) -> Figures:
    yield "Ansible, one line", _play_on_a_line(turn, HERE / "ansible" / "cluster.yml", "--skip-tags", "reset")


def peer_on_a_line(turn: Turn) -> Figures:
    yield "peer, one line", _play_on_a_line(turn, HERE / "ansible" / "peer.yml")


def _play_on_a_line(turn: Turn, *arguments: str | Path) -> float:
    behind_one_line(turn.folder)
    _install_python(turn)
    return turn.checked(*_ANSIBLE, *arguments)


def provision_play(turn: Turn) -> Figures:
    yield from _play_twice(turn, "provision", sys.executable, "-m", "provision", "run", _CHORES, "inventory.yml")


def ansible_play(turn: Turn) -> Figures:
    yield from _play_twice(turn, "Ansible", *_ANSIBLE, _CHORES)


def _play_twice(turn: Turn, name: str, *command: str | Path) -> Figures:
    _install_python(turn)  # For both, so that both start with apt's lists.
    for run in ("first", "second"):
        yield f"{name}, {run} play", turn.timed(*command)


def _install_python(turn: Turn) -> None:
    """Most images come with it, so this is not timed."""
    for output in turn.lab.exec("all", "apt-get update && apt-get install -y --no-install-recommends python3-apt"):
        if not output.ok:
            raise click.ClickException(output.complaint)


CONTENDERS: dict[str, Callable[[Turn], Figures]] = {
    turn.__name__: turn
    for turn in (
        provision,
        tutorial,
        ansible,
        provision_play,
        ansible_play,
        provision_on_a_line,
        ansible_on_a_line,
        peer_on_a_line,
    )
}
