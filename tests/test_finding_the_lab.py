"""INVENTORY may be left out: how it is found, and how it is told from the argument after it."""

import os
import sys
import tarfile
import zipfile
from pathlib import Path

import click
import pytest
from running import provision, provision_json

from provision import InputError, Lab
from provision.cli import provision as commands
from provision.cli.lab_argument import lab_words
from provision.lab.finding import find_inventory
from provision.lab.loading import load_inventory
from provision.lab.workspace import Workspace


@pytest.fixture
def here(write, monkeypatch):
    """A folder two levels below a lab whose host is never reached."""
    path = write(
        "cluster: {name: upper}\ncontrol_planes: {cp1: 127.0.0.1}\nworkers: {w1: 127.0.0.2}\n", "inventory.yml"
    )
    (folder := path.parent / "week/1").mkdir(parents=True)
    monkeypatch.chdir(folder)
    return folder


def names():
    return [host.name for host in Lab.load().hosts()]


def test_the_variable_wins_over_the_nearest_file_which_wins_over_one_above(here, monkeypatch):
    assert names() == ["cp1", "w1"]
    (here.parent / "inventory.yaml").write_text("control_planes: [near]")
    assert names() == ["near"]
    (here / "hosts.ini").write_text("[masters]\nnamed\n")
    monkeypatch.setenv("PROVISION_INVENTORY", "hosts.ini")
    assert names() == ["named"]
    monkeypatch.setenv("PROVISION_INVENTORY", "gone.yml")
    with pytest.raises(InputError, match=r"PROVISION_INVENTORY names .*gone\.yml"):
        names()


def test_an_ansible_inventory_beside_a_vagrantfile_gives_way_as_it_does_for_a_dot(here):
    (here / "Vagrantfile").touch()
    (here / "inventory.yml").write_text("all: {hosts: {a: }}")
    assert find_inventory() == here / "Vagrantfile"
    (here / "inventory.yml").write_text("control_planes: [a]")
    assert find_inventory() == here / "inventory.yml"


def test_a_command_to_paste_names_the_inventory_so_that_it_is_taken_for_one(here):
    (here / "hosts").touch()
    with click.Context(commands):
        assert [lab_words(path) for path in (None, Path("hosts"), Path("a b.yml"))] == ["", " ./hosts", " 'a b.yml'"]


def test_with_no_lab_the_error_says_where_it_looked(tmp_path):
    message = provision_json("status", cwd=tmp_path, expect=2)["error"]["message"]
    assert f"no inventory.yml or Vagrantfile in {tmp_path}" in message


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="only root can give a file away")
def test_a_strangers_inventory_above_is_used_only_when_named(here):
    os.chown(path := here.parent.parent / "inventory.yml", 54321, 54321)
    with pytest.raises(InputError, match="another user"):
        Lab.load()
    assert Lab.load(path).hosts()
    os.chown(here, 54321, 54321)  # As under sudo.
    assert names() == ["cp1", "w1"]


