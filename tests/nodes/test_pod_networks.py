"""Real Flannel and real Calico on three nodes, behind real firewalls, with no reboot in between."""

import pytest
from running import changes, eventually, hand_built, proven, sandbox

INVENTORY = """\
cluster: {{name: test-cni}}
sandbox: {{images: "{images}", packages: [ufw, firewalld, network-manager]}}
control_planes: [cp1]
workers: [w1, w2]
"""
INSTALL = "apt-get update -qq; DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends"
PODMAN = """{"cniVersion": "0.4.0", "name": "podman", "plugins": [
    {"type": "bridge", "bridge": "cni-podman0", "ipam": {"type": "host-local", "subnet": "10.88.0.0/16"}}]}"""
DENY_ALL = """{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "deny"},
    "spec": {"podSelector": {"matchLabels": {"app": "web"}}, "policyTypes": ["Ingress"]}}"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with sandbox(tmp_path_factory.mktemp("cni"), INVENTORY.format(images=hand_built("images"))) as machines:
        machines.sh("cp1", f"{INSTALL} ufw; ufw allow 22/tcp; ufw --force enable")
        machines.sh("w1", f"{INSTALL} firewalld; systemctl start firewalld; firewall-cmd --state")
        machines.sh("w2", f"{INSTALL} network-manager; systemctl start NetworkManager")
        for host in ("cp1", "w1", "w2"):
            machines.put(host, "/etc/cni/net.d/87-podman-bridge.conflist", PODMAN.encode())
        yield machines


def rebuild(lab, cni):
    result = lab.json("up", "--cni", cni, "--rebuild", "--yes")
    assert proven(result)
    assert result["cluster"]["cni"] == cni
    assert lab.json("plan")["changes"] == []
    return result


def links(lab):
    return lab.sh("all", "ip -br link")


def test_bridge_behind_firewalls_and_beside_podman(lab):
    rebuild(lab, "bridge")
    assert "cni-podman0" not in links(lab)
    rules = lab.sh("cp1", "ufw show added")
    assert "ufw allow 22/tcp" in rules
    assert f"from {lab.address('w1')} to any port 6443" in rules
    etcd = f"timeout 2 bash -c ': < /dev/tcp/{lab.address('cp1')}/%d'"
    assert (lab.attempt("w2", etcd % 6443).ok, lab.attempt("w2", etcd % 2379).ok) == (True, False)


def test_then_flannel(lab):
    plan = lab.json("plan", "--cni", "flannel")
    assert changes(rebuild(lab, "flannel")) == changes(plan)
    assert "flannel.1:unmanaged" in lab.sh("w2", "nmcli -t -f device,state device")
    assert "interface-name:flannel.*" in lab.sh("w2", "NetworkManager --print-config")
    for node in lab.get("nodes")["items"]:
        announced = node["metadata"]["annotations"]["flannel.alpha.coreos.com/public-ip"]
        assert announced == lab.address(node["metadata"]["name"])


def test_then_calico_which_enforces_a_network_policy(lab):
    rebuild(lab, "calico")
    assert "flannel" not in links(lab)
    assert "8472" not in lab.sh("cp1", "ufw show added")
    lab.deploy("web", "echo hello > /tmp/index.html; httpd -f -p 8080 -h /tmp")
    lab.deploy("client")
    address = lab.get("pods -l app=web")["items"][0]["status"]["podIP"]
    fetch = f"kubectl exec deploy/client -- timeout 2 wget -qO- http://{address}:8080/"
    eventually(lambda: lab.attempt("cp1", fetch).text == "hello\n")
    lab.sh("cp1", f"echo '{DENY_ALL}' | kubectl apply -f -")
    eventually(lambda: not lab.attempt("cp1", fetch).ok)
    lab.sh("cp1", "kubectl delete networkpolicy deny; kubectl create configmap homework --from-literal=answer=42")
    eventually(lambda: lab.attempt("cp1", fetch).ok)


def test_then_flannel_again(lab):
    rebuild(lab, "flannel")
    assert "cali" not in links(lab) + lab.sh("all", "iptables-save; ipset list -name; ip route; cat /proc/mounts")


def test_restore_brings_calico_and_its_workloads_back(lab):
    result = lab.json("restore", "--yes")
    assert proven(result)
    assert (result["cluster"]["cni"], "flannel" in links(lab)) == ("calico", False)
    assert lab.get("configmap homework")["data"] == {"answer": "42"}
    eventually(lambda: lab.attempt("cp1", "kubectl exec deploy/web -- true").ok)
