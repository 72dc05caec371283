"""How facts and `exec` grow from 20 to 200 hosts. Needs Linux and root.

Each host is a real sshd in a network namespace of its own, inside one sandbox node. That node's stock sshd is the
jump host.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from ipaddress import IPv4Address
from pathlib import Path

import click

from provision import Lab

SIZES = (20, 200)

_START_HOSTS = """\
echo 1 > /proc/sys/net/ipv4/ip_forward
echo 1 > /proc/sys/net/ipv4/conf/eth1/proxy_arp
echo 0 > /proc/sys/net/ipv4/neigh/eth1/proxy_delay
for address in {addresses}; do
    name=h${{address##*.}}
    ip netns add $name
    ip link add $name up type veth peer name eth0 netns $name
    ip route add $address dev $name src {gate}
    printf 'link set eth0 up\\naddress add %s peer {gate} dev eth0\\nroute add default via {gate}\\n' $address |
        ip -n $name -batch -
    nsenter --net=/run/netns/$name /usr/sbin/sshd -o PidFile=none -E /dev/null
done"""
_TASK = """\
from provision import task

@task
def look(host):
    assert host.system.cpus and host.links
"""


@dataclass(frozen=True)
class Figures:
    work: str
    way: str
    hosts: int
    seconds: float
    cpu_seconds: float
    megabytes: float
    jump_logins: int


def on_gate(gate: Lab, script: str) -> str:
    (output,) = gate.exec("gate", f"set -e\n{script}")
    if not output.ok:
        raise click.ClickException(output.complaint)
    return output.text


@contextmanager
def crowd(folder: Path) -> Iterator[tuple[Lab, list[str]]]:
    (folder / "gate.yml").write_text("machines: sandbox\ncluster: {name: bench-scale}\ncontrol_planes: [gate]\n")
    gate = Lab.load(folder / "gate.yml")
    gate.sandbox_down()  # A killed run may have left it.
    try:
        gate.sandbox_up()
        own = IPv4Address(gate.hosts()[0].address)
        addresses = [str(own + 10 + number) for number in range(max(SIZES))]
        on_gate(gate, _START_HOSTS.format(addresses=" ".join(addresses), gate=own))
        yield gate, addresses
    finally:
        gate.sandbox_down()


def logins(gate: Lab) -> int:
    return on_gate(gate, "journalctl --sync; journalctl --unit ssh --output cat").count("Accepted publickey")


def measure(gate: Lab, folder: Path, addresses: list[str], work: str, way: str) -> Figures:
    (node,) = gate.hosts()
    ssh = {"user": node.user, "key": str(node.key)} | ({"jump": f"{node.user}@{node.address}"} if way == "jump" else {})
    first, *others = ((f"h{number}", address) for number, address in enumerate(addresses))
    inventory = folder / f"{work}-{way}-{len(addresses)}.yml"
    inventory.write_text(json.dumps({"ssh": ssh, "control_planes": dict([first]), "workers": dict(others)}))
    (folder / "look.py").write_text(_TASK)
    (folder / "facts.yml").write_text("- {hosts: all, library: look.py, tasks: [look]}")
    whose = ["exec", str(inventory), "all", "--", "ip -brief -4 address show eth0"]
    facts = ["run", str(folder / "facts.yml"), str(inventory)]
    command = [sys.executable, "-m", "provision", *(whose if work == "exec" else facts)]
    before = logins(gate)
    with tempfile.TemporaryFile("w+") as said:
        started = time.monotonic()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=said, stderr=said)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
        said.seek(0)
        output = said.read()
    if process.returncode or (work == "exec" and not all(f" {address} peer" in output for address in addresses)):
        raise click.ClickException(output[-2000:])
    jump_logins = logins(gate) - before - 1  # Counting them takes one.
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Figures(work, way, len(addresses), seconds, cpu_seconds, usage.ru_maxrss / 1024, jump_logins)


@click.command(help=__doc__)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def main(as_json: bool) -> None:
    with tempfile.TemporaryDirectory() as name:
        os.environ["XDG_STATE_HOME"] = name  # Every host is met for the first time.
        with crowd(Path(name)) as (gate, addresses):
            pairs = [
                [measure(gate, Path(name), addresses[:size], work, way) for size in SIZES]
                for work in ("exec", "facts")
                for way in ("direct", "jump")
            ]
    if as_json:
        click.echo(json.dumps([asdict(figures) for pair in pairs for figures in pair]))
        return
    click.echo(f"{SIZES[0]} -> {SIZES[1]} hosts; linear growth is {SIZES[1] / SIZES[0]:.0f}x")
    for few, many in pairs:
        click.echo(
            f"{few.work:<6}{few.way:<7}{few.seconds:5.1f} -> {many.seconds:5.1f} s ({many.seconds / few.seconds:.1f}x)"
            f"   own CPU {few.cpu_seconds:.1f} -> {many.cpu_seconds:.1f} s ({many.cpu_seconds / few.cpu_seconds:.1f}x)"
            f"   {few.megabytes:.0f} -> {many.megabytes:.0f} MB"
            f"   logins to the jump host {few.jump_logins} -> {many.jump_logins}"
        )


if __name__ == "__main__":
    main()
