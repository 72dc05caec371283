"""Reset, rebuild, save and restore, on one pair of nodes. Each test starts where the last one ended."""

import os
import re
from pathlib import Path

import pytest
import yaml
from recorded import addon_decision, decision, snapshot
from running import Machines, changes, eventually, needs_manifests, proven, sandbox

from provision import ConsentError, Lab, diagnose_report

INVENTORY = "cluster: {name: test-rebuild}\ncontrol_planes: [cp1]\nworkers: [w1]\n"
PASSWORD = "sud0-secret"
CA = "sha256sum /etc/kubernetes/pki/ca.crt"
NETWORK = """
iptables-nft-save; iptables-legacy-save; ip6tables-nft-save; nft list tables; ipset list -name
ip netns; ip -br link; ip route show table all; ip rule; grep -v calico/my /proc/mounts
find /etc/cni/net.d /etc/sysctl.d /var/lib/cni /var/lib/calico/nodename || true
ls /run /var/log; ls /var/lib | grep -v calico
"""
A_POD_NETWORK = r"(?im)^.*(?:cali|flannel|cilium|weave|KUBE-|cbr0|cni0|cni-1111|PROVISION-|10\.77\.|\b2004\b).*$"
LINKS = "calibre0 cali0123456789b flannel.7 cilium_lab lxc0123456789ac datapath vethweb calico-vpn"
CHAINS = "cali-office FLANNEL-MINE CILIUM_NOTES WEAVE-SHOP KUBE-ADMINS"
ONLY_ALIKE = [
    *f"{LINKS} lxcab 10.98.0.0/24 california weave-friends calico-notes".split(),
    *(f"-A INPUT -j {chain}" for chain in CHAINS.split()),
]
REMOVE_THE_ALIKE = f"""
for name in {LINKS}; do ip link delete $name; done
for chain in {CHAINS}; do iptables -D INPUT -j $chain; iptables -X $chain; done
ipset destroy california; ipset destroy weave-friends; nft delete table ip calico-notes
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with sandbox(tmp_path_factory.mktemp("rebuilds"), INVENTORY) as machines:
        yield machines


def saves(lab):
    return lab.sh("cp1", "ls /var/lib/provision/saves").split()


@pytest.fixture
def behind_a_gate(lab):
    """The same nodes, for a user who needs a password for sudo and is let in only from a third machine."""
    three = lab.variant("three.yml", "[w1]", "[w1, gate]")
    three.json("sandbox up")
    lab.sh(
        "all",
        f"useradd -m -G sudo asks; echo asks:{PASSWORD} | chpasswd; cp -r /home/lab/.ssh /home/asks\n"
        f"chown -R asks /home/asks; echo 'AllowUsers lab asks@{three.address('gate')}' >> /etc/ssh/sshd_config\n"
        "systemctl restart ssh",
    )
    lab.as_own_machines("no-gate.yml", user="asks", sudo_password=PASSWORD).json("plan", expect=3)
    return lab.as_own_machines("gate.yml", user="asks", sudo_password=PASSWORD, jump=f"lab@{three.address('gate')}")


def test_through_a_jump_host_and_with_no_mirror_a_failed_join_is_finished_by_a_plain_up(lab, behind_a_gate):
    assert behind_a_gate.json("prepare", "--cni", "bridge")["changed"]
    with lab.without_mirror():
        lab.sh("w1", "systemd-run -q --unit squatter systemd-socket-activate --listen 10250 true")
        failed = behind_a_gate.json("up", "--cni", "bridge", "--pod-cidr", "10.66.0.0/16", expect=1)
        assert "10250" in failed["error"]["message"]
        lab.sh("w1", "systemctl stop squatter")
        result = behind_a_gate.json("up", "--yes", "--merge-kubeconfig")
    assert proven(result)
    assert PASSWORD not in Path(failed["log"]).read_text() + Path(result["log"]).read_text()
    assert "w1" in lab.sh("cp1", "runuser -l asks -c 'k get nodes'")
    assert (result["cluster"]["cni"], result["cluster"]["pod_cidr"]) == ("bridge", "10.66.0.0/16")
    assert changes(lab.json("up", "--yes")) == [("cp1", "install_kubeconfigs", "give lab a kubeconfig")]
    assert behind_a_gate.json("plan")["changed"] == 0


def test_nothing_is_reset_without_consent(lab):
    before = lab.sh("all", CA)
    refused = lab.json("up", "--cni", "flannel", "--yes", expect=4)
    assert "pod network is bridge, not flannel" in refused["error"]["message"]
    assert (refused["error"]["hosts"], refused["changed"]) == (["cp1", "w1"], 0)
    for command in (["up", "--rebuild"], ["reset"]):
        lab.json(*command, expect=4)
    questions = []
    with pytest.raises(ConsentError):
        Lab.load(lab.inventory, ask=questions.append).reset()
    assert "etcd" in questions[0] and "volumes" in questions[0]
    assert lab.sh("all", CA) == before


def test_with_a_host_unreachable_a_rebuild_touches_nothing(lab):
    hosts = {h.name: {"address": h.address, "user": h.user, "key": str(h.key)} for h in Lab.load(lab.inventory).hosts()}
    hosts["w1"]["port"] = 23  # Closed, on our own node.
    direct = Machines(lab.inventory.with_name("direct.yml"))
    direct.inventory.write_text(
        yaml.safe_dump({"control_planes": {"cp1": hosts["cp1"]}, "workers": {"w1": hosts["w1"]}})
    )
    state = f"{CA}; pgrep -x etcd; find /etc /var/lib/provision -newer /etc/kubernetes/admin.conf -type f"
    before = lab.sh("cp1", state)
    assert direct.json("up", "--rebuild", "--yes", expect=3)["error"]["hosts"] == ["w1"]
    assert lab.sh("cp1", state) == before


def test_a_reset_that_cannot_save_stops(lab):
    lab.sh("cp1", "mkdir -p /var/lib/provision/saves; mount -t tmpfs -o size=64k tmpfs /var/lib/provision/saves")
    try:
        assert "--no-save" in lab.json("reset", "--yes", expect=1)["error"]["message"]
    finally:
        lab.sh("cp1", "umount /var/lib/provision/saves")
    assert lab.sh("w1", "ls -A /var/lib/provision/saves") == ""  # Its own part, with its keys, was whole.
    assert "w1" in lab.sh("cp1", "kubectl get nodes --request-timeout=10s")


def test_a_rebuild_is_planned_saved_and_leaves_kubectl_working(lab):
    lab.sh("cp1", "kubectl create configmap homework --from-literal=answer=42")
    lab.deploy("web")
    assert lab.json("save", "monday")["save"] == "monday"
    lab.json("save", "monday", expect=4)
    before = lab.sh("cp1", CA)
    plan, result = lab.json("plan", "--rebuild"), lab.json("up", "--rebuild", "--yes")
    assert proven(result)
    assert changes(plan) == changes(result)
    assert result["save"] == "auto-1"
    assert (result["cluster"]["cni"], result["cluster"]["pod_cidr"]) == ("bridge", "10.66.0.0/16")
    assert lab.sh("cp1", CA) != before
    assert not lab.attempt("cp1", "kubectl get configmap homework").ok
    assert (
        lab.sh(
            "all", f"stat -c %a /var/lib/provision/saves /var/lib/provision/saves/{result['save']}/files.tar.gz"
        ).split()
        == ["700", "600"] * 2
    )
    merged, fresh = (
        yaml.safe_load(Path(path).read_text()) for path in (os.environ["KUBECONFIG"], result["kubeconfig"])
    )
    assert merged["clusters"] == fresh["clusters"]


def test_restore_undoes_the_rebuild(lab):
    lab.sh("w1", "apt-mark unhold kubelet; echo KUBELET_EXTRA_ARGS=--max-pods=9 > /etc/default/kubelet")
    assert proven(lab.json("restore", "--yes"))
    lab.sh("w1", "apt-mark showhold | grep kubelet; ! grep -s max-pods /etc/default/kubelet")
    assert lab.get("configmap homework")["data"] == {"answer": "42"}
    eventually(lambda: lab.attempt("cp1", "kubectl exec deploy/web -- true").ok)
    assert lab.json("plan")["changes"] == []


@pytest.mark.parametrize("name", ["report.json", "report.md"])
def test_a_cluster_with_a_history_gets_its_report(lab, name):
    report = lab.inventory.with_name(name)
    assert lab.json("doctor", "--no-probe", "--report", report)["findings"] == []
    assert "Nothing was found" in report.read_text() if name.endswith(".md") else not diagnose_report(report).findings


def test_restore_refuses_other_members_and_unknown_names(lab):
    assert (
        "members"
        in lab.variant("one.yml", "workers: [w1]", "").json("restore", "monday", "--yes", expect=2)["error"]["message"]
    )
    assert "monday: " in lab.json("restore", "friday", "--yes", expect=2)["error"]["message"]


def test_reset_with_a_dead_api_removes_every_networks_leftovers_and_nothing_else(lab):
    lab.sh(
        "cp1",
        "sed -i 's/--etcd-servers=/--broken=/' /etc/kubernetes/manifests/kube-apiserver.yaml; pkill -9 kube-apiserver",
    )
    lab.sh("w1", Path(__file__).with_name("leftovers.sh").read_text())
    assert len(re.findall(A_POD_NETWORK, lab.sh("w1", NETWORK))) > 60
    # Shims that are not the node's: one in a container, as kind has them, and one of Docker's.
    lab.put(
        "w1", "/tmp/shim", b'exec -a containerd-shim bash -c "sleep 601; :" -namespace $1 -address /run/containerd/\n'
    )
    lab.sh("w1", "systemd-run -q unshare --pid --fork bash /tmp/shim k8s.io; systemd-run -q bash /tmp/shim moby")
    result = lab.json("reset", "--yes")
    assert lab.sh("w1", "pkill --count --full '^sleep 601$'") == "2"
    after = lab.sh("w1", NETWORK)
    assert [name for name in ONLY_ALIKE if name not in after] == []
    lab.sh("w1", REMOVE_THE_ALIKE)
    assert re.findall(A_POD_NETWORK, lab.sh("all", NETWORK)) == []
    for kept in (
        *(":INPUT DROP", "kubernetes and ssh, mine", "-A FORWARD -j DOCKER-USER", "-j CNI-aaaaaaaaaaaaaaaaaaaaaaaa"),
        *("table inet mine", "\nmine\n", "172.17.0.0/16 dev docker0", "10.99.0.0/24", "\n0:\tfrom all lookup local"),
        *("/etc/cni/net.d/87-podman-bridge.conflist\n", "/var/lib/cni/networks/podman"),
    ):
        assert kept in after
    assert lab.sh("w1", "cat /srv/data/file '/var/lib/calico/my data/file'") == "precious\nprecious"
    assert lab.sh("w1", "ls /var/lib/calico /etc/cni/set-aside").split("\n")[1::3] == ["00-mine.conflist", "my data"]
    assert any("00-mine.conflist" in note for note in result["notes"])
    assert lab.sh("all", "ctr -n k8s.io containers list -q; pgrep 'etcd|kube|coredns|pause' || true").strip() == ""
    assert "pause" in lab.sh("w1", "ctr -n k8s.io images list -q")
    assert Path(result["log"]).read_text().count("connect to") == 2  # One login a host: SSH never dropped.
    assert lab.json("reset")["changed"] == 0


def test_what_cannot_be_removed_is_listed(lab):
    lab.sh("w1", "ipset create cali40x hash:ip; iptables -A OUTPUT -m set --match-set cali40x dst -j DROP")
    error = lab.json("reset", expect=1)["error"]
    lab.sh("w1", "iptables -D OUTPUT -m set --match-set cali40x dst -j DROP")
    assert (error["hosts"], "- ipsets cali40x" in error["message"]) == (["w1"], True)


def test_half_finished_inits_are_reset_and_push_no_good_save_out(lab):
    good = saves(lab)
    for _ in range(4):
        for phase in ("certs all", "kubeconfig all", "control-plane all"):
            lab.sh("cp1", f"kubeadm init phase {phase} --config /etc/provision/kubeadm-init.yaml")
        assert Lab.load(lab.inventory).reset(yes=True).save.startswith("partial-")
    assert [name for name in saves(lab) if not name.startswith("partial-")] == good
    assert len(saves(lab)) == len(good) + 3


def test_another_kubernetes_needs_consent_and_keeps_its_data(lab):
    lab.sh("w1", "mkdir -p /var/lib/rancher/k3s/server; systemd-run -q --unit k3s sleep 600")
    assert "k3s" in lab.json("up", "--cni", "bridge", "--yes", expect=4)["error"]["message"]
    lab.json("reset", "--yes")
    lab.sh("w1", "test -d /var/lib/rancher/k3s.set-aside/server")
    assert not lab.attempt("w1", "systemctl is-active k3s").ok


def test_up_cleans_dirty_hosts_unasked_and_cni_none_leaves_the_network_out(lab):
    lab.sh("all", "ip link add flannel.1 type vxlan id 1 dstport 8472")
    lab.sh("w1", "mv /etc/cni/net.d/87-podman-bridge.conflist /root/")
    result = lab.json("up", "--cni", "none")
    assert (result["cluster"]["cni"], "pod-to-pod" in result["unchecked"]) == ("none", True)
    assert "flannel" not in lab.sh("all", "ip -br link")
    assert "No pod network" in lab.json("verify", expect=1)["error"]["message"]


@pytest.mark.parametrize(
    ("cni", "agent"),
    [("flannel", "kube-flannel-ds"), ("calico", "calico-node"), ("{name: calico, encapsulation: ipip}", "calico-node")],
)
def test_a_real_api_server_takes_the_manifest_and_schedules_its_pods(lab, tmp_path, cni, agent):
    objects = decision(tmp_path, snapshot("bare"), f"cni: {cni}").cluster.cni_manifest.objects
    for workload in (item for item in objects if item["kind"] in ("DaemonSet", "Deployment")):
        workload["spec"]["template"]["spec"]["initContainers"] = [{"name": "hold", "image": "absent.test/absent"}]
    lab.put("cp1", "/root/network.yml", yaml.safe_dump_all(objects).encode())
    lab.sh("cp1", "kubectl apply --server-side -f /root/network.yml")

    def nodes(name):
        pods = [pod for pod in lab.get("pods -A")["items"] if pod["metadata"]["name"].startswith(name)]
        return {pod["spec"].get("nodeName") for pod in pods}

    eventually(lambda: nodes(agent) == {"cp1", "w1"})
    if agent == "calico-node":
        # It waits for a Ready node, which there cannot be without the images.
        lab.sh(
            "cp1",
            """kubectl -n kube-system patch deployment calico-kube-controllers --type json \\
            -p '[{"op": "add", "path": "/spec/template/spec/tolerations/-",
                  "value": {"key": "node.kubernetes.io/not-ready"}}]'""",
        )
        eventually(lambda: nodes("calico-kube-controllers") & {"cp1", "w1"})
        lab.sh("cp1", "kubectl -n kube-system delete daemonset/calico-node deployment/calico-kube-controllers")
        eventually(lambda: not nodes("calico"))


