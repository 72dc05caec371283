"""One sandbox node: its disk, its boot and its reboot."""

import json
import os
import signal
import socket
import uuid
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from provision.machines.computer import building, run, runs_in, spawn, write_tree
from provision.machines.mirror.debian import TOOLBOX, Debian
from provision.machines.mirror.repositories import DEBIAN
from provision.machines.sandbox.container import end_containers, runtime_config
from provision.machines.sandbox.switch import MIRROR_ADDRESS, OUTSIDE, Switch
from provision.model.errors import TaskError, UnreachableError
from provision.model.hosts import Host
from provision.model.upstream import SANDBOX_MIRROR
from provision.remote.pace import poll

USER = "lab"

_BOOT_SECONDS = 300
_SHUTDOWN_SECONDS = 15  # systemd would wait 90 s for each pod that ignores its signal, and then kill it too.
_POWER_OFF, _REBOOT = 4, 5  # systemd takes these as real-time signals.


def make_key(path: Path) -> None:
    """An SSH key pair, the public half beside the private one."""
    key = Ed25519PrivateKey.generate()
    path.touch(mode=0o600)
    path.write_bytes(
        key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption())
    )
    public = key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    path.with_suffix(".pub").write_bytes(public + b"\n")


@dataclass(frozen=True)
class SandboxNode:
    host: Host
    directory: Path
    switch: Switch
    subnet: IPv4Network
    number: int
    debian: Debian

    @property
    def address(self) -> IPv4Address:
        return self.subnet[self.number]

    @property
    def is_running(self) -> bool:
        return runs_in(self.switch.namespace, self.directory / "pid")

    @property
    def known_hosts_line(self) -> str:
        return f"{self.address} {(self.directory / 'host_key.pub').read_text()}"

    @property
    def _cgroup(self) -> str:
        return f"{self.switch.namespace}@{self.number}@{self.host.name}"

    def cut_power(self) -> None:
        end_containers(self._cgroup)
        poll(lambda: self.is_running, lambda running: not running, _BOOT_SECONDS, 0.1)

    def shut_down(self) -> None:
        """The caller ends what is left after that."""
        with suppress(TaskError, ProcessLookupError):
            self._tell_systemd(_POWER_OFF, _SHUTDOWN_SECONDS)

    def create(self, login_key: str, authority: str) -> None:
        if self.directory.exists():
            return
        with building(self.directory) as directory:
            disk = directory / "disk"
            write_tree(disk, self._files(login_key, authority))
            make_key(directory / "host_key")
            run("install", "-D", "-m", "600", directory / "host_key", disk / "etc/ssh/ssh_host_ed25519_key")
            run("chown", "-R", "1000:1000", disk / "home" / USER)
            run("cp", "-a", self.debian.disk / "var", directory / "var")
            (directory / "root").mkdir()
            (directory / "work").mkdir()

    def _files(self, login_key: str, authority: str) -> dict[str, str]:
        name = self.host.name
        card = "[Match]\nName={}\n\n[Network]\nLinkLocalAddressing=no\nIPv6AcceptRA=no\nLLMNR=no\nAddress={}/24\n"
        return {
            "etc/hostname": f"{name}\n",
            "etc/hosts": f"127.0.0.1 localhost\n127.0.1.1 {name}\n::1 ip6-localhost ip6-loopback\n",
            "etc/machine-id": f"{uuid.uuid4().hex}\n",
            "etc/systemd/network/10-eth0.network": card.format("eth0", "10.0.2.15")
            + "Gateway=10.0.2.2\nDNS=10.0.2.3\n",
            "etc/systemd/network/10-eth1.network": card.format("eth1", self.address),
            "etc/apt/sources.list": f"deb http://{SANDBOX_MIRROR}/{self.debian.repository} ./\n",
            "etc/apt/trusted.gpg.d/sandbox.asc": (DEBIAN / "Release.key").read_text(),
            "usr/local/share/ca-certificates/sandbox.crt": authority,
            "usr/local/lib/sandbox-init": Path(__file__).with_name("init.sh").read_text(),
            f"home/{USER}/.ssh/authorized_keys": login_key,
        }

    def boot(self) -> None:
        if not self.is_running:
            end_containers(self._cgroup)  # If its machine was killed, the node itself may still be running.
            config = runtime_config(self.host, self.directory, self._cgroup, self.number)
            machine = Path(__file__).with_name("machine.sh").read_text()
            write_tree(self.directory, {"config.json": json.dumps(config), "machine.sh": machine})
            (self.directory / "pid").unlink(missing_ok=True)
            spawn(
                *("nsenter", f"--net=/run/netns/{self.switch.namespace}", "unshare", "--mount"),
                *("sh", self.directory / "machine.sh"),
                log=self.directory / "console.log",
                pid_file=self.directory / "pid",
                env={
                    "DIRECTORY": str(self.directory),
                    "BASE": str(self.debian.disk),
                    "TOOLBOX": str(TOOLBOX),
                    "NUMBER": str(self.number),
                    "HEX": f"{self.number:02x}",
                    "WAN_ADDRESS": f"{OUTSIDE[self.number]}/{OUTSIDE.prefixlen}",
                    "MIRROR": str(MIRROR_ADDRESS),
                },
            )
            self._wait_for_ssh()

    def reboot(self) -> None:
        if not self._tell_systemd(_REBOOT, _BOOT_SECONDS):
            raise UnreachableError(f"{self.host.name}: the sandbox node did not shut down.", [self.host.name])
        self._wait_for_ssh()

    def _tell_systemd(self, request: int, seconds: float) -> bool:
        """Returns whether it ended in time."""
        if not (first_process := json.loads(run("runc", "--root", self.directory / "runc", "state", "node"))["pid"]):
            return True
        os.kill(first_process, signal.SIGRTMIN + request)
        return not poll(Path("/proc", str(first_process)).exists, lambda alive: not alive, seconds, 0.1)

    def _wait_for_ssh(self) -> None:
        def died() -> bool:
            pid_file = self.directory / "pid"
            return pid_file.exists() and bool(pid_file.read_text()) and not self.is_running

        if not poll(self._answers, lambda answered: answered or died(), _BOOT_SECONDS, 0.2):
            console = (self.directory / "console.log").read_text(errors="replace")[-1000:]
            raise UnreachableError(f"{self.host.name}: the sandbox node did not boot.\n{console}", [self.host.name])

    def _answers(self) -> bool:
        try:
            with socket.create_connection((str(self.address), 22), timeout=1) as connection:
                connection.settimeout(10)
                return connection.recv(4) == b"SSH-"
        except OSError:
            return False