@pytest.mark.parametrize(
    ("typed", "inventory", "rest"),
    [
        ("save before", None, {"name": "before"}),
        ("save hosts", None, {"name": "hosts"}),
        ("save hosts before -y", "hosts", {"name": "before"}),
        ("restore", None, {"name": None}),
        ("restore --timeout 5 before", None, {"name": "before"}),
        ("restore web", None, {"name": "web"}),
        ("restore prod", "prod", {"name": None}),
        ("restore hosts", "hosts", {"name": None}),
        ("restore . --yes", ".", {"name": None}),
        ("restore misspelt.yml", "misspelt.yml", {"name": None}),
        ("restore ./lab.save", None, {"name": "./lab.save"}),
        ("restore gone before", "gone", {"name": "before"}),
        ("remove w1", None, {"host": "w1"}),
        ("bundle lab.save", None, {"file": Path("lab.save")}),
        ("break swap-on", None, {"code": "swap-on"}),
        ("break hosts --random", "hosts", {"code": None}),
        ("exec web -- ls -l", None, {"hosts": "web", "words": ("ls", "-l")}),
        ("exec gone web -- ls", "gone", {"hosts": "web", "words": ("ls",)}),
        ("exec hosts all uptime", "hosts", {"hosts": "all", "words": ("uptime",)}),
        ("exec all echo hello", None, {"hosts": "all", "words": ("echo", "hello")}),
        ("ssh web", None, {"host": "web"}),
        ("ssh ./hosts", "hosts", {"host": None}),
        ("ssh -- ls -l", None, {"host": "", "words": ("ls", "-l")}),
        ("ssh inventory.yml -- ls", "inventory.yml", {"host": "", "words": ("ls",)}),
        ("ssh web -- ls", None, {"host": "web", "words": ("ls",)}),
        ("forward web 80", None, {"target": "web", "ports": ("80",)}),
        ("forward svc/web -n shop 80", None, {"target": "svc/web", "namespace": "shop"}),
        ("forward ./hosts svc/web", "hosts", {"target": "svc/web"}),
        ("image load app.tar other:1", None, {"images": ("app.tar", "other:1")}),
        ("image load hosts app.tar", "hosts", {"images": ("app.tar",)}),
        ("sandbox down w1", None, {"hosts": "w1"}),
        ("sandbox down hosts", "hosts", {"hosts": None}),
        ("sandbox down misspelt.yml", "misspelt.yml", {"hosts": None}),
        ("saves export before out/x.save", None, {"name": "before", "file": Path("out/x.save")}),
        ("saves export hosts before x.save", "hosts", {"name": "before"}),
    ],
)
def test_the_first_word_is_the_inventory_only_where_it_is_meant_so(here, typed, inventory, rest):
    (here / "hosts").write_text("[masters]\nm1\n")
    (here / "web").mkdir()
    (here / "prod/group_vars").mkdir(parents=True)
    with tarfile.open("app.tar", "w") as image, zipfile.ZipFile("lab.save", "w") as save:
        image.add("hosts")
        save.write("hosts")
    command, words = commands, typed.split()
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    parsed = command.make_context(command.name, words).params
    assert parsed.items() >= {"inventory": inventory and Path(inventory), **rest}.items()


def test_a_forgotten_name_is_not_filled_with_the_inventory(here):
    assert "Missing argument 'NAME'" in provision("save", "inventory.yml").stderr


@pytest.mark.parametrize(
    ("words", "instead"),
    [
        (["stop"], "Shut them down"),
        (["start"], "provision doctor --fix"),
        (["destroy", "--yes"], "provision reset"),
        (["checkpoint", "a"], "provision save a"),
        (["rollback", "a", "--yes"], "provision restore a"),
    ],
)
def test_machines_of_the_users_own_are_left_alone_and_the_lab_is_named(here, words, instead):
    result = provision_json(*words, expect=2)
    assert "did not make these machines" in result["error"]["message"] and instead in result["error"]["message"]
    assert result["notes"] == [f"This is the lab upper ({here.parent.parent / 'inventory.yml'})."]


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("ssh w", ["w1"]),
        ("exec w", ["w1", "workers"]),
        ("remove ../../inventory.yml c", ["cp1"]),
        ("restore b", ["before"]),
        ("saves delete a", ["auto-1"]),
        ("saves e", ["export"]),
        ("explain swap", ["swap-on"]),
        ("break swap", ["swap-on"]),
    ],
)
def test_tab_completes_hosts_saves_and_codes(here, line, offered):
    workspace = Workspace.of(load_inventory(here.parent.parent / "inventory.yml", {}))
    workspace.directory.mkdir(parents=True)
    workspace.remember_saves(["before", "auto-1"])
    asking = {"_PROVISION_COMPLETE": "bash_complete", "COMP_WORDS": f"provision {line}"}
    done = provision(env=asking | {"COMP_CWORD": str(len(line.split()))})
    assert (done.stdout.split(), done.stderr) == ([f"plain,{word}" for word in offered], "")


@pytest.mark.parametrize("machines", ["sandbox", "ssh"])
def test_a_starter_is_a_sound_inventory_named_for_its_folder_and_overwrites_nothing(tmp_path, machines):
    folder = tmp_path / "Test Course 1.10"
    file, _ = map(Path, provision_json("init", folder, "--machines", machines)["files"])
    file.write_text(edited := file.read_text().replace("# labels", "labels").replace("# taints", "taints"))
    provision_json("inventory", "--check", cwd=folder)
    loaded = load_inventory(file, {})
    assert (loaded.cluster.name, loaded.workers[1].labels) == ("test-course-1-10", {"disk": "ssd"})
    provision_json("init", folder, "--machines", machines, expect=2)
    assert file.read_text() == edited
