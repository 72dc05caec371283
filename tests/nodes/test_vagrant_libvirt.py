"""A student's first day: `provision init`, then `vagrant up`, with no box. The machine is emulated, and slow."""

import json
import time

import pytest
import yaml
from cloud_image import SWAP, publish_cloud_image
from libvirt_provider import SITE_URL, libvirt_provider
from running import needs_vagrant, proven

from provision.model.upstream import NEWEST_IN_SANDBOX

pytestmark = [needs_vagrant, pytest.mark.long, pytest.mark.vagrant_vm]

HOUR = 3600
IDENTITY = "cat /etc/machine-id /etc/ssh/ssh_host_ed25519_key.pub"


@pytest.fixture(scope="module")
def computer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libvirt")
    with libvirt_provider(folder / "home", folder / "site") as computer:
        publish_cloud_image(folder / "site", folder)
        yield computer


@pytest.fixture
def lab(computer, tmp_path):
    (folder := tmp_path / "my lab").mkdir()
    yield folder
    computer.run(folder, "vagrant", "destroy", "--force")


def init(computer, lab, workers):
    """Only what the sandbox cannot serve is changed, and the number of workers."""
    computer.run(lab, "provision", "init")
    file = lab / "inventory.yml"
    settings = yaml.safe_load(file.read_text()) | yaml.safe_load(computer.settings)
    settings["cluster"] |= {"kubernetes": str(NEWEST_IN_SANDBOX), "cni": "bridge"}
    settings["mirrors"]["cloud_images"] = SITE_URL
    settings["kubeadm"] = {"ClusterConfiguration": settings["kubeadm"]["ClusterConfiguration"]}  # etcd's true tag.
    settings["workers"] = {name: settings["workers"][name] for name in workers}
    file.write_text(yaml.safe_dump(settings))


def on(computer, lab, host, command):
    return computer.run(lab, "provision", "exec", ".", host, "--", command).strip()


def test_init_and_vagrant_up_end_in_a_proven_cluster_that_is_rolled_back_stopped_and_started(computer, lab):
    init(computer, lab, workers=[])
    assert "no installed boxes" in computer.run(lab, "vagrant", "box", "list")
    said = computer.run(lab, "vagrant", "up", timeout=HOUR)
    assert "Making a box for libvirt" in said
    assert "The cluster lab works" in said
    assert on(computer, lab, "cp1", "tail -n +2 /proc/swaps") == ""
    on(computer, lab, "cp1", f"journalctl --dmesg --grep 'Adding .* swap on {SWAP}'")
    assert on(computer, lab, "cp1", "grep -cE '^(br_netfilter|overlay) ' /proc/modules") == "2"
    assert " Ready " in computer.run(lab, "vagrant", "ssh", "-c", "kubectl get nodes")
    verified = json.loads(computer.run(lab, "sh", "-c", "provision verify . --json 2> /dev/null"))
    assert proven(verified)
    assert [node["node_ip"] for node in verified["cluster"]["nodes"]] == ["192.168.56.10"]
    live_with_it(computer, lab)


def live_with_it(computer, lab):
    def run(*words, **options):
        return computer.run(lab, "provision", *words, timeout=HOUR, **options)

    run("kubectl", "create", "configmap", "kept")
    run("ssh", "cp1", "--", "echo kept > mark")
    assert "returns the machines to this state" in run("checkpoint", "evening")
    assert "provision-evening-" in computer.run(lab, "vagrant", "snapshot", "list")
    run("kubectl", "delete", "configmap", "kept")
    run("exec", "cp1", "--", "rm -rf /home/vagrant/mark /etc/kubernetes; dpkg --purge --force-all kubeadm; sync")
    assert "The cluster lab works" in run("rollback", "evening", "--yes")
    assert run("ssh", "cp1", "--", "cat mark; command -v kubeadm").split() == ["kept", "/usr/bin/kubeadm"]
    run("kubectl", "get", "configmap", "kept")

    run("stop")
    assert "shutoff" in computer.run(lab, "vagrant", "status")
    assert "The lab lab is stopped." in run("status")
    assert "The cluster lab works" in run("start")
    run("exec", "cp1", "--", "timedatectl set-ntp false || true; date -s '-5 minutes'")  # As after a laptop's sleep.
    assert "[clock-skew]" in run("start")
    assert abs(int(run("ssh", "cp1", "--", "date +%s")) - time.time()) < 60

    run("saves", "delete", "evening", "--yes")
    assert "provision-evening-" not in computer.run(lab, "vagrant", "snapshot", "list")
    run("destroy", "--yes")
    assert "not created" in computer.run(lab, "vagrant", "status")


def test_machines_of_one_box_differ_and_stay_themselves(computer, lab):
    init(computer, lab, workers=["w1"])
    computer.run(lab, "vagrant", "up", "--no-provision", timeout=HOUR)
    first, second = (on(computer, lab, host, IDENTITY) for host in ("cp1", "w1"))
    assert first.split()[0] != second.split()[0]
    assert first.split()[2] != second.split()[2]
    assert int(on(computer, lab, "w1", "df --output=size --block-size=1G / | tail -n 1")) >= 35

    computer.run(lab, "vagrant", "halt", "w1")
    computer.run(lab, "vagrant", "up", "--no-provision", "w1", timeout=HOUR)
    on(computer, lab, "w1", "cloud-init status --wait")
    assert on(computer, lab, "w1", f"hostname; {IDENTITY}") == f"w1\n{second}"
    on(computer, lab, "cp1", "ping -c 1 192.168.56.11")
