"""The sandbox keeps to itself, and goes away whole."""

import os
import re
import signal
import subprocess
from pathlib import Path

from running import sandbox

SETTINGS = ["vm/overcommit_memory", "kernel/panic", "kernel/pid_max", "fs/protected_regular", "net/ipv4/ip_forward"]


def this_computer():
    def output(*command):
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    return {
        "links": re.findall(r"^\S+", output("ip", "-brief", "link"), re.M),
        "routes": output("ip", "-4", "route", "show", "table", "all"),
        "namespaces": output("ip", "netns"),
        "cgroups": sorted(path for path, _, _ in os.walk("/sys/fs/cgroup") if "provision-" in path),
        "mounts": [line for line in Path("/proc/mounts").read_text().splitlines() if "provision" in line],
        "state": sorted(Path("/var/lib/provision-sandbox").glob("*")),
        "settings": [Path("/proc/sys", name).read_text() for name in SETTINGS],
    }


def test_nodes_are_fenced_in_and_nothing_is_left_after_a_crash(tmp_path):
    before = this_computer()
    state = Path("/var/lib/provision-sandbox/test-fence")
    with sandbox(tmp_path, "cluster: {name: test-fence}\ncontrol_planes: [cp1]\n") as lab:
        # Only looked at: trying these for real would reach this computer if the fence had a hole.
        assert not lab.attempt("cp1", "test -w /proc/sys/kernel/pid_max").ok
        assert " /proc/swaps " in lab.sh("cp1", "cat /proc/self/mountinfo")
        capabilities = int(lab.sh("cp1", "sed -n 's/^CapBnd:.//p' /proc/1/status"), 16)
        assert not capabilities & (1 << 16 | 1 << 25)  # Modules and the clock.
        machine = int((state / "nodes/cp1/pid").read_text())
        router = ["nsenter", f"--net=/proc/{machine}/root/run/netns/router"]
        for enter in (router, ["nsenter", "--net=/run/netns/provision-test-fence"]):
            routes = subprocess.run([*enter, "ip", "route"], capture_output=True, text=True, check=True).stdout
            assert "203.0.113.0/24" in routes and "via" not in routes

        lab.sh("cp1", "echo kept > /root/mark")
        os.kill(machine, signal.SIGKILL)
        assert "sandbox up" in lab.json("verify", expect=3)["error"]["message"]
        lab.json("sandbox up")
        assert lab.sh("cp1", "cat /root/mark") == "kept"

        os.kill(int((state / "nodes/cp1/pid").read_text()), signal.SIGKILL)
        (state / "sandbox.json").write_text("{")
        assert this_computer() != before
    assert this_computer() == before
