"""The repository's Vagrantfile, as real Vagrant reads it. No machine is started."""

import json
import os
import shutil
import subprocess

import pytest
from recorded import ROOT
from running import needs_vagrant, provision, provision_json

pytestmark = needs_vagrant

DESCRIBE = """
require "json"
require "vagrant"
file = Vagrant::Environment.new.vagrantfile
puts(file.machine_names.to_h do |name|
  vm = file.machine_config(name, :virtualbox, nil, nil, false)[:config].vm
  size = vm.get_provider_config(:virtualbox).customizations.map { |_, words| words.last(2).join(" ") }
  ip = vm.networks.assoc(:private_network).last[:ip]
  [name, { machine: [vm.hostname, ip, *size], box: [vm.box, vm.box_version, *vm.box_url], providers: vm.__providers }]
end.to_json)
"""


@pytest.fixture
def lab(tmp_path):
    provision("init", tmp_path / "my lab")
    return tmp_path / "my lab"


def run(folder, *command, **env):
    return subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True, timeout=120)


def described(folder, **env):
    done = run(folder, "ruby", "-e", DESCRIBE, **env)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_repository_validates(tmp_path):
    shutil.copy(ROOT / "Vagrantfile", tmp_path)
    shutil.copytree(ROOT / "inventories", tmp_path / "inventories")
    shutil.copy(ROOT / "inventories/machines.yml", tmp_path / "inventory.yml")  # As the README has a user write.
    done = run(tmp_path, "vagrant", "validate", "--ignore-provider")
    assert (done.returncode, done.stderr) == (0, "")
    machines = described(tmp_path)
    assert list(machines) == ["cp1", "w1", "w2"]
    assert machines["w2"] == {
        "machine": ["w2", "192.168.56.12", "--cpus 1", "--memory 1536"],
        "box": ["bento/ubuntu-24.04", None],
        "providers": ["virtualbox", "libvirt", "vmware_desktop", "parallels"],
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_bare_names_get_sizes_and_free_addresses(lab, encoding):
    text = "# 실습\nmachines: vagrant\ncontrol_planes: [boss]\n"
    text += "workers:\n  boss:\n  w_1: {node_ip: 192.168.56.10, cpus: 3}\n"
    (lab / "inventory.yml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert {name: found["machine"] for name, found in described(lab, LC_ALL="C").items()} == {
        "boss": ["boss", "192.168.56.11", "--cpus 2", "--memory 2048"],
        "w_1": ["w-1", "192.168.56.10", "--cpus 3", "--memory 1536"],
    }


def test_the_box_can_be_overridden(lab):
    box = "vagrant: {box: course, box_version: 1.2.0, box_url: boxes/all.json}"
    (lab / "inventory.yml").write_text(f"machines: vagrant\n{box}\ncontrol_planes: [cp1]\n")
    assert described(lab)["cp1"]["box"] == ["course", "1.2.0", str(lab / "boxes/all.json")]
    mine = described(lab, PROVISION_BOX="mine", PROVISION_BOX_URL="https://example.org/arm.box")
    assert mine["cp1"]["box"] == ["mine", None, "https://example.org/arm.box"]


def test_a_broken_inventory_stops_vagrant_with_its_name(lab):
    (lab / "inventory.yml").write_text("machines: vagrant\nworkers:\n\tw1:\n")
    done = run(lab, "vagrant", "status")
    assert done.returncode == 1
    assert f"Cannot read {lab}/inventory.yml" in done.stderr


def test_a_broken_vagrantfile_is_reported_in_vagrants_words(tmp_path):
    (tmp_path / "Vagrantfile").write_text("Vagrant.configure('2') do |config|\n")
    assert "There is a syntax error" in provision_json("up", tmp_path, expect=2)["error"]["message"]
