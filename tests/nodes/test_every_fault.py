"""Every fault that a container can have goes through the whole loop: on Flannel, then on Calico."""

import json
from ipaddress import ip_interface

import pytest
from loop import assert_healthy, diagnosed, named_and_repaired, repaired, whole_loop
from running import eventually, hand_built, proven, sandbox

from provision.doctor.causes import FAULTS

pytestmark = [pytest.mark.long, pytest.mark.faults]

INVENTORY = """\
cluster: {{name: test-faults}}
sandbox: {{images: "{images}", packages: [docker.io, podman]}}
control_planes: [cp1]
workers: [w1, w2]
"""
INSTALL = "apt-get update -qq; DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends"
PLANTABLE = [fault for fault in FAULTS.values() if not fault.shares_kernel]
ON_FLANNEL = [fault.code for fault in PLANTABLE if not fault.cni or "flannel" in fault.cni]
ON_CALICO = [fault.code for fault in PLANTABLE if fault.cni == ("calico",)]
NFT = "nft 'table inet mine {{ chain guard_{0} {{ type filter hook {0} priority -5; {1}; }}; }}'"
OTHER_WAYS = {
    "firewall-blocks-node-ports": NFT.format("input", "udp dport { 4789, 8472 } drop"),
    "firewall-blocks-forwarding": NFT.format("forward", "policy drop; ct state established,related accept"),
    "stale-cni-config": """echo '{"cniVersion": "0.3.0", "type": "weave-net"}' > /etc/cni/net.d/05-old.json""",
    "service-not-enabled": "systemctl disable --now containerd",
    "kubelet-flag-removed": (
        "echo 'KUBELET_EXTRA_ARGS=\"--container-runtime remote\"' > /etc/default/kubelet; systemctl restart kubelet"
    ),
    "cgroup-driver-mismatch": (
        "sed -i 's/^cgroupDriver: .*/cgroupDriver: cgroupfs/' /var/lib/kubelet/config.yaml; systemctl restart kubelet"
    ),
}
API_SERVER = "/etc/kubernetes/manifests/kube-apiserver.yaml"


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    with sandbox(tmp_path_factory.mktemp("faults"), INVENTORY.format(images=hand_built("images"))) as lab:
        yield lab


def with_workload(lab, cni):
    """Whatever is repaired, this has to be running afterwards."""
    assert proven(lab.json("up", "--cni", cni, "--rebuild", "--yes", "--no-save"))
    lab.deploy("homework")
    return lab


@pytest.fixture(autouse=True)
def the_workload_survives(request):
    yield
    if "lab" in request.fixturenames:
        request.getfixturevalue("lab").sh("cp1", "kubectl rollout status deployment/homework --timeout=90s")


