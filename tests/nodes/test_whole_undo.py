"""A restore brings back all that makes a node, and a repair lasts. Each test starts where the last one ended."""

import json

import pytest
from loop import repaired
from running import eventually, proven, sandbox

from provision.model.upstream import PROBE_IMAGE

pytestmark = pytest.mark.long

INVENTORY = "cluster: {name: test-undo, cni: bridge}\ncontrol_planes: [cp1]\nworkers: [w1]\n"
SAVES = "/var/lib/provision/saves"
FOLDER = "/opt/local-path-provisioner/pvc-1_default_notes"
# As local-path makes them, and one of another kind. The pod writes a line to two files in turn, as a database would.
VOLUMES = f"""\
apiVersion: v1
kind: PersistentVolume
metadata: {{name: pvc-1, annotations: {{pv.kubernetes.io/provisioned-by: rancher.io/local-path}}}}
spec:
  capacity: {{storage: 1Mi}}
  accessModes: [ReadWriteOnce]
  hostPath: {{path: {FOLDER}, type: DirectoryOrCreate}}
  nodeAffinity:
    required: {{nodeSelectorTerms: [matchExpressions: [{{key: kubernetes.io/hostname, operator: In, values: [w1]}}]]}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {{name: shared}}
spec: {{capacity: {{storage: 1Mi}}, accessModes: [ReadOnlyMany], nfs: {{server: nfs.test, path: /}}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{name: notes}}
spec: {{accessModes: [ReadWriteOnce], volumeName: pvc-1, resources: {{requests: {{storage: 1Mi}}}}}}
---
apiVersion: v1
kind: Pod
metadata: {{name: writer}}
spec:
  terminationGracePeriodSeconds: 0
  volumes: [{{name: notes, persistentVolumeClaim: {{claimName: notes}}}}]
  containers:
    - name: writer
      image: {PROBE_IMAGE}
      command: [sh, -c, "cd /notes; while true; do echo >> a; echo >> z; usleep 2000; done"]
      volumeMounts: [{{name: notes, mountPath: /notes}}]
"""
SETTINGS = """\
apt-mark showhold; kubectl version --client; systemctl is-enabled kubelet
cat /etc/default/kubelet /etc/containerd/config.toml; systemctl cat kubelet containerd
pgrep -a kubelet | cut -d ' ' -f 2-
"""
SPOIL = """\
echo KUBELET_EXTRA_ARGS=--max-pods=9 > /etc/default/kubelet; echo '# Edited.' >> /etc/containerd/config.toml
echo 'Environment=EDITED=1' >> /usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf
for unit in kubelet containerd; do
    mkdir -p /etc/systemd/system/$unit.service.d
    printf '[Service]\\nEnvironment=ADDED=1\\n' > /etc/systemd/system/$unit.service.d/added.conf
done
apt-mark unhold kubeadm kubelet kubectl; apt-mark hold containerd; systemctl disable kubelet
"""
# Loaded at boot by a unit of the user's own, which knows nothing of other units.
FIREWALL = """\
iptables -t raw -F PREROUTING
iptables -t raw -A PREROUTING -p tcp --dport 10250 -m comment --comment "it's mine" -j DROP
nft -f - <<END
table inet mine { chain in { type filter hook input priority 0; tcp dport 10250 counter drop; }; }
END
"""
UNIT = "[Service]\nType=oneshot\nExecStart=sh /etc/my-firewall\n[Install]\nWantedBy=multi-user.target\n"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with sandbox(tmp_path_factory.mktemp("undo"), INVENTORY) as machines:
        machines.json("up")
        machines.put("cp1", "/root/volumes.yml", VOLUMES.encode())
        machines.sh("cp1", "kubectl apply -f /root/volumes.yml; kubectl wait --for=condition=Ready pod/writer")
        yield machines


def warned_of(result):
    return [note for note in result["notes"] if "does not hold the contents" in note]


def test_a_save_that_has_no_room_for_the_volumes_is_refused_before_it_starts(lab):
    lab.sh("w1", f"mkdir -p {SAVES}; mount -t tmpfs -o size=8m tmpfs {SAVES}; head -c 40M /dev/urandom > {FOLDER}/m")
    try:
        refused = lab.json("save", "large", expect=2)
    finally:
        lab.sh("w1", f"umount {SAVES}")
    assert f"w1: {SAVES} has 8 MB free, and needs 41 MB" in refused["error"]["message"]


