"""A node under rootlesskit. It has a node's files and network, but no kubelet runs there."""

import json

import pytest
from running import eventually, sandbox

pytestmark = [pytest.mark.long, pytest.mark.faults]

INVENTORY = """\
cluster: {name: test-rootless, cni: bridge}
sandbox: {packages: [rootlesskit, uidmap, slirp4netns]}
control_planes: [cp1]
"""
# As in the public report: a runtime's default bridge config, which only the node itself can see.
BRIDGE = {"cniVersion": "0.3.1", "name": "crio", "type": "bridge", "ipam": {"subnet": "10.88.0.0/16"}}
FLANNEL = {"cniVersion": "0.3.1", "name": "cbr0", "plugins": [{"type": "flannel"}]}
NODE = f"""#!/bin/sh -e
rm -f /etc/kubernetes /etc/cni; mkdir -p /etc/kubernetes /etc/cni/net.d
echo '{json.dumps(BRIDGE)}' > /etc/cni/net.d/05-bridge.conf
echo '{json.dumps(FLANNEL)}' > /etc/cni/net.d/10-flannel.conflist
ip address add 10.88.8.5/21 dev tap0
kubectl config --kubeconfig /etc/kubernetes/kubelet.conf set-cluster lab --server https://127.0.0.1:6443
exec sleep infinity
"""
ROOTLESSKIT = "rootlesskit --net=slirp4netns --disable-host-loopback --copy-up=/etc --copy-up=/run"


def test_it_is_diagnosed_inside_and_never_changed(tmp_path):
    with sandbox(tmp_path, INVENTORY) as lab:
        lab.json("prepare")
        lab.sh("cp1", "apt-get install -qqy --no-install-recommends rootlesskit uidmap slirp4netns")
        lab.sh("cp1", "useradd -m owner; mkdir -p /dev/net; [ -e /dev/net/tun ] || mknod /dev/net/tun c 10 200")
        lab.sh("cp1", "chmod 666 /dev/net/tun")
        lab.sh("cp1", "systemctl stop kubelet containerd")
        lab.sh("cp1", f"systemd-run --uid owner --unit other {ROOTLESSKIT} sleep infinity")
        assert lab.json("plan")["changes"]  # Rootless Docker, say, is no node.
        lab.put("cp1", "/usr/local/bin/node", NODE.encode())
        lab.sh("cp1", f"systemd-run --uid owner --unit node {ROOTLESSKIT} /usr/local/bin/node")
        eventually(lambda: lab.attempt("cp1", "[ $(pgrep -c -u owner -x sleep) = 2 ]").ok, 20)
        for command in (["up", "--yes"], ["up", "--rebuild", "--yes"], ["reset", "--yes"]):
            refused = lab.json(*command, expect=2)
            assert "owner runs a rootless node" in refused["error"]["message"] and not refused["changes"]
        result = lab.json("doctor", "--fix", "--yes", expect=1)
        assert not lab.attempt("cp1", "ls /etc/cni/net.d/05-bridge.conf").ok
    told = {finding["code"]: finding["summary"] for finding in result["findings"]}
    assert "05-bridge.conf" in told.get("foreign-cni-config-shadows", ""), told
    assert "in no cluster" not in str(result) and "rootless" in str(result["unchecked"]) and not result["changes"]
