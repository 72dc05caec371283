"""`exercise test` on all of ours, and a student's way through an exercise and an exam. Two nodes, one minor behind."""

import json
import re
from pathlib import Path

import pytest
import yaml
from running import eventually, hand_built, has_manifests, proven, provision, provision_json, sandbox

from provision.exercises.format import Catalogue

pytestmark = [pytest.mark.long, pytest.mark.exercises]

ROUTER = "docker.io/cloudnativelabs/kube-router:test"
# It enforces NetworkPolicies on the bridge network, and does nothing else.
POLICIES = f"""\
{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: kube-router, namespace: kube-system}}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{name: kube-router}}
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}}
subjects: [{{kind: ServiceAccount, name: kube-router, namespace: kube-system}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {{name: kube-router, namespace: kube-system}}
spec:
  selector: {{matchLabels: {{provision-addon: policies}}}}
  template:
    metadata: {{labels: {{provision-addon: policies}}}}
    spec:
      hostNetwork: true
      serviceAccountName: kube-router
      tolerations: [{{operator: Exists}}]
      containers:
        - name: kube-router
          image: {ROUTER}
          args: [--run-router=false, --run-service-proxy=false, --enable-cni=false]
          securityContext: {{capabilities: {{add: [NET_ADMIN, NET_RAW]}}}}
"""


def settings(folder):
    """With as much as this computer can get."""
    lab = {
        "cluster": {"name": "test-exercises", "cni": "bridge", "kubernetes": "1.33"},
        "addons": {"ingress": {"gateway_api": has_manifests("ingress")}},
        "control_planes": ["cp1"],
        "workers": ["w1"],
    }
    if (images := hand_built("kube-router-image", or_else=Path("/nonexistent"))).exists():
        (folder / "policies.yml").write_text(POLICIES)
        lab |= {"sandbox": {"images": str(images)}, "manifests": ["policies.yml"]}
    return yaml.safe_dump(lab)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exercises")
    with sandbox(folder, settings(folder)) as machines:
        assert proven(machines.json("up"))
        yield machines


def test_an_exercise_keeps_its_secret_through_a_reboot_and_stop_puts_everything_back(lab, private_home):
    manifest, secret = "/etc/kubernetes/manifests/kube-scheduler.yaml", "schedular"
    before = lab.sh("cp1", f"cksum < {manifest}")  # What `exec` prints is logged.
    started = provision("exercise", "start", lab.inventory, "new-pods-wait", "--seed", "0", "--yes")
    assert started.returncode == 0
    assert lab.sh("cp1", f"kubectl create configmap stray >&2; grep -c 'sched.lar' {manifest}") == "1"
    lab.json("stop")
    runs = [
        started,
        provision("start", lab.inventory, "--timeout", "25"),
        provision("verify", lab.inventory, "--timeout", "10", "--json", "--timings"),
        provision("status", lab.inventory),
        provision("doctor", lab.inventory),
        provision("up", lab.inventory),
        provision("plan", lab.inventory),
        provision("exercise", "check", lab.inventory),
    ]
    assert [done.returncode for done in runs[1:3] + runs[4:]] == [1, 1, 4, 4, 4, 1]
    kept = "".join(file.read_text() for file in private_home.glob("state/provision/test-exercises-*/**/*.*"))
    told = "".join(done.stdout + done.stderr for done in runs)
    assert re.findall(f".*{secret}.*", told + kept) == []
    assert re.findall(".*scheduler.*", told) == []
    assert secret in json.dumps(lab.json("doctor", "--yes", "--no-probe", expect=1)["findings"])
    assert proven(lab.json("exercise stop", "--yes"))
    assert lab.sh("cp1", f"cksum < {manifest}") == before and not lab.attempt("cp1", "kubectl get configmap stray").ok
    assert lab.json("saves")["saves"] == []


def test_an_exam_has_no_help_and_ends_with_a_score_for_each_domain(lab, tmp_path):
    begun = lab.json("exercise exam", "--seed", "2", "--yes")
    assert len(begun["exercises"]) == 12 and lab.json("exercise exam")["exercises"] == begun["exercises"]
    for command in ("hint", "solution", "check"):
        assert "until it is handed in" in lab.json(f"exercise {command}", expect=2)["error"]["message"]
    assert "storage-class" in [one["id"] for one in begun["exercises"]]
    name = next(one["task"] for one in begun["exercises"] if one["id"] == "storage-class").split("`")[1]
    answer = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}}
    answer |= {"provisioner": "kubernetes.io/no-provisioner", "reclaimPolicy": "Retain"}
    lab.sh("cp1", f"echo '{json.dumps(answer)}' | kubectl create -f -")
    exam = lab.json("exercise exam", "--finish")["exam"]
    assert (exam["domains"].pop("storage"), set(exam["domains"].values()), exam["score"]) == (66, {0}, 6)
    lab.sh("cp1", f"kubectl delete storageclass {name}")
    for one in begun["exercises"]:  # None keeps another from being solved.
        lab.json("exercise solution", one["id"], "--apply")
    eventually(lambda: lab.json("exercise check", expect=None)["ok"])
    lab.json("exercise results", tmp_path / "me.json", "--name", "seat 1")
    (row,) = provision_json("exercise", "table", tmp_path / "me.json")["students"]
    assert (row["exam"], row["solved"], row["solved when told"]) == (6, 0, 12)
    lab.json("exercise stop")
    assert len(lab.get("namespaces")["items"]) == 5


def test_on_machines_of_ones_own_the_way_back_is_a_save(lab):
    own = lab.as_own_machines("own.yml")
    own.json("exercise start", "join-a-node", "--yes")
    assert [save["kind"] for save in own.json("saves")["saves"]] == ["save"]
    assert own.json("exercise check", expect=1)["exercises"][0]["score"] == 0
    own.json("exercise stop", expect=4)
    assert proven(own.json("exercise stop", "--yes"))
    assert lab.sh("cp1", "kubectl get nodes").count(" Ready ") == 2


def test_every_exercise_passes_its_test(lab):
    result = lab.json("exercise test", "--yes", "--seed", "0", timeout=3 * 3600, expect=None)
    assert [one["id"] for one in result["exercises"]] == Catalogue(None).ids
    assert [(one["id"], one["problem"]) for one in result["exercises"] if one["test"] == "failed"] == []
    if skipped := [one["id"] for one in result["exercises"] if one["test"] == "skipped"]:
        pytest.skip(f"all passed but {', '.join(skipped)}, which need builds; see docs/development/testing.md")
