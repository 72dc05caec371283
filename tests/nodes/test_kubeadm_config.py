"""The generated config, judged by every kubeadm that can be had."""

import subprocess

import pytest
import yaml
from recorded import decision, snapshot

from provision.model.version import Version
from provision.tasks.cluster.kubeadm_config import DISCOVERY_FILE, init_config, join_config

OVERRIDES = """\
kubeadm:
  ClusterConfiguration:
    apiServer: {extraArgs: {event-ttl: 2h, profiling: false}}
    scheduler: {extraArgs: [{name: v, value: 3}]}
  JoinConfiguration:
    nodeRegistration: {kubeletExtraArgs: [{name: node-labels, value: tier=edge}]}
  KubeletConfiguration: {maxPods: 50}
"""


@pytest.mark.parametrize("minor", ["1.24", "1.25", "1.29", "1.30", "1.31", "1.32", "1.33", "1.34"])
def test_real_kubeadm_accepts_the_config(tmp_path, minor):
    from provision.machines.mirror import conda

    version = conda.cached_kubernetes(Version.parse(minor)) or conda.download_kubernetes(Version.parse(minor))
    cluster = decision(tmp_path, snapshot("bare"), f"kubernetes: {minor}, cni: bridge", extra=OVERRIDES).cluster
    init = init_config(cluster, cluster.nodes[0], version, str(tmp_path))
    join = join_config(cluster, cluster.nodes[1], version, "abcdef.0123456789abcdef")

    def accepts(text):
        (tmp_path / "config.yml").write_text(text.replace(DISCOVERY_FILE, __file__))  # It only has to exist.
        # Before `validate` existed, `migrate` ran the same checks but only warned of unknown fields.
        how = ["validate", "--config"] if version.minor >= 28 else ["migrate", "--old-config"]
        command = [conda.kubernetes_programs(version) / "kubeadm", "config", *how, tmp_path / "config.yml"]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.returncode == 0 and "unknown field" not in done.stderr

    assert accepts(init)
    assert accepts(join)
    assert not accepts(init.replace("podSubnet", "podSubnit"))
    assert yaml.safe_load(join)["apiVersion"].endswith("v1beta3" if version.minor <= 30 else "v1beta4")
    assert "node-ip" in join and "tier=edge" in join
