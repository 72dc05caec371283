"""What the tests of other runtimes and distributions share."""

import shutil
import subprocess
from pathlib import Path

from running import changes, proven, provision
from test_pasted_commands import assert_only_comforts_are_left, paste

from provision.machines.computer import STATE, building
from provision.machines.mirror.debian import BUILT
from provision.machines.mirror.repositories import sign

APT_INSTALL = "apt-get update -qq; DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends"
REMOVE_APT = "rm -rf /usr/bin/apt* /usr/bin/dpkg* /etc/apt /var/lib/apt /var/lib/dpkg"


def copy_out(name, host, path, target):
    """From below a node's /var, which is a plain folder on this computer."""
    shutil.copytree(STATE / name / "nodes" / host / Path(path).relative_to("/"), target, dirs_exist_ok=True)


def publish_deb(stage, repository):
    """Pack a folder, into an apt repository that has the sandbox's signature."""
    signed = BUILT / "test-repository"  # Where the program that signs can see it.
    with building(signed) as partial:
        subprocess.run(["dpkg-deb", "-Znone", "--build", stage, partial], check=True)
    try:
        sign(signed)
        shutil.copytree(signed, repository)
    finally:
        shutil.rmtree(signed)


def up_as_planned(lab, *arguments):
    plan = lab.json("plan", *(argument for argument in arguments if argument != "--yes"))
    up = lab.json("up", *arguments, "--timeout", "150")
    assert proven(up)
    assert changes(plan) == changes(up), set(changes(plan)) ^ set(changes(up))
    return up


def assert_settled(lab):
    assert lab.json("up")["changes"] == []
    assert lab.json("doctor")["findings"] == []


def assert_survives_a_reboot(lab):
    lab.json("sandbox reboot")
    assert proven(lab.json("verify", "--timeout", "150"))
    assert lab.json("plan")["changes"] == []


def build_by_hand(lab):
    printed = provision("plan", lab.inventory, "--commands")
    assert printed.returncode == 0, printed.stderr
    paste(lab, printed.stdout)
    assert proven(lab.json("verify", "--timeout", "90"))
    assert_only_comforts_are_left(lab)


def runtimes(lab):
    nodes = lab.get("nodes")["items"]
    return [node["status"]["nodeInfo"]["containerRuntimeVersion"].partition(":")[0] for node in nodes]