@pytest.mark.parametrize("addon", ["metrics-server", "metallb", "local-path"])
def test_a_real_api_server_takes_an_addon_and_then_finds_no_difference(lab, tmp_path, addon):
    if addon == "metrics-server":
        needs_manifests("metrics-server")
    objects = addon_decision(tmp_path, snapshot("bare"), f"[{addon}]").cluster.addon_manifests[addon].objects
    # With no image to run, a webhook would refuse the pool, and an APIService would slow every kubectl.
    needing_pods = [item for item in objects if item["kind"] in ("ValidatingWebhookConfiguration", "APIService")]
    pool = [item for item in objects if item["apiVersion"].startswith("metallb.io/")]
    rest = [item for item in objects if item not in needing_pods + pool]
    for part, how in ((rest, ""), (pool, ""), (needing_pods, "--dry-run=server")):
        if part:
            lab.put("cp1", "/root/addon.yml", yaml.safe_dump_all(part).encode())
            if part is pool:
                lab.sh("cp1", "kubectl wait --for=condition=Established crd --all")
            lab.sh("cp1", f"kubectl apply --server-side {how} -f /root/addon.yml")
            assert how or lab.attempt("cp1", "kubectl diff --server-side -f /root/addon.yml").ok
    deployment = next(item["metadata"] for item in objects if item["kind"] == "Deployment")
    pods = f"kubectl -n {deployment['namespace']} get pods -o name"
    eventually(lambda: f"pod/{deployment['name']}-" in lab.sh("cp1", pods))


