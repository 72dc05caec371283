"""A user's computer with Vagrant: a network namespace with no default route, whose one link leads to a mirror."""

import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml
from running import PROVISION, eventually

from provision.inventory.settings import ClusterSettings, Inventory
from provision.machines.computer import STATE, run, spawn
from provision.machines.sandbox.container import kill
from provision.machines.sandbox.lifecycle import Sandbox
from provision.machines.sandbox.switch import OUTSIDE


@dataclass
class Computer:
    name: str
    environment: dict[str, str]
    settings: str = ""
    """What an inventory needs to use the mirror."""
    enter: tuple[str, ...] = ()
    """The command that puts a program on this computer."""

    @property
    def switch(self):
        return f"provision-{self.name}"

    @property
    def namespace(self):
        return f"provision-{self.name}-computer"

    def run(self, folder, *command, expect=0, input="", env=None, timeout=900):
        """As its user. Returns all that was printed."""
        done = subprocess.run(
            [*self.enter, "env", f"--chdir={folder}", *map(str, command)],
            env=os.environ | self.environment | (env or {}),
            input=input,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=timeout,
        )
        assert done.returncode == expect, done.stdout
        assert "Traceback" not in done.stdout
        return done.stdout

    def route_back(self, subnet):
        """For machines whose addresses the computer does not hide."""
        run("ip", "-n", self.switch, "route", "add", subnet, "via", str(OUTSIDE[2]))

    def start_daemon(self, script, **variables):
        """In mount and pid namespaces of its own, so its end is that of all its machines. Returns unshare's pid."""
        pid_file = STATE / self.name / "daemon.pid"
        spawn(
            *self.enter,
            *("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script.read_text()),
            log=STATE / self.name / "daemon.log",
            pid_file=pid_file,
            env=self.environment | {"DIRECTORY": str(STATE / self.name)} | variables,
        )
        return eventually(lambda: pid_file.exists() and pid_file.read_text().strip())


@contextmanager
def isolated_computer(name, home):
    environment = {
        "PATH": f"{Path(PROVISION[0]).parent}:{os.environ['PATH']}:/usr/sbin",
        "VAGRANT_HOME": str(home),
        "VAGRANT_CHECKPOINT_DISABLE": "1",
    }
    computer = Computer(name, environment)
    mirror_only = Sandbox(Inventory(path=home, hosts=(), machines="sandbox", cluster=ClusterSettings(name=name)), print)
    _remove(computer, mirror_only)  # A killed run may have left it.
    try:
        mirror_only.up()
        computer.settings = _settings(mirror_only.located([]))
        _connect(computer)
        yield computer
    finally:
        _remove(computer, mirror_only)


def _connect(computer):
    inside = computer.namespace
    run("ip", "netns", "add", inside)
    run(*f"ip -n {computer.switch} link add computer master outside up type veth peer name wan netns {inside}".split())
    for line in ("link set lo up", "link set wan up", f"address add {OUTSIDE[2]}/{OUTSIDE.prefixlen} dev wan"):
        run("ip", "-n", inside, *line.split())
    computer.enter = ("nsenter", f"--net=/run/netns/{inside}")


def _settings(inventory):
    mirrors = inventory.mirrors.model_dump(mode="json")
    return yaml.safe_dump({"mirrors": mirrors, "kubeadm": inventory.kubeadm, "manifests": list(inventory.manifests)})


def _remove(computer, sandbox):
    if Path("/run/netns", computer.namespace).exists():
        kill(map(int, run("ip", "netns", "pids", computer.namespace).split()))
        eventually(lambda: not run("ip", "netns", "pids", computer.namespace))
        run("ip", "netns", "delete", computer.namespace)
    sandbox.destroy()
