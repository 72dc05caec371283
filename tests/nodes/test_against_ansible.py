"""Ansible runs each play on one node and provision on another, and both have to end the same.

The suite compares with what Ansible did when it was recorded. `make test-ansible` runs Ansible itself, and with
PROVISION_TEST_RECORD=1 keeps what it did.
"""

import json
import os
import shutil
from dataclasses import replace

import pytest
from plays import PLAYS, Contest, random_edits, serve
from running import sandbox

from provision import Lab

RECORDED = PLAYS / "ansible.json"
PACKAGES = "[python3, python3-apt, unzip, tree, gpg-agent]"
LOGINS_TOUCH = "-path /run -o -path /var/log -o -path /tmp -o -path /var/tmp"
EVERYTHING = f"find / -xdev \\( {LOGINS_TOUCH} \\) -prune -o -printf '%p %C@\\n' | sort"
LIVE = pytest.param(True, id="live", marks=[pytest.mark.long, pytest.mark.ansible])


@pytest.fixture(scope="module", params=[pytest.param(False, id="recorded"), LIVE])
def is_live(request):
    return request.param


@pytest.fixture(scope="module")
def contest(tmp_path_factory, is_live):
    folder = tmp_path_factory.mktemp("plays")
    text = "cluster: {name: test-plays}\n"
    text += f"sandbox: {{debian: 12, files: {serve(folder / 'served')}, packages: {PACKAGES}}}\n"
    with sandbox(folder, f"{text}control_planes: [helper]\nworkers: [ours, theirs]\n") as machines:
        if is_live:
            python = "apt-get install --yes --no-install-recommends python3-apt"
            machines.sh("theirs,helper", f"apt-get update; {python}; rm /var/lib/apt/lists/*_*")
        yield Contest(machines, folder / "served")
        assert not machines.attempt("ours", "command -v python3").ok


@pytest.fixture(scope="module")
def expected(is_live):
    """Gets a name and a function that asks Ansible."""
    recorded = json.loads(RECORDED.read_text()) if RECORDED.exists() else {}

    def answer(name, ask):
        if is_live:
            recorded[name] = ask()
        return recorded[name]

    yield answer
    if is_live and os.environ.get("PROVISION_TEST_RECORD"):
        parts = (f'"{name}": [\n' + ",\n".join(map(json.dumps, rows)) + "\n]" for name, rows in recorded.items())
        RECORDED.write_text("{\n" + ",\n".join(parts) + "\n}\n")


def assert_same_state(contest, expected, name):
    def without_versions(lines):  # Debian may have updated a package since the recording.
        return [line.rpartition(" ")[0] if line.startswith(("ii ", "hi ")) else line for line in lines]

    assert without_versions(contest.state("ours")) == expected(name, lambda: without_versions(contest.state("theirs")))


@pytest.mark.parametrize("play", ["language.yml", "files.yml", "system.yml"])
def test_a_play_does_the_same_twice(contest, expected, play):
    theirs = [expected(f"{play} {turn}", lambda: contest.theirs(play)) for turn in ("first", "second")]
    assert [*contest.ours(play), *contest.ours(play)] == [*theirs[0], *theirs[1]]


def test_both_nodes_end_alike(contest, expected):
    assert_same_state(contest, expected, "state")


def test_a_check_changes_nothing_and_predicts_the_run(contest, expected):
    before = contest.machines.sh("ours", EVERYTHING), contest.state("ours")
    predicted = contest.ours("check.yml", check=True)
    assert (contest.machines.sh("ours", EVERYTHING), contest.state("ours")) == before
    theirs = expected("check.yml checked", lambda: contest.theirs("check.yml", check=True))
    done = expected("check.yml run", lambda: contest.theirs("check.yml"))
    assert contest.ours("check.yml") == done
    for ours, ansibles, real in zip(predicted, theirs, done, strict=True):
        assert ours == real or ours[1] == ansibles[1] == "skipped"


def test_a_reboot_is_waited_for(contest, expected):
    assert contest.ours("reboot.yml") == expected("reboot.yml", lambda: contest.theirs("reboot.yml"))
    assert_same_state(contest, expected, "state after the reboot")


def test_a_limit_leaves_the_other_hosts_alone_and_a_delegate_is_still_reached(contest, tmp_path):
    task = "{copy: {dest: '/root/{{ inventory_hostname }}', content: a}, delegate_to: helper}"
    (tmp_path / "play.yml").write_text(f"- {{hosts: workers, tasks: [{task}]}}")
    result = contest.machines.json(f"run {tmp_path / 'play.yml'}", "--limit", "ours")
    assert (list(result["recap"]), contest.machines.sh("helper", "ls /root")) == (["ours"], "ours")


def test_a_file_that_the_facts_include_is_checked_before_any_change(contest, tmp_path):
    (tmp_path / "Debian.yml").write_text("- deb822_repository: {name: a}")
    tasks = "[shell: touch /root/ran, include_tasks: '{{ ansible_os_family }}.yml']"
    (tmp_path / "play.yml").write_text(f"- {{hosts: ours, tasks: {tasks}}}")
    result = contest.machines.json(f"run {tmp_path / 'play.yml'}", expect=2)
    assert "Debian.yml, line 1: there is no task deb822_repository" in result["error"]["message"]
    assert "ansible-playbook" in result["error"]["message"] and result["changes"] == []


@pytest.mark.long
@pytest.mark.ansible
def test_random_edits_of_text_end_the_same(contest, is_live, tmp_path):
    if not is_live:
        pytest.skip("needs Ansible itself")
    play = tmp_path / "edits.yml"
    play.write_text(random_edits(int(os.environ.get("PROVISION_TEST_SEED", 1)), 150))
    for _ in range(2):
        ours, theirs = contest.ours(play), contest.theirs(play)
        texts = [
            contest.machines.sh(node, "cd /srv/plays/edits; grep -r ^ | sort -s -t : -k 1,1n")
            for node in ("ours", "theirs")
        ]
        assert (ours, texts[0].split("\n")) == (theirs, texts[1].split("\n"))
    assert contest.state("ours") == contest.state("theirs")


@pytest.mark.long
@pytest.mark.ansible
def test_the_exported_inventory_answers_ansibles_ping(contest, is_live):
    if not is_live:
        pytest.skip("needs Python on the nodes")
    assert contest.ansible("ansible", "all:!ours", "-m", "ping").stdout.count('"ping": "pong"') == 2


@pytest.mark.long
@pytest.mark.ansible
def test_so_does_that_of_ssh_machines_behind_a_jump_host(contest, is_live, tmp_path):
    if not is_live:
        pytest.skip("needs Python on the nodes")
    (gate,) = Lab.load(contest.machines.inventory).hosts("ours")
    key = shutil.copy(gate.key, tmp_path / "the gate's key")
    jump = [{"address": gate.address, "user": gate.user, "key": str(key)}]
    behind = replace(contest, machines=contest.machines.as_own_machines("behind.yml", jump=jump))
    said = behind.ansible(
        "ansible", "theirs", "-m", "command", "-a", "printenv SSH_CLIENT", ANSIBLE_SSH_ARGS="-C"
    ).stdout
    assert said.splitlines()[1].split()[0] == gate.address