@pytest.mark.long
def test_a_named_save_outlives_rebuilds_and_returns_across_a_change_of_network(lab):
    assert proven(lab.json("restore", "monday", "--yes"))
    assert lab.get("configmap homework")["data"] == {"answer": "42"}
    eventually(lambda: lab.attempt("cp1", "kubectl exec deploy/web -- true").ok)
    assert len([name for name in saves(lab) if name.startswith("auto-")]) == 3


@pytest.mark.long
def test_a_worker_that_is_slow_to_reset_is_no_reason_to_give_up_on_init(lab):
    # Under this name, the pause before kubeadm starts would be ended along with it.
    pause = '(exec -a "kubeadm $*" sleep 25) || exit'
    for host, verb in (("cp1", "init"), ("w1", "reset")):
        script = f'#!/bin/bash\n[ "$1" != {verb} ] || {pause}\nexec /usr/bin/kubeadm "$@"\n'
        lab.put(host, "/usr/local/sbin/kubeadm", script.encode())
    try:
        result = lab.json("up", "--rebuild", "--yes", "--no-save", "--cni", "bridge")
    finally:
        lab.sh("all", "rm /usr/local/sbin/kubeadm")
    assert proven(result)
    assert "cp1 $ read the vitals" in Path(result["log"]).read_text()
