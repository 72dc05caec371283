"""One node that a student built by hand, and a build that is cut off."""

import pytest
from loop import assert_healthy
from running import proven, sandbox

from provision.model.upstream import PROBE_IMAGE

pytestmark = pytest.mark.long

INVENTORY = "cluster: {name: test-hand}\ncontrol_planes: [cp1]\n"
KUBEADM = """\
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {{advertiseAddress: {address}}}
nodeRegistration:
  name: student
  ignorePreflightErrors: [SystemVerification]
  kubeletExtraArgs: [{{name: node-ip, value: {address}}}]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: {version}
etcd: {{local: {{imageTag: "{etcd}"}}}}
networking: {{podSubnet: 10.70.0.0/16}}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {{maxPerCore: 0}}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
evictionHard: {{nodefs.available: 200Mi, imagefs.available: 200Mi}}
imageGCHighThresholdPercent: 100
"""
# A pod network that provision has never heard of. It is enough for one node.
NETWORK = f"""\
apiVersion: apps/v1
kind: DaemonSet
metadata: {{name: tiny-net, namespace: default}}
spec:
  selector: {{matchLabels: {{app: tiny-net}}}}
  template:
    metadata: {{labels: {{app: tiny-net}}}}
    spec:
      hostNetwork: true
      tolerations: [{{operator: Exists}}]
      volumes: [{{name: cni, hostPath: {{path: /etc/cni/net.d}}}}]
      containers:
        - name: agent
          image: {PROBE_IMAGE}
          volumeMounts: [{{name: cni, mountPath: /cni}}]
          command: [sh, -c, 'echo "$0" > /cni/new; mv /cni/new /cni/10-tiny.conflist; sleep 9999']
          args:
            - '{{"cniVersion": "0.4.0", "name": "tiny", "plugins": [{{"type": "bridge", "isDefaultGateway": true,
               "hairpinMode": true, "ipam": {{"type": "host-local", "subnet": "10.70.0.0/24"}}}}]}}'
"""
CA = "cat /etc/kubernetes/pki/ca.crt"


def build_by_hand(machines):
    machines.json("prepare", "--cni", "none")
    config = KUBEADM.format(
        address=machines.address("cp1"),
        version=machines.sh("cp1", "kubeadm version -o short"),
        etcd=machines.sh("cp1", "ctr -n k8s.io images list -q | sed -n 's/.*etcd://p'"),
    )
    machines.put("cp1", "/root/kubeadm.yml", config.encode())
    machines.sh("cp1", "kubeadm init --config /root/kubeadm.yml")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with sandbox(tmp_path_factory.mktemp("hand"), INVENTORY) as machines:
        build_by_hand(machines)
        yield machines


@pytest.fixture(scope="module")
def adopted(lab):
    authority = lab.sh("cp1", CA)
    lab.inventory.with_name("tiny.yml").write_text(NETWORK)
    custom = lab.variant("custom.yml", "name: test-hand", "name: test-hand, cni: {manifest: tiny.yml}")
    return authority, custom, custom.json("up")


def test_it_is_adopted_and_given_a_network_from_a_manifest(lab, adopted):
    authority, custom, result = adopted
    assert proven(result)
    assert (result["cluster"]["cni"], result["cluster"]["pod_cidr"]) == ("custom", "10.70.0.0/16")
    assert lab.sh("cp1", CA) == authority
    assert_healthy(lab, "hand-built")
    assert [node["metadata"]["name"] for node in lab.get("nodes")["items"]] == ["student"]
    assert custom.json("plan")["changes"] == lab.json("plan")["changes"] == []
    older = lab.json("plan", "--kubernetes", "1.33")
    assert (older["changes"], older["cluster"]["kubernetes"]) == ([], result["cluster"]["kubernetes"])


def test_a_rebuild_that_dies_in_kubeadm_init_is_finished_by_a_plain_up(lab, adopted):
    kill = "until grep -qs 10.71.0.0 /etc/kubernetes/manifests/*; do sleep 0.2; done; sleep 2; pkill -9 -x kubeadm"
    lab.sh("cp1", f"systemd-run -q sh -c '{kill}'")
    failed = lab.json("up", "--rebuild", "--yes", "--cni", "bridge", "--pod-cidr", "10.71.0.0/16", expect=1)
    assert "kubeadm init" in failed["error"]["message"]
    result = lab.json("up")
    assert proven(result)
    assert (result["cluster"]["cni"], result["cluster"]["pod_cidr"]) == ("bridge", "10.71.0.0/16")
    assert lab.sh("cp1", "ls /var/lib/provision/saves").split() == ["auto-1", "partial-1"]
    assert lab.sh("cp1", "ls /etc/cni/set-aside") == "10-tiny.conflist"
