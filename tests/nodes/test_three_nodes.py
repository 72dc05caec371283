"""One cluster of a control plane and two workers, from bare machines on."""

import base64
import http.client
import json
import re
import shlex
import ssl
import stat
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import yaml
from everyday import WEB, Desk, fetched
from loop import assert_healthy, diagnosed, repaired, whole_loop
from running import changes, eventually, proven, provision_json, sandbox

from provision import Lab
from provision.model.upstream import PROBE_IMAGE
from provision.tasks.cluster.kubeadm_patches import patient_patches

INVENTORY = """\
cluster: {name: test-three, cni: bridge}
sandbox: {debian: {w2: 12}}
kubeadm:
  KubeletConfiguration: {maxPods: 77}
manifests: [course.yml, lesson.yml]
control_planes: [cp1]
workers:
  w1:
  w2: {cpus: 1, memory: 1024, labels: {size: small}, taints: [slow:PreferNoSchedule]}
"""
# In an order that kubectl alone would refuse.
COURSE = f"""\
{{apiVersion: school.test/v1, kind: Course, metadata: {{name: basics, namespace: school}}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: courses.school.test}}
spec:
  group: school.test
  scope: Namespaced
  names: {{kind: Course, plural: courses}}
  versions: [{{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object}}}}}}]
---
{{apiVersion: v1, kind: ConfigMap, metadata: {{name: week, namespace: school}}, data: {{number: "1"}}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: server, namespace: school}}
spec:
  minReadySeconds: 3
  selector: {{matchLabels: {{app: server}}}}
  template:
    metadata: {{labels: {{app: server}}}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{{name: server, image: "{PROBE_IMAGE}", command: [sleep, "9999"]}}]
---
apiVersion: batch/v1
kind: Job
metadata: {{name: once, namespace: school}}
spec:
  ttlSecondsAfterFinished: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{{name: once, image: "{PROBE_IMAGE}", command: ["true"]}}]
---
{{apiVersion: v1, kind: Namespace, metadata: {{name: school}}}}
"""
LESSON = """\
{apiVersion: school.test/v1, kind: Course, metadata: {name: advanced, namespace: school}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: week, namespace: school}, data: {number: "2"}}
"""
FINGERPRINT = "find /etc /opt /usr/bin -type f -printf '%p %T@\\n' | sort | sha256sum"
PROCESSES = "pgrep -x 'containerd|kubelet|etcd|kube-.*|coredns' | xargs"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    with sandbox(tmp_path_factory.mktemp("three"), INVENTORY) as lab:
        lab.inventory.with_name("course.yml").write_text(COURSE)
        lab.inventory.with_name("lesson.yml").write_text(LESSON)
        lab.sh("w1", "ip route add 10.244.0.0/16 via 10.0.2.2")
        lab.sh("w2", "echo '/swap.img none swap sw 0 0' >> /etc/fstab")
        before = lab.sh("all", FINGERPRINT)
        refused = lab.json("up", "--pod-cidr", "10.244.0.0/16", expect=2)
        plan = lab.json("plan")
        untouched = lab.sh("all", FINGERPRINT) == before
        yield SimpleNamespace(lab=lab, refused=refused, plan=plan, untouched=untouched, up=lab.json("up"))


@pytest.fixture
def lab(built):
    return built.lab


def test_up_ends_in_a_proven_cluster_on_the_lab_addresses(built, lab):
    assert proven(built.up)
    addresses = {name: lab.address(name) for name in ("cp1", "w1", "w2")}
    assert {node["name"]: node["node_ip"] for node in built.up["cluster"]["nodes"]} == addresses
    nodes = {node["metadata"]["name"]: node["status"] for node in lab.get("nodes")["items"]}
    assert {name: status["addresses"][0]["address"] for name, status in nodes.items()} == addresses
    assert nodes["w1"]["nodeInfo"]["kubeletVersion"].startswith("v1.34.")
    assert [nodes["w2"]["capacity"][key] for key in ("pods", "cpu", "memory")] == ["77", "1", "1Gi"]


def test_an_overlapping_range_is_refused_and_the_default_moves(built):
    assert re.search(r"overlaps a route on w1.*10.245.0.0/16 is free", built.refused["error"]["message"])
    assert built.up["cluster"]["pod_cidr"] == "10.245.0.0/16"


