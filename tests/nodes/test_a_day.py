"""A day with a lab, from `init` to `destroy`, and a new lab from its exported save. No INVENTORY is typed."""

import stat
import sys

import pexpect
import pytest
from everyday import WEB, Desk, fetched
from running import proven, provision_json

from provision.addons.local_path import FOLDER

pytestmark = pytest.mark.long

VOLUME = f"{FOLDER}/homework"
ON_A_VOLUME = WEB.replace("emptyDir: {}", "persistentVolumeClaim: {claimName: homework}") + (
    f"""---
apiVersion: v1
kind: PersistentVolume
metadata: {{name: homework}}
spec:
  capacity: {{storage: 1Mi}}
  accessModes: [ReadWriteOnce]
  hostPath: {{path: {VOLUME}, type: DirectoryOrCreate}}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{{matchExpressions: [{{key: kubernetes.io/hostname, operator: In, values: [w1]}}]}}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{name: homework}}
spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Mi}}}}, volumeName: homework}}
"""
)


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    inventory, _ = provision_json("init", (folder := tmp_path_factory.mktemp("test-day")), "--machines", "sandbox")[
        "files"
    ]
    desk = Desk.below(folder / "inventory.yml")
    try:
        assert desk.json("status")["status"]["state"] == "not created"
        assert proven(desk.json("up"))
        desk.write("web.yml", ON_A_VOLUME)
        desk.run("kubectl", "apply", "-f", "web.yml")
        desk.run("kubectl", "rollout", "status", "deployment/web")
        desk.run("kubectl", "exec", "-i", "deployment/web", "--", "tee", "/data/answer", input="42")
        yield desk
    finally:
        provision_json("destroy", inventory, "--yes")


def states(desk):
    status = desk.json("status")["status"]
    return status["state"], [(machine["state"], machine["node"]) for machine in status["machines"]]


def test_a_wrecked_node_comes_back_and_the_lab_sleeps_and_wakes(desk):
    assert states(desk) == ("running", [("running", "Ready")] * 3)
    shell = pexpect.spawn(sys.executable, ["-m", "provision", "ssh"], cwd=desk.folder, encoding="utf-8", timeout=60)
    shell.expect(r"lab@cp1:.*\$ ")
    shell.sendline("echo notes > mine; k get nodes; exit")
    shell.expect(r"w2 +Ready")
    assert shell.wait() == 0

    with desk.forwarding("web") as forwarded:
        assert fetched(forwarded, "answer") == "42"
        desk.json("checkpoint", "morning")
        desk.run("kubectl", "delete", "service", "web")
        desk.sh("w1", f"dpkg --purge --force-all kubelet kubeadm containerd; rm -rf /etc/kubernetes {VOLUME}")
        desk.sh("cp1", "rm /home/lab/mine")
        assert states(desk) == ("not healthy", [("running", "Ready"), ("running", "not joined"), ("running", "Ready")])
        assert proven(desk.json("rollback", "morning", "--yes"))
        assert desk.run("ssh", "cp1", "--", "cat", "mine") == "notes"
        assert desk.sh("w1", "dpkg --verify kubelet kubeadm containerd; ls /etc/kubernetes/kubelet.conf")
        assert fetched(forwarded, "answer") == "42"

        desk.json("stop")
        assert states(desk) == ("stopped", [("stopped", None)] * 3)
        assert proven(desk.json("start"))
        assert fetched(forwarded, "answer") == "42"


def test_start_renews_the_certificates_that_expired_while_the_lab_was_off(desk):
    desk.json("break", "kubelet-client-cert-expired", "--host", "cp1", "--yes")
    desk.json("break", "control-plane-certs-expired", "--yes")
    status = desk.json("status")["status"]
    assert (status["state"], status["next_command"]) == ("not healthy", "provision doctor")
    assert "certificates have expired" in status["problems"]
    desk.json("stop")
    started = desk.json("start")
    assert proven(started)
    assert {one["code"] for one in started["repaired"]} == {
        "control-plane-certs-expired",
        "kubelet-client-cert-expired",
    }
    assert "web" in desk.run("kubectl", "get", "services")


def test_after_destroy_an_exported_save_brings_all_back_on_new_nodes(desk):
    identity = desk.sh("w1", "cat /etc/machine-id")
    desk.json("save", "evening")
    desk.json("saves", "export", "evening")
    assert stat.S_IMODE((desk.folder / "evening.save").stat().st_mode) == 0o600
    assert "earlier export" in desk.json("saves", "export", "evening", expect=4)["error"]["message"]
    desk.json("destroy", "--yes")
    assert states(desk) == ("not created", [("not created", None)] * 3)
    inventory = desk.folder.parent / "inventory.yml"
    inventory.write_text(inventory.read_text().replace("w1:\n  w2:", "w2:\n  w1:"))  # Each still gets its address.

    assert proven(desk.json("restore", "evening.save"))
    assert desk.sh("w1", "cat /etc/machine-id") != identity
    with desk.forwarding("web") as forwarded:
        assert fetched(forwarded, "answer") == "42"

    desk.run("kubectl", "delete", "service", "web")
    assert "evening.save" in desk.json("restore", "evening.save", expect=4)["error"]["message"]
    assert proven(desk.json("restore", "evening.save", "--yes"))
    desk.run("kubectl", "get", "service", "web")
    assert [save["name"] for save in desk.json("saves")["saves"]] == ["evening", "auto-1"]
    desk.json("saves", "delete", "evening", "--yes")
    assert desk.sh("all", "test ! -e /var/lib/provision/saves/evening") == ""
