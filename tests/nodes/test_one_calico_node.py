"""Two of the founding cases, on the kind of cluster that they happened on."""

import pytest
from loop import assert_healthy, diagnosed, named_and_repaired, repaired
from running import eventually, hand_built, proven, sandbox

pytestmark = [pytest.mark.long, pytest.mark.faults]

INVENTORY = 'cluster: {{name: test-one, untaint: false}}\nsandbox: {{images: "{images}"}}\ncontrol_planes: [cp1]\n'
ONLY_MASTER = '{"spec": {"template": {"spec": {"tolerations": [{"key": "node-role.kubernetes.io/master"}]}}}}'


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with sandbox(tmp_path_factory.mktemp("one"), INVENTORY.format(images=hand_built("images"))) as machines:
        assert proven(machines.json("up"))
        yield machines


def test_healthy(lab):
    assert proven(assert_healthy(lab, "one-node", probe=True))


def test_founding_case_4_calicos_controller_tolerates_only_master(lab):
    lab.sh("cp1", f"kubectl -n kube-system patch deployment calico-kube-controllers -p '{ONLY_MASTER}'")
    eventually(lambda: "Pending" in lab.sh("cp1", "kubectl -n kube-system get pods"))
    named_and_repaired(lab, "control-plane-taint-untolerated", "cp1", "founding-case")
    assert lab.get("node cp1")["spec"]["taints"] != []


def test_founding_case_1_a_stalled_machine_with_certificates_near_their_end(lab):
    lab.sh(
        "cp1",
        "cd /etc/kubernetes/pki; openssl x509 -in apiserver.crt -CA ca.crt -CAkey ca.key -days 11 -set_serial 7 > new\n"
        "mv new apiserver.crt",
    )
    lab.json("break", "leader-election-lost", "--yes")
    findings = {f["code"]: f for f in diagnosed(lab, "leader-election-lost.cp1.founding-case")["findings"]}
    assert set(findings) == {"leader-election-lost", "control-plane-certs-expired"}
    assert findings["control-plane-certs-expired"]["severity"] == "warning"
    assert "in 11 days" in findings["control-plane-certs-expired"]["summary"]
    repaired(lab, *findings)
