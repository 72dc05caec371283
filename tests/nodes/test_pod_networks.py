"""Real Flannel and real Calico on three nodes with containerd 2, behind real firewalls, with no reboot in between."""

import shutil

import pytest
from running import changes, eventually, hand_built, proven, sandbox
from systems import publish_deb
from test_containerd_2 import UNIT

from provision.machines.computer import architecture, write_tree

INVENTORY = """\
cluster: {{name: test-cni}}
sandbox: {{images: "{images}", files: files, packages: [ufw, firewalld, network-manager]}}
control_planes: [cp1]
workers: [w1, w2]
"""
INSTALL = "apt-get update -qq; DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends"
USERS_BRIDGES = """
ip link add calibre0 up type bridge; ip address add 10.97.0.1/32 dev calibre0
ip link add calibre-library up type bridge; ip address add 10.97.0.2/32 dev calibre-library
"""
PODMAN = """{"cniVersion": "0.4.0", "name": "podman", "plugins": [
    {"type": "bridge", "bridge": "cni-podman0", "ipam": {"type": "host-local", "subnet": "10.88.0.0/16"}}]}"""
DENY_ALL = """{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "deny"},
    "spec": {"podSelector": {"matchLabels": {"app": "web"}}, "policyTypes": ["Ingress"]}}"""


def publish_containerd_2(folder):
    """As Ubuntu ships it: the distribution's own package, with no config file."""
    stage = folder / "stage"
    control = "Package: containerd\nVersion: 2.2.0\nDepends: runc\nMaintainer: the tests\nDescription: containerd\n"
    files = {
        "DEBIAN/control": f"{control}Architecture: {architecture()}\n",
        "DEBIAN/postinst": "#!/bin/sh\nsystemctl enable --now containerd\n",
        "usr/lib/systemd/system/containerd.service": UNIT.decode().replace("/usr/local", "/usr"),
    }
    write_tree(stage, files)
    shutil.copytree(hand_built("containerd-2.2"), stage / "usr/bin", ignore=shutil.ignore_patterns("crictl"))
    publish_deb(stage, folder / "files/updates")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder, images = tmp_path_factory.mktemp("cni"), hand_built("images")
    (folder / "files").mkdir()
    with sandbox(folder, INVENTORY.format(images=images)) as machines:
        publish_containerd_2(folder)
        machines.json("sandbox up")
        machines.sh("all", "echo 'deb http://mirror.sandbox.test/updates ./' >> /etc/apt/sources.list")
        machines.sh("cp1", f"{INSTALL} ufw; ufw allow 22/tcp; ufw --force enable")
        machines.sh("w1", f"{INSTALL} firewalld; systemctl start firewalld; firewall-cmd --state")
        machines.sh("w2", f"{INSTALL} network-manager; systemctl start NetworkManager")
        machines.sh("w2", USERS_BRIDGES)
        for host in ("cp1", "w1", "w2"):
            machines.put(host, "/etc/cni/net.d/87-podman-bridge.conflist", PODMAN.encode())
        yield machines


def rebuild(lab, cni):
    result = lab.json("up", "--cni", cni, "--rebuild", "--yes")
    assert proven(result)
    assert result["cluster"]["cni"] == cni
    runtimes = {node["status"]["nodeInfo"]["containerRuntimeVersion"][:17] for node in lab.get("nodes")["items"]}
    assert runtimes == {"containerd://2.2."}
    assert lab.json("plan")["changes"] == []
    return result


def links(lab):
    return lab.sh("all", "ip -br link | grep -v ^calibre")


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
    users = lab.sh("w2", "nmcli -t -f device,state device | grep ^calibre").splitlines()
    assert len(users) == 2 and "unmanaged" not in "".join(users)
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