def test_the_pods_go_on_when_the_copy_of_their_volumes_is_killed(lab):
    lab.put(
        "w1", "/usr/local/bin/tar", b'#!/bin/sh\ncase $* in *volumes.tar*) kill -9 $PPID ;; esac\nexec /bin/tar "$@"'
    )
    try:
        assert "save its volumes" in lab.json("save", "killed", expect=1)["error"]["message"]
    finally:
        lab.sh("w1", "rm /usr/local/bin/tar")
    lines = lab.sh("w1", f"wc -l < {FOLDER}/z")
    eventually(lambda: lab.sh("w1", f"wc -l < {FOLDER}/z") != lines, 20)


def test_settings_holds_programs_and_volumes_come_back(lab):
    lab.sh("w1", f"echo monday > '{FOLDER}/my day'; chown 1234:1234 '{FOLDER}/my day'")
    before = lab.sh("all", SETTINGS)
    lab.json("save", "monday")
    lines = [int(lab.sh("w1", f"tar -xOf {SAVES}/monday/volumes.tar .{FOLDER}/{name} | wc -l")) for name in "az"]
    assert lines[0] - lines[1] in (0, 1)  # Both are of one instant.
    eventually(lambda: int(lab.sh("w1", f"wc -l < {FOLDER}/z")) > lines[0])

    lab.sh("cp1", "kubectl delete pod/writer pvc/notes pv/pvc-1")
    lab.sh("w1", f"rm -r {FOLDER}; mkdir {FOLDER}; echo tuesday > {FOLDER}/later")
    lab.sh("all", SPOIL)
    lab.sh("cp1", "rm /usr/bin/kubectl")
    lab.sh("w1", "dpkg --remove kubectl")
    result = lab.json("restore", "monday", "--yes")
    assert proven(result)
    assert lab.sh("all", SETTINGS) == before
    assert lab.sh("w1", f"cd {FOLDER}; test ! -e later; cat 'my day'; stat -c %u 'my day'").split() == [
        "monday",
        "1234",
    ]
    assert lab.get("pvc notes")["status"]["phase"] == "Bound"
    assert ["the volume shared" in note for note in warned_of(result)] == [True]
    assert lab.sh("w1", f"tar -xOf {SAVES}/{result['save']}/volumes.tar .{FOLDER}/later") == "tuesday"
    assert lab.json("plan")["changes"] == []


def test_files_that_a_reset_left_are_replaced_only_with_consent_and_kept(lab):
    lab.sh("w1", f"echo wednesday > '{FOLDER}/my day'")
    lab.json("reset", "--yes")
    assert (
        "The files that they have now, on w1, are kept" in lab.json("restore", "monday", expect=4)["error"]["message"]
    )
    kept = lab.json("restore", "monday", "--yes")["save"]
    assert lab.sh("w1", f"cat '{FOLDER}/my day'") == "monday"
    assert lab.sh("w1", f"tar -xOf {SAVES}/{kept}/volumes.tar '.{FOLDER}/my day'") == "wednesday"


def test_a_save_of_version_1_restores_and_names_the_volume_that_is_gone(lab):
    record = json.loads(lab.sh("cp1", f"cat {SAVES}/monday/save.json"))
    nodes = {
        name: {key: node[key] for key in ("node_ip", "kubelet", "etcd_directory")}
        for name, node in record["nodes"].items()
    }
    for host in nodes:
        lab.put(host, f"{SAVES}/monday/save.json", json.dumps(record | {"version": 1, "nodes": nodes}).encode())
    lab.sh("all", f"rm -f {SAVES}/monday/settings.* {SAVES}/monday/volumes.*")
    lab.sh("cp1", "kubectl delete pod/writer pvc/notes pv/pvc-1; rm /usr/bin/kubectl")
    lab.sh("w1", f"rm -r {FOLDER}")
    result = lab.json("restore", "monday", "--yes", "--no-save")
    assert proven(result)
    assert "pvc-1 (claim default/notes). Its files are gone, so it starts empty." in warned_of(result)[0]


def test_a_repair_of_plain_iptables_and_nftables_lasts_through_a_reboot(lab):
    lab.put("w1", "/etc/my-firewall", FIREWALL.encode())
    lab.put("w1", "/etc/systemd/system/my-firewall.service", UNIT.encode())
    lab.sh("w1", "systemctl enable --now my-firewall")
    repaired(lab, "firewall-blocks-node-ports")
    rules = "iptables -t raw -S PREROUTING; nft --stateless list table inet mine"
    before = lab.sh("w1", rules)
    lab.json("sandbox reboot", "w1")
    assert proven(lab.json("verify", "--timeout", "90"))
    assert lab.sh("w1", rules) == before
