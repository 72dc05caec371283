"""Flannel's own chart as the pod network, and a rebuild to another network."""

import pytest
from running import changes, hand_built, proven, sandbox

pytestmark = pytest.mark.long

CHART = """
    chart: "{chart}"
    namespace: kube-flannel
    values:
      podCidr: "{{{{ cluster.pod_cidr }}}}"
      flannel: {{args: [--ip-masq, --kube-subnet-mgr, --iface=eth1]}}
      api: "https://{api}\""""
INVENTORY = """\
cluster:
  name: test-network-chart
  cni: {cni}
sandbox: {{images: "{images}"}}
control_planes: [cp1]
workers: [w1]
"""
TRACES = "ip -br link; ip route; iptables-nft-save; iptables-legacy-save; ls /run /var/lib/cni /etc/cni/net.d"


def test_it_gets_the_chosen_range_and_leaves_nothing_behind(tmp_path):
    chart = CHART.format(chart=hand_built("flannel-chart"), api="{{ cluster.api_address }}:{{ cluster.api_port }}")
    with sandbox(tmp_path, INVENTORY.format(cni=chart, images=hand_built("images"))) as lab:
        lab.sh("w1", "ip route add 10.244.0.0/16 dev eth0")  # The chart's own default is taken.
        plan, result = lab.json("plan"), lab.json("up", "--timeout", "120")
        assert proven(result) and changes(plan) == changes(result)
        pods = result["cluster"]["pod_cidr"]
        assert (
            pods != "10.244.0.0/16"
            and lab.sh("all", f"grep -c FLANNEL_NETWORK={pods} /run/flannel/subnet.env") == "1\n1"
        )
        assert f"api: https://{lab.address('cp1')}:6443" in lab.sh(
            "cp1", "helm -n kube-flannel get values flannel-chart"
        )
        assert lab.json("up")["changes"] == [] and lab.json("doctor", "--no-probe")["findings"] == []
        assert (
            "not the release kube-flannel/other"
            in lab.variant("other.yml", "    namespace:", "    name: other\n    namespace:").json("up", expect=4)[
                "error"
            ]["message"]
        )

        assert "flannel" in lab.sh("all", TRACES)
        assert proven(lab.json("up", "--cni", "bridge", "--rebuild", "--yes"))
        assert "flannel" not in lab.sh("all", TRACES).lower() + lab.sh("cp1", "helm list -A; kubectl get namespaces")
