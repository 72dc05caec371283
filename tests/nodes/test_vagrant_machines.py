"""Real Vagrant boots real machines."""

import json
import os
import re
from pathlib import Path

import pytest
from docker_provider import PRIVATE, PROGRAMS, docker_provider
from running import needs_vagrant, proven

from provision.model.upstream import NEWEST_IN_SANDBOX

pytestmark = [needs_vagrant, pytest.mark.long]

LIKE_LIBVIRT = {"NO_FORWARDED_PORT": "1"}
THEIR_VAGRANTFILE = f"""
puts "Welcome, class: 1700000000 students,and,commas"
print "A plugin is out of date"
Vagrant.configure("2") do |config|
  %w[NAMES].each_with_index do |name, index|
    config.vm.define name, autostart: name != "nfs" do |machine|
      machine.vm.hostname = "host#{{index}}"
      machine.vm.network "private_network", ip: "{PRIVATE}.#{{20 + index}}"
    end
  end
end
"""


@pytest.fixture(scope="module")
def computer(tmp_path_factory):
    with docker_provider(tmp_path_factory.mktemp("vagrant")) as provider:
        yield provider


@pytest.fixture
def folder(computer, tmp_path):
    (project := tmp_path / "my läb, 1").mkdir()
    yield project
    computer.run(project, "sh", "-c", "docker ps --all --quiet | xargs -r docker rm --force --volumes")


def runs_of_up():
    return len(list(Path(os.environ["XDG_STATE_HOME"]).rglob("*-up.log")))


def result(computer, folder, *arguments, expect=0):
    return json.loads(
        computer.run(folder, "sh", "-c", 'provision "$@" --json 2> /dev/null', "sh", *arguments, expect=expect)
    )


def addresses(result):
    return {node["name"]: node["node_ip"] for node in result["cluster"]["nodes"]}


def test_vagrant_up_alone_ends_in_a_proven_cluster(computer, folder):
    computer.run(folder, "provision", "init")
    inventory = folder / "inventory.yml"
    text = inventory.read_text().replace("192.168.56", PRIVATE).replace("calico", "bridge")
    text = re.sub(r'kubernetes: "[\d.]+"', f'kubernetes: "{NEWEST_IN_SANDBOX}"', text) + computer.settings
    inventory.write_text(text)
    before = runs_of_up()
    assert "validated successfully" in computer.run(folder, "vagrant", "validate")
    assert "Run `vagrant up`." in computer.run(folder, "provision", "verify", ".", expect=3)
    assert "Run: vagrant up w1 w2" in computer.run(folder, "vagrant", "up", "cp1")
    assert runs_of_up() == before

    assert "The cluster lab works" in computer.run(folder, "vagrant", "up")
    assert runs_of_up() == before + 1
    assert computer.run(folder, "vagrant", "ssh", "-c", "kubectl get nodes").count(" Ready ") == 3
    verified = result(computer, folder, "verify", "inventory.yml")
    assert proven(verified)
    assert addresses(verified) == {"cp1": f"{PRIVATE}.10", "w1": f"{PRIVATE}.11", "w2": f"{PRIVATE}.12"}

    computer.run(folder, "vagrant", "up", "--no-provision")
    assert runs_of_up() == before + 1
    inventory.write_text(text.replace("cni: bridge", "cni: weave"))
    assert "not 'weave'" in computer.run(folder, "vagrant", "up", expect=2)
    bare = {"PATH": f"{PROGRAMS}/usr/bin:/usr/bin:/bin"}
    assert "not on your PATH" in computer.run(folder, "vagrant", "up", env=bare, expect=1)


def test_any_project_needs_no_inventory(computer, folder):
    (folder / "Vagrantfile").write_text(THEIR_VAGRANTFILE.replace("NAMES", "nfs kworker1 kmaster"))
    computer.run(folder, "vagrant", "up", env=LIKE_LIBVIRT)
    shown = computer.run(folder, "provision", "inventory", ".")
    assert "control plane kmaster; worker kworker1" in shown
    assert re.search(r"nfs +left alone", shown)
    planned = result(computer, folder, "plan", ".", "--cni", "bridge", "--kubernetes", NEWEST_IN_SANDBOX)
    assert addresses(planned) == {"kmaster": f"{PRIVATE}.22", "kworker1": f"{PRIVATE}.21"}

    computer.run(folder, "vagrant", "halt", "kworker1")
    error = result(computer, folder, "up", ".", expect=3)["error"]
    assert error["hosts"] == ["kworker1"]
    assert "Run `vagrant up kworker1`." in error["message"]
    assert computer.run(folder, "provision", "exec", ".", "kmaster", "--", "hostname") == "host2\n"


def test_a_new_machine_may_have_a_new_host_key_and_the_same_one_may_not(computer, folder):
    (folder / "Vagrantfile").write_text(THEIR_VAGRANTFILE.replace("NAMES", "only"))
    seen = []
    for _ in range(2):
        computer.run(folder, "vagrant", "destroy", "--force")
        computer.run(folder, "vagrant", "up", env=LIKE_LIBVIRT)
        key = computer.run(folder, "provision", "exec", ".", "only", "--", "cat /etc/ssh/ssh_host_ed25519_key.pub")
        seen.append((result(computer, folder, "inventory", ".")["control_planes"], key))
    assert seen[0][0] == seen[1][0] and seen[0][1] != seen[1][1]
    renew = "rm /etc/ssh/ssh_host_*; ssh-keygen -A; systemctl restart ssh"
    computer.run(folder, "provision", "exec", ".", "only", "--", renew)
    assert "has changed" in computer.run(folder, "provision", "exec", ".", "only", "--", "true", expect=255)


def test_unclear_roles_are_asked_about_and_init_settles_them(computer, folder):
    (folder / "Vagrantfile").write_text(THEIR_VAGRANTFILE.replace("NAMES", "vm1 vm2"))
    guess = "The guess: control plane vm1; worker vm2."
    assert guess in result(computer, folder, "up", ".", expect=2)["error"]["message"]
    on_a_terminal = ("script", "--quiet", "--return", "--command", "provision up .", "/dev/null")
    assert guess in computer.run(folder, *on_a_terminal, input="n\n", expect=2)
    assert "is not created" in computer.run(folder, *on_a_terminal, input="y\n", expect=3)

    computer.run(folder, "provision", "init")
    assert result(computer, folder, "up", ".", expect=3)["error"]["hosts"] == ["vm1", "vm2"]
    (folder / "inventory.yml").write_text("machines: vagrant\ncontrol_planes: [vm_1]\n")
    assert "line 2: the Vagrantfile has no machine vm_1. Did you mean vm1?" in computer.run(
        folder, "provision", "up", ".", expect=2
    )
