"""The oldest Kubernetes, built by copies of provision that were installed outside the checkout."""

import subprocess
import sys
import zipfile

import pytest
from loop import assert_healthy
from recorded import ROOT
from running import proven, provision_json, sandbox

INVENTORY = "cluster: {name: test-old, kubernetes: 1.24, cni: bridge}\ncontrol_planes: [cp1]\nworkers: [cp1, w1]\n"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with sandbox(tmp_path_factory.mktemp("old"), INVENTORY) as machines:
        yield machines


def installed(folder, requirement):
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    subprocess.run([folder / "venv/bin/pip", "install", "--quiet", "--no-compile", requirement], check=True)
    return {"program": [folder / "venv/bin/provision"], "cwd": folder}


@pytest.fixture(scope="module")
def wheel_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def test_a_wheel_has_every_file_of_the_package_and_the_playbooks(wheel_file):
    tracked = subprocess.check_output(["git", "ls-files", "provision", "playbooks"], cwd=ROOT, text=True).split()
    wanted = {name if name.startswith("provision/") else f"provision/{name}" for name in tracked}
    with zipfile.ZipFile(wheel_file) as wheel:
        assert {*wanted, "provision/Vagrantfile", "provision/inventories/vagrant.yml"} - set(wheel.namelist()) == set()


@pytest.mark.long
def test_a_wheel_builds_1_24_and_removes_both_taints(lab, wheel_file, tmp_path):
    wheel = installed(tmp_path, wheel_file)
    assert len(provision_json("init", "lab", **wheel)["files"]) == 3
    result = lab.json("up", **wheel)
    assert proven(result)
    node = lab.get("node cp1")
    assert node["status"]["nodeInfo"]["kubeletVersion"].startswith("v1.24.")
    assert "taints" not in node["spec"]
    assert_healthy(lab, "1-24")


@pytest.mark.long
def test_up_works_from_a_git_url(lab, tmp_path):
    assert proven(lab.json("up", **installed(tmp_path, f"git+{ROOT.as_uri()}")))


@pytest.mark.long
def test_a_rebuild_changes_the_version_and_restore_takes_it_back(lab):
    result = lab.json("up", "--rebuild", "--yes", "--kubernetes", "1.34")
    assert proven(result)
    assert {node["status"]["nodeInfo"]["kubeletVersion"][:6] for node in lab.get("nodes")["items"]} == {"v1.34."}
    assert lab.sh("w1", "apt-mark showhold").split() == ["kubeadm", "kubectl", "kubelet"]
    assert proven(lab.json("restore", "--yes"))
    assert {node["status"]["nodeInfo"]["kubeletVersion"][:6] for node in lab.get("nodes")["items"]} == {"v1.24."}
