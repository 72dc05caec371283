"""What `plan --commands` prints, pasted into shells on bare nodes."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from running import proven, provision, sandbox

from provision import Lab

pytestmark = pytest.mark.long

INVENTORY = """\
cluster: {name: test-commands, cni: bridge}
manifests: [secret.yml]
control_planes: [cp1]
workers: [cp1, w1]
"""
SECRET = "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: hunter2}}"


def paste(lab, printed):
    """As on a terminal, the commands and the answer to a prompt arrive on one input. Returns all that was said."""
    clipboard = said = ""
    for place, block in re.findall(r"^#### On (.*)\n((?:(?!#### ).*\n)*)", printed, re.MULTILINE):
        if place == "this computer":
            path = f"PATH={Path(sys.executable).parent}:$PATH"
            subprocess.run(["sh", "-ec", f"{path}\n{block}"], check=True, stdin=subprocess.DEVNULL)
            continue
        for host in place.split(", "):
            answer = clipboard if "echo 'Paste" in block else ""
            typed = f"{block}{answer}\necho >&2 reached the end\n"
            out, err = bytearray(), bytearray()
            shell = "timeout 200 bash -e"
            status = Lab.load(lab.inventory).stream(
                host, shell, stdin=[typed.encode()], stdout=out.extend, stderr=err.extend
            )
            assert (status, err.endswith(b"reached the end\n")) == (0, True), (host, block, out[-2000:], err[-2000:])
            if "Copy the" in block:
                clipboard = out.decode().splitlines()[-1]
            said += out.decode()
    return said


def assert_only_comforts_are_left(lab):
    """The commands leave out `k`, and provision's own notes of what it has set."""
    left = {change["task"] for change in lab.json("plan")["changes"]}
    assert left <= {"shorten_kubectl", "retire_mirrors", "reconfigure"}


def test_the_commands_build_a_cluster_that_verify_passes_and_up_would_leave_alone(tmp_path):
    (tmp_path / "secret.yml").write_text(SECRET)
    with sandbox(tmp_path, INVENTORY) as lab:
        lab.sh("w1", "printf '/swap.img\\tnone swap sw 0 0\\n#//nas /mnt cifs password=hunter2\\n' >> /etc/fstab")
        printed = provision("plan", lab.inventory, "--commands")
        assert printed.returncode == 0, printed.stderr
        assert not re.search(r"hunter2|\t|\b[a-z0-9]{6}\.[a-z0-9]{16}\b", printed.stdout)
        assert len([line for line in printed.stdout.splitlines() if line]) < 2 * 65
        said = paste(lab, printed.stdout)
        assert len(re.findall(r"(?m)^\s*kubeadm join ", said)) == 1
        assert proven(lab.json("verify", "--timeout", "60"))
        assert lab.get("secret login")["data"] == {"password": "aHVudGVyMg=="}
        assert_only_comforts_are_left(lab)
        kubelets = lab.sh("all", "pgrep -x kubelet")
        assert proven(lab.json("up")) and lab.sh("all", "pgrep -x kubelet") == kubelets
