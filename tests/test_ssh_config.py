"""~/.ssh/config, read as OpenSSH reads it. Nothing here connects."""

import subprocess

import pytest

from provision import Host, InputError
from provision.remote.ssh.private_keys import read_key
from provision.remote.ssh.route import route_to

CONFIG = """
Include {folder}/conf.d/*.conf "{folder}/not there"
Host web
    Include {folder}/only-web
    Port 2201   # still web's
Host db
    ProxyJump gate,me@inner:2022
Host direct
    ProxyJump none
Match host *.lab.test
    User=matched
Host * !gate
    User everyone
    ProxyJump gate
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    folder = tmp_path / ".ssh"
    (folder / "conf.d").mkdir(parents=True)
    (folder / "config").write_text(CONFIG.format(folder=folder))
    (folder / "conf.d/a.conf").write_text(
        "Host gate\n HostName 192.0.2.2\n User porter\nHost db\n HostName db.lab.test\n"
    )
    (folder / "only-web").write_text("User webmaster\nHost *\n HostName 192.0.2.80\nHost other\n Port 9\n")
    return folder


def route(address, **settings):
    return [str(stop) for stop in route_to(Host(name="a", role="worker", address=address, **settings))]


@pytest.mark.parametrize("alias", ["web", "db", "gate", "other", "direct"])
def test_we_agree_with_ssh(folder, alias):
    said = subprocess.run(["ssh", "-G", "-F", folder / "config", alias], capture_output=True, text=True, check=True)
    theirs = dict(line.split(" ", 1) for line in said.stdout.splitlines())
    ours = route(alias)
    assert ours[-1] == f"{theirs['user']}@{theirs['hostname']}, port {theirs['port']}"
    assert len(ours) - 1 == (len(theirs["proxyjump"].split(",")) if "proxyjump" in theirs else 0)


def test_the_inventory_wins(folder):
    assert route("db", user="me", port=1, jump="you@gate") == ["you@192.0.2.2, port 22", "me@db.lab.test, port 1"]


def test_a_damaged_key_is_an_error_only_where_it_is_named(folder):
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / "id_ed25519"], check=True)
    (folder / "id_rsa").write_text((folder / "id_ed25519").read_text()[:200])
    assert route_to(Host(name="a", role="worker", address="gate"))[0].keys == (folder / "id_ed25519",)
    assert read_key(folder / "id_ed25519.pub") is None  # It names a key in the agent.
    with pytest.raises(InputError, match="id_rsa is not a private SSH key"):
        read_key(folder / "id_rsa")


def test_a_criterion_that_is_not_understood_matches_nothing(folder):
    (folder / "config").write_text("Match tagged work\n Port 9\n")
    assert route("a", user="me") == ["me@a, port 22"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Host a\n  Port\n", "config, line 2: expected an option and its value"),
        ("\nPort ssh\n", "config, line 2: ssh is not a port"),
        ("Include config\n", "config, line 1: Include goes round in a circle"),
        ("ProxyJump gate\n", "go round in a circle"),
    ],
)
def test_a_bad_config_names_its_cause(folder, text, message):
    (folder / "config").write_text(text)
    with pytest.raises(InputError, match=message):
        route("a")
