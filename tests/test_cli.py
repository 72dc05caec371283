import socket
import sys

import pytest
from running import provision, provision_json

import provision as library


@pytest.fixture
def unreachable(tmp_path):
    """An inventory whose host is a port of our own on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        path = tmp_path / "inventory.yml"
        path.write_text(f"control_planes:\n  cp1: {{address: 127.0.0.1, port: {held.getsockname()[1]}, user: u}}\n")
        yield path


def test_inventory_shows_hosts_without_connecting(unreachable):
    shown = provision_json("inventory", unreachable)
    port = shown["control_planes"][0]["port"]
    hosts = [{"name": "cp1", "address": "127.0.0.1", "port": port, "user": "u"}]
    assert shown == {"schema": 1, "control_planes": hosts, "workers": []}


@pytest.mark.parametrize("command", ["up", "plan", "prepare", "verify"])
def test_an_unreachable_host_exits_3_with_the_whole_json(unreachable, command):
    result = provision_json(command, unreachable, expect=3)
    assert (result["error"]["kind"], result["error"]["hosts"]) == ("host-unreachable", ["cp1"])
    assert result.keys() >= {"schema", "changed", "changes", "cluster", "checks", "unchecked", "findings"}


@pytest.mark.parametrize("arguments", [["--pod-cidr", "nonsense"], ["--no-such-flag"], ["--kubernetes", "1.2"]])
def test_bad_options_exit_2_with_json(unreachable, arguments):
    assert provision_json("up", unreachable, *arguments, expect=2)["error"]["kind"] == "bad-input"


def test_a_missing_inventory_exits_2(tmp_path):
    assert "nope.yml" in provision_json("up", tmp_path / "nope.yml", expect=2)["error"]["message"]


@pytest.mark.parametrize("hosts", ["cp1", "nobody"])
def test_execs_own_failure_is_255(unreachable, hosts):
    done = provision("exec", unreachable, hosts, "--", "true")
    assert (done.returncode, done.stdout) == (255, "")


def test_an_ascii_console_gets_a_readable_error(unreachable):
    done = provision("verify", unreachable, env={"PYTHONIOENCODING": "ascii"})
    assert done.stderr.startswith("x cp1: cannot log in")


def test_help_does_not_load_the_ssh_stack():
    done = provision("--help", program=(sys.executable, "-X", "importtime", "-m", "provision"))
    assert "Commands:" in done.stdout
    assert "paramiko" not in done.stderr


def test_every_exported_name_exists():
    assert all(getattr(library, name) for name in library.__all__)


def test_without_root_the_sandbox_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    (tmp_path / "inventory.yml").write_text("machines: sandbox\ncontrol_planes: [cp1]\n")
    with pytest.raises(library.InputError, match="needs Linux and root"):
        library.Lab.load(tmp_path / "inventory.yml").up()