def test_plan_changes_nothing_and_lists_what_up_then_does(built):
    assert built.untouched
    assert changes(built.plan) == changes(built.up) != []


def test_the_hosts_are_prepared(lab):
    assert lab.sh("w2", "apt-mark showhold").split() == ["kubeadm", "kubectl", "kubelet"]
    assert lab.sh("w2", "tail -n 1 /etc/fstab") == "# /swap.img none swap sw 0 0"
    assert lab.sh("w2", "getent hosts cp1").split()[0] == lab.address("cp1")


def test_the_settings_for_speed_are_in_force(lab):
    assert "BEGIN EC PRIVATE KEY" in lab.sh("cp1", "head -n 1 /etc/kubernetes/pki/ca.key")
    (scheduler,) = lab.get("-n kube-system pod kube-scheduler-cp1")["spec"]["containers"]
    (dns,) = lab.get("-n kube-system deployment coredns")["spec"]["template"]["spec"]["containers"]
    assert scheduler["startupProbe"]["periodSeconds"] == dns["readinessProbe"]["periodSeconds"] == 1
    assert "minSyncPeriod: 100ms" in lab.get("-n kube-system configmap kube-proxy")["data"]["config.conf"]
    lab.sh("cp1", "pgrep -af kube-controller-manager | grep -q '[-]-leader-elect-retry-period=1s'")


def test_kubeadm_gives_the_control_plane_more_time_than_stock(built):
    assert "control plane components. This can take up to 8m0s" in Path(built.up["log"]).read_text()


def test_kubeadm_takes_the_patches_for_a_slow_machine(lab):
    lab.sh("cp1", "mkdir /tmp/patient")
    for name, patch in patient_patches(SimpleNamespace(kubeadm={}, control_planes=["cp1"])).items():
        lab.put("cp1", f"/tmp/patient/{name}.json", json.dumps(patch).encode())
    lab.sh(
        "cp1",
        "cd /tmp/patient; sed 's#/etc/provision/patches#/tmp/patient#' /etc/provision/kubeadm-init.yaml > config\n"
        "KUBEADM_INIT_DRYRUN_DIR=$PWD kubeadm init phase control-plane scheduler --dry-run --config config",
    )
    manifest = lab.sh("cp1", "find /tmp/patient -name kube-scheduler.yaml | xargs cat")
    (scheduler,) = yaml.safe_load(manifest)["spec"]["containers"]
    assert "--leader-elect-lease-duration=120s" in scheduler["command"]
    for probe in ("startupProbe", "livenessProbe"):
        assert (scheduler[probe]["periodSeconds"], scheduler[probe]["failureThreshold"]) == (10, 48)


def test_the_control_plane_keeps_its_taint(lab):
    assert [taint["key"] for taint in lab.get("node cp1")["spec"]["taints"]] == [
        "node-role.kubernetes.io/control-plane"
    ]


def test_nodes_show_their_roles_and_k_completes(lab):
    roles = [line.split()[2] for line in lab.sh("cp1", "runuser -l lab -c 'k get nodes --no-headers'").splitlines()]
    assert roles == ["control-plane", "worker", "worker"]
    tab = (
        "COMP_LINE='k get node w'; COMP_POINT=12; COMP_WORDS=($COMP_LINE); COMP_CWORD=3; "
        "$(complete -p k | sed 's/.*-F //; s/ .*//'); echo ${COMPREPLY[@]}"
    )
    assert lab.sh("cp1", f"runuser -u lab -- env HOME=/home/lab bash -lic {shlex.quote(tab)}") == "w1 w2"


def test_each_manifest_is_running_before_the_next_goes_in(lab):
    conditions = lab.get("-n school deployment server")["status"]["conditions"]
    available = next(entry for entry in conditions if entry["type"] == "Available")
    assert available["status"] == "True"
    assert lab.get("-n school course advanced")["metadata"]["creationTimestamp"] >= available["lastTransitionTime"]
    assert lab.get("-n school course basics")["kind"] == "Course"
    assert lab.get("-n school configmap week")["data"] == {"number": "2"}
    eventually(lambda: lab.get("-n school jobs")["items"] == [])


