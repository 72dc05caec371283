"""Checkpoints, stop and start, on machines that hold no cluster."""

import json
import subprocess
import sys
from pathlib import Path

import pexpect
import pytest
from everyday import Desk
from interrupting import playbook, started, wait_for_file
from running import sandbox

STATE = Path("/var/lib/provision-sandbox/test-checkpoints")
# What a student may leave, and a copy could get wrong.
BEFORE = """cd /srv; mkdir folder; echo right > same-size; echo linked > one; ln one two
ln -s one link; echo x > folder/file
chmod 4750 one; chown lab: folder; truncate -s 1G /var/sparse; rm /usr/bin/yes; echo kept > /var/kept"""
AFTER = """cd /srv; touch -r same-size /tmp/date; echo wrong > same-size; touch -r /tmp/date same-size
rm -r folder two /var/kept
ln -s /etc folder; chmod 600 one; echo new > /usr/bin/yes; rm /usr/bin/tac
echo new > /var/locked; chattr +i /var/locked || true
rm /etc/sudoers"""
LISTING = """cd /srv; find . -mindepth 1 -printf '%p %y %m %u %n %l\\n' | sort; cat same-size /var/kept
ls /usr/bin/yes /usr/bin/tac /var/locked 2>&1 || true; du /var/sparse"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    text = "cluster: {name: test-checkpoints}\ncontrol_planes: [cp1]\nworkers: [w1]\n"
    with sandbox(tmp_path_factory.mktemp("checkpoints"), text) as machines:
        machines.sh("w1", BEFORE)
        machines.json("checkpoint", "first")
        yield machines


@pytest.fixture
def desk(lab):
    return Desk.below(lab.inventory)


def records():
    try:
        return [json.loads(file.read_text()) for file in (STATE / "checkpoints").glob("provision-*.json")]
    except FileNotFoundError:
        return []


def test_a_rollback_needs_consent_and_brings_every_file_back_though_it_is_killed(lab, desk):
    before = lab.sh("w1", LISTING)
    lab.sh("w1", AFTER)
    assert desk.run("ssh", "w1", "--", "cat /srv/same-size") == "wrong"  # It needs no sudo.
    assert str(lab.inventory) in desk.json("rollback", "first", expect=4)["error"]["message"]

    desk.killed_when(lambda: any(one["is_being_put_back"] for one in records()), "rollback", "first", "--yes")
    assert desk.json("status")["status"]["next_command"] == "provision rollback first"
    for command in (["start"], ["up"], ["checkpoint", "other"], ["saves", "delete", "first", "--yes"]):
        assert "did not finish" in desk.json(*command, expect=2)["error"]["message"]
    desk.json("rollback", "first", "--yes")
    assert lab.sh("w1", LISTING) == before


def test_a_killed_checkpoint_lets_the_nodes_go_on_and_keeps_the_one_that_it_would_replace(lab, desk):
    (old,) = records()
    desk.killed_when(lambda: len([*STATE.glob("checkpoints/*/.moment")]) > 1, "checkpoint", "first", "--yes")
    assert lab.sh("all", "hostname") == "cp1\nw1"
    assert [one for one in records() if one["is_whole"]] == [old]
    desk.json("checkpoint", "first", expect=4)
    desk.json("checkpoint", "first", "--yes")
    (new,) = records()
    assert [path.name for path in (STATE / "checkpoints").iterdir() if path.is_dir()] == [new["copy_name"]]
    assert new["copy_name"] != old["copy_name"]


def test_a_stopped_lab_is_shown_copied_and_started(lab, desk):
    desk.json("stop")
    assert not Path("/run/netns/provision-test-checkpoints").exists()
    status = desk.json("status")["status"]
    assert (status["state"], status["next_command"]) == ("stopped", "provision start")
    desk.json("checkpoint", "off")
    assert [save["name"] for save in desk.json("saves")["saves"]] == ["first", "off"]
    completing = {"_PROVISION_COMPLETE": "bash_complete", "COMP_WORDS": "provision rollback o", "COMP_CWORD": "2"}
    assert desk.run(env=completing) == "plain,off"
    desk.json("saves", "delete", "off", expect=4)
    desk.json("saves", "delete", "off", "--yes")
    assert "This lab has: first." in desk.json("rollback", "off", "--yes", expect=2)["error"]["message"]
    desk.json("start")
    assert desk.json("status")["status"]["state"] == "without a cluster"
    assert lab.sh("w1", "cat /var/kept") == "kept"


def test_the_machines_are_not_taken_from_under_another_run(lab, desk, tmp_path):
    with started("run", playbook(tmp_path, "touch /run/busy; sleep 60"), lab.inventory) as other:
        wait_for_file(lab, "/run/busy")
        assert desk.json("rollback", "first", "--yes", expect=1)["error"]["kind"] == "hosts-busy"
        other.kill()
    lab.sh("all", "pkill -x sleep || true")


def test_nothing_is_destroyed_unasked_under_other_host_names_or_for_a_lab_that_was_only_found(lab, desk):
    renamed = lab.variant("renamed.yml", "[cp1]\nworkers: [w1]", "[master]")
    for refused in (renamed.json("destroy", expect=4), desk.json("sandbox", "down", expect=4)):
        assert "the machines cp1, w1" in refused["error"]["message"]
        assert "the checkpoints first" in refused["error"]["message"]
    desk.json("sandbox", "down", "w1", expect=4)


def test_status_shows_the_rest_beside_a_host_that_cannot_be_read(lab, desk):
    lab.put("w1", "/usr/local/bin/nproc", b"#!/bin/sh\nkill -9 0\n")  # It ends the script that reads the facts.
    try:
        machines = desk.json("status")["status"]["machines"]
    finally:
        lab.sh("w1", "rm /usr/local/bin/nproc")
    assert [machine["state"] for machine in machines] == ["running", "unreachable"]


def test_ssh_gives_a_real_terminal_and_its_config_serves_openssh(desk, tmp_path):
    shell = pexpect.spawn(sys.executable, ["-m", "provision", "ssh", "w1"], cwd=desk.folder, encoding="utf-8")
    shell.expect(r"lab@w1:.*\$ ")
    shell.setwinsize(31, 97)
    shell.sendline("until [ $(stty size | tr ' ' x) = 31x97 ]; do sleep 0.1; done; echo re$((1))sized; sleep 600")
    shell.expect("re1sized")
    shell.sendintr()
    shell.expect(r"lab@w1:.*\$ ")
    shell.sendline("exit 7")
    shell.expect(pexpect.EOF)
    assert shell.wait() == 7
    assert desk.run("ssh", input="hostname").splitlines()[-1] == "cp1"  # After the message of the day.

    (tmp_path / "config").write_text(desk.run("ssh-config"))
    said = subprocess.run(["ssh", "-nF", tmp_path / "config", "w1", "hostname"], capture_output=True)
    assert (said.stdout, said.stderr) == (b"w1\n", b"")