class TestOnFlannel:
    @pytest.fixture(scope="class")
    @classmethod
    def lab(cls, machines):
        return with_workload(machines, "flannel")

    def test_healthy(self, lab):
        assert proven(assert_healthy(lab, "flannel", probe=True))

    @pytest.mark.parametrize("code", OTHER_WAYS)
    def test_planted_another_way(self, lab, code):
        lab.sh("w2", OTHER_WAYS[code])
        assert named_and_repaired(lab, code, "w2", "another-way")["hosts"] == ["w2"]

    def test_forwarding_stays_off_though_new_pods_start(self, lab):
        lab.json("break", "ip-forward-off", "--yes")
        try:
            assert "ip-forward-off" in [f["code"] for f in lab.json("verify", "--timeout", "30", expect=1)["findings"]]
        finally:
            repaired(lab, "ip-forward-off")

    def test_founding_case_2_a_default_bridge_overlaps_the_lan(self, lab):
        subnet = str(ip_interface(f"{lab.address('cp1')}/30").network)
        config = {"cniVersion": "0.3.1", "name": "crio", "type": "bridge", "bridge": "cni1", "isGateway": True}
        config["ipam"] = {"type": "host-local", "subnet": subnet}
        lab.sh("w2", "rm /etc/cni/net.d/10-flannel.conflist")
        lab.put("w2", "/etc/cni/net.d/50-bridge.conf", json.dumps(config).encode())
        lab.sh("cp1", """kubectl patch deployment homework -p '{"spec": {"template": {"spec": {"nodeName": "w2"}}}}'""")
        eventually(lambda: "cni1" in lab.sh("w2", f"ip route get {lab.address('cp1')}"))
        finding = named_and_repaired(lab, "foreign-cni-config-shadows", "w2", "founding-case")
        assert "overlaps the lab network" in " ".join(finding["evidence"])

    def test_founding_case_3_the_config_map_has_no_cni_version(self, lab):
        lab.sh(
            "cp1",
            "kubectl -n kube-flannel get configmap kube-flannel-cfg -o yaml | "
            """sed -E 's/ *\\\\?"cniVersion\\\\?": [^,]*,//' | kubectl replace -f -\n"""
            "kubectl -n kube-flannel delete pods --all",
        )
        eventually(lambda: "cniVersion" not in lab.sh("all", "cat /etc/cni/net.d/10-flannel.conflist"))
        assert named_and_repaired(lab, "cni-config-invalid", "cp1", "founding-case")["hosts"] == ["cp1", "w1", "w2"]
        assert "cniVersion" in lab.get("-n kube-flannel configmap kube-flannel-cfg")["data"]["cni-conf.json"]

    def test_a_year_old_image(self, lab):
        """Every certificate has expired, the workers' too."""
        authority = lab.sh("cp1", "cat /etc/kubernetes/pki/ca.crt /etc/kubernetes/pki/ca.key").encode() + b"\n"
        expire = (
            "systemctl stop kubelet; cd /var/lib/kubelet/pki; file=kubelet-client-current.pem\n"
            "new=$(openssl x509 -in $file -CA /run/ca.pem -days 0 -set_serial 7; openssl pkey -in $file)\n"
            'echo "$new" > $file; rm /run/ca.pem; sleep 1; systemctl start kubelet'
        )
        for host in ("w1", "w2", "cp1"):
            lab.put(host, "/run/ca.pem", authority)
        lab.json("break", "control-plane-certs-expired", "--yes")
        lab.sh("all", expire)
        findings = diagnosed(lab, "control-plane-certs-expired.cp1.year-old")["findings"]
        assert [(f["code"], f["hosts"]) for f in findings] == [
            ("control-plane-certs-expired", ["cp1"]),
            ("kubelet-client-cert-expired", ["cp1", "w1", "w2"]),
        ]
        repaired(lab, "control-plane-certs-expired", "kubelet-client-cert-expired")
        assert "w2" in lab.sh("cp1", "runuser -l lab -c 'kubectl get nodes'")

    def test_a_fault_outside_the_catalogue_in_a_static_pod(self, lab):
        lab.sh("cp1", f"sed -i 's/--authorization-mode=/--authorisation-mode=/' {API_SERVER}")
        eventually(lambda: lab.attempt("cp1", "grep -rq 'unknown flag' /var/log/pods/*apiserver*").ok)
        finding = named_and_repaired(lab, "control-plane-misconfigured", "cp1", "api-server")
        assert f"{API_SERVER} has `--authorisation-mode` in place of `--authorization-mode`" == finding["summary"]
        assert "unknown flag: --authorisation-mode" in " ".join(finding["evidence"])

    def test_up_repairs_what_it_manages(self, lab):
        lab.json("break", "stale-cni-config", "--yes")
        result = lab.json("up")
        assert proven(result)
        assert [finding["code"] for finding in result["repaired"]] == ["stale-cni-config"]

    @pytest.mark.parametrize("code", ON_FLANNEL)
    def test_whole_loop(self, lab, code):
        whole_loop(lab, code)
        if code == "proxy-captures-cluster-traffic":  # The proxy stays, and would capture an address that moves later.
            lab.sh("w1", "rm /etc/systemd/system/kubelet.service.d/http-proxy.conf; systemctl daemon-reload")
            lab.sh("w1", "systemctl restart kubelet")


class TestOnCalico:
    @pytest.fixture(scope="class")
    @classmethod
    def lab(cls, machines):
        # What the tests on Flannel have left, if they ran. Without them the nodes have no iptables yet.
        machines.sh("all", "iptables -t raw -F PREROUTING || true; nft delete table inet mine || true")
        return with_workload(machines, "calico")

    def test_healthy_beside_docker_and_podman(self, lab):
        assert_healthy(lab, "calico")
        lab.sh("w1", f"{INSTALL} docker.io; systemctl start docker; ip link show docker0")
        lab.sh("w2", f"{INSTALL} podman; podman --version")
        assert proven(assert_healthy(lab, "docker-and-podman", probe=True))

    @pytest.mark.parametrize("code", [*ON_CALICO, "stale-cni-config", "firewall-blocks-node-ports"])
    def test_whole_loop(self, lab, code):
        whole_loop(lab, code)

    def test_the_proxy_in_the_runtime(self, lab):
        lab.sh("w1", "systemctl set-environment HTTPS_PROXY=http://me:s3cret@127.0.0.1:9; systemctl restart containerd")
        lab.sh("w1", "systemctl unset-environment HTTPS_PROXY")
        finding = named_and_repaired(lab, "proxy-captures-cluster-traffic", "w1", "another-way")
        assert "s3cret" not in str(finding) + lab.inventory.with_name("report.json").read_text()


def test_a_cause_that_waiting_cannot_cure_ends_kubeadm_init(machines):
    machines.sh("cp1", "echo KUBELET_EXTRA_ARGS=--network-plugin=cni > /etc/default/kubelet")
    result = machines.json("up", "--cni", "bridge", "--rebuild", "--yes", "--no-save", expect=1)
    assert result["error"]["message"].startswith("Waiting would not help")
    assert [(f["code"], f["hosts"]) for f in result["findings"]] == [("kubelet-flag-removed", ["cp1"])]
    assert not machines.attempt("cp1", "pgrep -x kubeadm").ok
