import re

import pytest
from recorded import ROOT
from running import proven, sandbox


@pytest.mark.long
def test_the_manuals_override_undoes_the_settings_for_speed(tmp_path):
    (override,) = re.findall(r"(?s)```yaml\n(kubeadm:.*?)```", (ROOT / "docs/reference/stock.md").read_text())
    with sandbox(tmp_path, f"cluster: {{name: test-stock, cni: bridge}}\ncontrol_planes: [cp1]\n{override}") as lab:
        assert proven(lab.json("up"))
        assert "BEGIN RSA PRIVATE KEY" in lab.sh("cp1", "head -n 1 /etc/kubernetes/pki/ca.key")
        (manager,) = lab.get("-n kube-system pod kube-controller-manager-cp1")["spec"]["containers"]
        (dns,) = lab.get("-n kube-system deployment coredns")["spec"]["template"]["spec"]["containers"]
        assert manager["startupProbe"]["periodSeconds"] == dns["readinessProbe"]["periodSeconds"] == 10
        assert {"--kube-api-qps=20", "--leader-elect-retry-period=2s"} <= set(manager["command"])
        assert "minSyncPeriod: 1s" in lab.get("-n kube-system configmap kube-proxy")["data"]["config.conf"]