def test_kubectl_works_for_the_login_user_and_from_this_computer(built, lab, tmp_path):
    assert "w2" in lab.sh("cp1", "runuser -l lab -c 'kubectl get nodes'")
    path, desk = Path(built.up["kubeconfig"]), Desk.below(lab.inventory)
    assert_is_a_private_way_to_the_api(path, tmp_path)
    path.unlink()
    assert desk.run("kubeconfig") == str(path)
    assert_is_a_private_way_to_the_api(path, tmp_path)
    with desk.forwarding("api") as forwarded:
        assert f"https://127.0.0.1:{forwarded['local_port']}" in Path(forwarded["kubeconfig"]).read_text()
        assert_is_a_private_way_to_the_api(Path(forwarded["kubeconfig"]), tmp_path)


def assert_is_a_private_way_to_the_api(path, tmp_path):
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    config = yaml.safe_load(path.read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    (tmp_path / "user.pem").write_bytes(b"".join(base64.b64decode(value) for value in user.values()))
    context = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    context.load_cert_chain(tmp_path / "user.pem")
    server = urlsplit(cluster["server"])
    connection = http.client.HTTPConnection(server.hostname, server.port)
    connection.connect()
    name = cluster.get("tls-server-name", server.hostname)
    connection.sock = context.wrap_socket(connection.sock, server_hostname=name)
    connection.request("GET", "/api/v1/nodes/w1")
    assert connection.getresponse().status == 200


def test_status_shows_the_cluster(lab):
    shown = Desk.below(lab.inventory).json("status")
    assert [(m["name"], m["node"]) for m in shown["status"]["machines"]] == [(n, "Ready") for n in ("cp1", "w1", "w2")]
    assert (shown["status"]["state"], shown["cluster"]["cni"], shown["status"]["addons"]) == ("running", "bridge", [])
    assert (datetime.fromisoformat(shown["status"]["certificates_expire"]) - datetime.now(UTC)).days == 364


def test_kubectl_takes_this_computers_files_and_forward_follows_a_pod_behind_a_jump_host(lab):
    desk, page = Desk.below(lab.inventory), "x" * 2**20
    desk.write("../base/web.yml", WEB)
    desk.write("../base/kustomization.yaml", "resources: [web.yml]")
    desk.write("kustomization.yaml", "resources: [../base]")
    desk.write("it's a page", page)
    desk.run("kubectl", "apply", "-k", ".")
    desk.run("kubectl", "rollout", "status", "-f", "-", input=WEB.partition("---")[0])
    behind = lab.as_own_machines("behind.yml", jump=f"lab@{lab.address('w2')}")
    with (
        desk.forwarding(behind.inventory, "deploy/web", ":http") as to_pod,
        desk.forwarding("web", ":80") as to_service,
    ):
        first = fetched(to_pod, "pod")
        desk.run("kubectl", "cp", "it's a page", f"{first}:/data/page")
        assert fetched(to_service, "page") == page
        desk.run("kubectl", "cp", f"{first}:/data", "copied")
        assert (desk.folder / "copied/page").read_text() == page
        desk.run("kubectl", "delete", "pod", first)
        assert first != fetched(to_pod, "pod") == fetched(to_service, "pod")
    assert "NotFound" in desk.run("kubectl", "get", "pod", first, expect=1)
    desk.run("kubectl", "delete", f"--filename={desk.folder.parent / 'base/web.yml'}")
    assert lab.sh("cp1", "find /var/tmp -name 'provision-*'") == ""


@pytest.mark.long
def test_up_keeps_labels_and_taints_and_removes_only_its_own(lab):
    def marks(name):
        node = lab.get(f"node {name}")
        labels = {key: value for key, value in node["metadata"]["labels"].items() if "kubernetes.io" not in key}
        return labels, sorted(f"{taint['key']}={taint.get('value', '')}" for taint in node["spec"].get("taints", ()))

    assert marks("w2") == ({"size": "small"}, ["slow="])
    lab.sh("cp1", "kubectl label node w1 mine=1 both=1; kubectl label node w2 size-")
    taints = "taints: [for=db:NoSchedule"
    marked = lab.variant("marked.yml", "w1:\n", f"w1: {{labels: {{both: 1, disk: 1.10}}, {taints}]}}\n")
    marked = marked.variant("marked.yml", "taints: [slow", f"{taints}, slow")
    assert proven(marked.json("up"))  # Though no node now takes an ordinary pod.
    assert marks("w1") == ({"mine": "1", "both": "1", "disk": "1.10"}, ["for=db"])
    assert marks("w2") == ({"size": "small"}, ["for=db", "slow="])
    assert marked.json("doctor", "--no-probe")["findings"] == []
    lab.sh("cp1", "kubectl taint node w1 mine:PreferNoSchedule")
    lab.json("up")
    assert marks("w1") == ({"mine": "1", "both": "1"}, ["mine="])


def test_no_token_outlives_the_join_or_reaches_the_log(built, lab):
    (token,) = lab.get("-n kube-system secrets --field-selector type=bootstrap.kubernetes.io/token")["items"]
    assert "expiration" in token["data"]  # kubeadm init's own; the workers' are gone.
    log = Path(built.up["log"]).read_text()
    assert "kubeadm join" in log
    assert not re.search(r"\b[a-z0-9]{6}\.[a-z0-9]{16}\b|PRIVATE KEY|client-key-data", log)
    assert lab.sh("w1", "ls /etc/provision") == ""


def test_a_second_up_changes_and_restarts_nothing(lab):
    lab.sh("w1", "ip route del 10.244.0.0/16")  # The default is free again, and the choice must stay.
    before = lab.sh("all", f"{PROCESSES}; {FINGERPRINT}")
    again = lab.json("up")
    assert proven(again)
    assert (again["changed"], again["cluster"]["pod_cidr"]) == (0, "10.245.0.0/16")
    assert lab.sh("all", f"{PROCESSES}; {FINGERPRINT}") == before
    assert lab.get("-n kube-public pods,services")["items"] == []


@pytest.mark.long
def test_up_runs_the_inventorys_playbooks_around_the_build_and_they_know_the_cluster(lab):
    line = "{{ node.role }} {{ node.node_ip }} {{ cluster.cni }} {{ cluster.nodes | length }}"
    tasks = {"before": f"copy: {{dest: /root/place, content: '{line}'}}", "after": "command: mv /root/place placed"}
    for name, task in tasks.items():
        lab.inventory.with_name(f"{name}.yml").write_text(f"- {{hosts: w1, tasks: [{task}]}}")
    course = lab.variant("plays.yml", "manifests:", "playbooks: {before: before.yml, after: after.yml}\nmanifests:")
    result = course.json("up")
    assert proven(result)
    assert [change["task"] for change in result["changes"]] == ["copy", "command"]
    assert lab.sh("w1", "cat placed") == f"worker {lab.address('w1')} bridge 3"


def test_a_rollout_that_cannot_finish_fails_up_with_the_reason(lab):
    deployment = COURSE.split("---\n")[3].replace("server", "typo").replace(PROBE_IMAGE, "registry.k8s.io/absent:1")
    lab.inventory.with_name("typo.yml").write_text(deployment)
    try:
        result = lab.variant("with-typo.yml", "lesson.yml", "lesson.yml, typo.yml").json(
            "up", "--timeout", "5", expect=1
        )
    finally:
        lab.sh("cp1", "kubectl -n school delete deployment typo")
    assert re.search(r"5 s of waiting for the Deployment typo.*Image.*absent:1", result["error"]["message"], re.DOTALL)
    assert any("pull the manifests' images" in note for note in result["notes"])


def test_the_apply_task_fails_on_a_rollout_that_does(lab):
    play = lab.inventory.with_name("apply.yml")
    play.write_text("- {hosts: cp1, tasks: [{apply: {src: typo.yml, timeout: 3}}]}")
    try:
        result = provision_json("run", play, lab.inventory, expect=1)
    finally:
        lab.sh("cp1", "kubectl -n school delete deployment typo")
    assert "3 s of waiting for the Deployment typo" in result["error"]["message"]


@pytest.mark.long
def test_two_proofs_at_once_pass_beside_a_users_stuck_rollout_in_a_namespace_like_the_systems(lab):
    lab.sh(
        "cp1", "kubectl create namespace shop-system; kubectl -n shop-system create deployment till --image absent:1"
    )
    try:
        with ThreadPoolExecutor() as pool:
            first = pool.submit(lab.json, "verify", "--timeout", "20")
            eventually(lambda: first.done() or lab.get("-n kube-public pods")["items"])
            assert proven(lab.json("verify", "--timeout", "20")) and proven(first.result())
        doctor = lab.json("doctor", "--no-probe")
    finally:
        lab.sh("cp1", "kubectl delete namespace shop-system --wait=false")
    assert [(f["code"], f["severity"]) for f in doctor["findings"]] == [("image-pull-failure", "warning")]
    assert doctor["findings"][0]["evidence"][0].startswith("shop-system/till-")


def test_a_proof_leaves_the_probes_of_another_run_and_sweeps_those_of_a_killed_up(lab):
    for name, more in (("going", ""), ("killed", ",provision-exclusive=yes")):
        lab.sh("cp1", f"kubectl -n kube-public run {name} --image {PROBE_IMAGE} -l provision-probe={name}{more}")
    try:
        assert proven(lab.json("up"))
        assert [pod["metadata"]["name"] for pod in lab.get("-n kube-public pods")["items"]] == ["going"]
    finally:
        lab.sh("cp1", "kubectl -n kube-public delete pods --all --force")


@pytest.mark.long
def test_with_every_worker_cordoned_the_proof_fails_and_the_repair_keeps_a_copy(lab):
    lab.sh("cp1", "kubectl cordon w1 w2")
    try:
        result = lab.json("verify", "--timeout", "30", expect=1)
        assert "an ordinary pod gets no node" in result["error"]["message"]
        assert [(f["code"], f["hosts"]) for f in result["findings"]] == [("no-schedulable-node", ["w1", "w2"])]
        repaired(lab, "no-schedulable-node")
    finally:
        lab.sh("cp1", "kubectl uncordon w1 w2")
    assert "unschedulable: true" in lab.sh("cp1", "cat /var/lib/provision/backups/run/provision/objects/node-w1.yaml")


def test_an_inventory_of_the_control_plane_alone_under_another_name_needs_consent_and_untaints_nothing(lab):
    settings = yaml.safe_load(lab.as_own_machines("own.yml").inventory.read_text()) | {"workers": None}
    settings["cluster"]["name"] = "other"
    (path := lab.inventory.with_name("other.yml")).write_text(yaml.safe_dump(settings))
    assert "in the cluster test-three, together with w1, w2" in provision_json("up", path, expect=4)["error"]["message"]
    plan = provision_json("plan", path)
    assert "untaint" not in {task for _, task, _ in changes(plan)}
    assert "provision remove" not in "".join(plan["notes"])


def test_a_pod_reaches_the_mirror_by_name(lab):
    lab.deploy("client")
    ask = "kubectl exec deploy/client -- nslookup -type=a mirror.sandbox.test. | sed -n '/^Name:/{n;s/.* //p}'"
    page = lab.sh("cp1", f"kubectl exec deploy/client -- wget -qO- http://$({ask})/")
    assert page == "provision sandbox mirror"
    assert "sandbox mirror" in lab.sh("cp1", "kubectl exec deploy/client -- wget -qO- http://mirror.sandbox.test/")


def test_the_pause_image_has_no_shell(lab):
    listing = lab.sh("w1", "ls /proc/$(pgrep -xo pause)/root/ /proc/$(pgrep -xo pause)/root/usr/*")
    assert "pause" in listing.split()
    assert not {"sh", "busybox", "sleep"} & set(listing.split())


def test_blocked_forwarding_fails_verify_though_every_pod_runs(lab):
    lab.sh("w1", "iptables -I FORWARD -i eth1 -j DROP; iptables -I FORWARD -o eth1 -j DROP")
    try:
        result = lab.json("verify", "--timeout", "8", expect=1)
        assert {pod["status"]["phase"] for pod in lab.get("pods -A")["items"]} == {"Running"}
    finally:
        lab.sh("w1", "iptables -D FORWARD -i eth1 -j DROP; iptables -D FORWARD -o eth1 -j DROP")
    assert result["error"]["hosts"] == ["w1"]
    assert "pods on w1 are cut off" in result["error"]["message"]
    assert [(f["code"], f["hosts"]) for f in result["findings"]] == [("firewall-blocks-forwarding", ["w1"])]


@pytest.mark.long
def test_a_system_pod_that_crashes_every_20_seconds_fails_verify(lab):
    lab.deploy("flaky", "(sleep 20; exit 1)", "kube-system")
    try:
        result = lab.json("verify", "--timeout", "40", expect=1)
    finally:
        lab.sh("cp1", "kubectl -n kube-system delete deployment flaky")
    assert re.search(r"Gave up after 40 s.*flaky", result["error"]["message"], re.DOTALL)
    assert "pod-to-pod" in result["unchecked"]


@pytest.mark.long
def test_verify_passes_unaided_after_every_node_reboots(lab):
    boots = lab.sh("all", "cat /proc/sys/kernel/random/boot_id").split()
    lab.json("sandbox reboot")
    assert not set(boots) & set(lab.sh("all", "cat /proc/sys/kernel/random/boot_id").split())
    assert_healthy(lab, "just-rebooted")
    assert proven(lab.json("verify"))
    assert lab.json("plan")["changes"] == []


def test_doctor_finds_nothing_and_changes_nothing_with_just_the_logins(lab):
    hosts = Lab.load(lab.inventory).hosts()
    before = lab.sh("all", f"{PROCESSES}; {FINGERPRINT}")
    result = provision_json("doctor", "--key", hosts[0].key, *(f"lab@{host.address}" for host in reversed(hosts)))
    assert proven(result)
    assert (result["findings"], result["cluster"]["nodes"][0]["role"]) == ([], "control-plane")
    assert lab.sh("all", f"{PROCESSES}; {FINGERPRINT}") == before
    assert lab.get("-n kube-public pods,services")["items"] == []


@pytest.mark.long
def test_a_host_that_takes_longer_than_a_lease_to_examine_is_not_called_silent(lab):
    lab.put("w1", "/usr/local/sbin/ss", b'#!/bin/sh\nmkdir /tmp/slow && sleep 45; exec /usr/bin/ss "$@"\n')
    try:
        result = lab.json("doctor", "--no-probe")
    finally:
        lab.sh("w1", "rm /usr/local/sbin/ss; rmdir /tmp/slow")
    assert (result["findings"], Path(result["log"]).read_text().count("kubectl api-versions")) == ([], 1)


def test_break_needs_consent_and_never_reaches_this_computer(lab):
    lab.json("break", "--random", expect=4)
    assert "is a container" in lab.json("break", "swap-on", "--yes", expect=2)["error"]["message"]


@pytest.mark.long
def test_two_unrelated_faults_are_named_beside_a_dead_host_and_repaired_with_consent(lab):
    lab.json("break", "stale-cni-config", "--yes")
    lab.json("break", "kubelet-flag-removed", "--host", "w2", "--yes")
    lab.sh("w2", "echo DB_PASSWORD=planted-secret >> /etc/default/kubelet")
    found = [("kubelet-flag-removed", ["w2"]), ("stale-cni-config", ["w1"])]
    assert [(f["code"], f["hosts"]) for f in diagnosed(lab, "stale-cni-config.w1.two-faults")["findings"]] == found
    assert "planted-secret" not in lab.inventory.with_name("report.json").read_text()
    own = lab.as_own_machines("own.yml").variant(
        "dead.yml", "workers:", "workers:\n  dead: {address: 127.0.0.1, port: 1}"
    )
    refused = own.json("doctor", "--fix", expect=4)
    assert [(f["code"], f["hosts"]) for f in refused["findings"]] == [("host-unreachable", ["dead"]), *found]
    assert refused["changed"] == 0
    repaired(lab, "kubelet-flag-removed", "stale-cni-config")
    assert "--network-plugin" in lab.sh("w2", "cat /var/lib/provision/backups/var/lib/kubelet/kubeadm-flags.env")


def test_the_routes_survive_a_restart_of_networkd(lab):
    routes = lab.sh("w1", "ip route show proto 241")
    assert len(routes.splitlines()) == 2
    lab.sh("w1", "systemctl restart systemd-networkd; networkctl reconfigure eth1; ip route flush proto 241")
    eventually(lambda: lab.sh("w1", "ip route show proto 241") == routes, 20)


@pytest.mark.long
def test_the_whole_loop_with_a_dead_api_server(lab):
    """Well after the reboot: the proof waits longer for a container whose last run was short."""
    whole_loop(lab, "control-plane-certs-expired")


def test_the_whole_loop_for_one_wrong_value(lab):
    whole_loop(lab, "kubelet-misconfigured")


@pytest.mark.long
def test_a_worker_that_has_just_died_is_removed_without_a_drain(lab):
    lab.json("sandbox down", "w2")
    result = lab.json("remove", "w2", "--yes")
    assert proven(result)
    assert "drain_departing" not in {task for _, task, _ in changes(result)}
    assert [node["metadata"]["name"] for node in lab.get("nodes")["items"]] == ["cp1", "w1"]
