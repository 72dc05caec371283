"""One node, built by the script in the docs, from upstream's own addresses and through a proxy."""

import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from recorded import ROOT
from running import provision, sandbox

pytestmark = pytest.mark.long

PASSWORD = "pr0xy-secret"
INVENTORY = f"""\
cluster: {{name: test-urls, cni: bridge}}
sandbox: {{upstream_urls: true, packages: [tinyproxy-bin]}}
proxy: {{http: "http://user:{PASSWORD}@127.0.0.1:8888"}}
control_planes: [cp1]
"""
START_PROXY = f"""
apt-get update -qq; apt-get install -qqy tinyproxy-bin
printf 'Port 8888\\nListen 127.0.0.1\\nBasicAuth user {PASSWORD}\\nLogFile "/var/log/proxy"\\n' > /etc/proxy.conf
systemd-run tinyproxy -d -c /etc/proxy.conf
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("urls")
    script = re.search(r"```python\n(.*?)```", (ROOT / "docs/reference/library.md").read_text(), re.DOTALL)[1]
    with sandbox(folder, INVENTORY) as lab:
        lab.sh("cp1", START_PROXY)
        yield SimpleNamespace(lab=lab, script=provision(program=(sys.executable, "-c", script), cwd=folder))


def test_the_script_builds_a_cluster_and_the_library_prints_nothing(built):
    assert (built.script.returncode, built.script.stderr) == (0, "")
    assert re.fullmatch(r"Kubernetes 1\.34\.\d+: \d+ changes, 11 checks passed\n\S+/kubeconfig\n", built.script.stdout)


def test_packages_and_images_came_over_https_with_redirects(built):
    requests = Path("/var/lib/provision-sandbox/test-urls/mirror/access.log").read_text()
    assert "307 https://pkgs.k8s.io/core:/stable:/v1.34/deb/Release.key" in requests
    assert re.search(r"307 https://pkgs.k8s.io/\S+kubelet\S+\.deb", requests)
    assert "307 https://registry.k8s.io/v2/kube-apiserver/" in requests


def test_downloads_use_the_proxy_and_the_cluster_does_not(built):
    log = built.lab.sh("cp1", "cat /var/log/proxy")
    assert "CONNECT pkgs.k8s.io:443" in log and "CONNECT registry.k8s.io:443" in log
    assert ":6443" not in log
    environment = built.lab.sh("cp1", "tr '\\0' '\\n' < /proc/$(pgrep -x containerd)/environ")
    assert re.search(r"NO_PROXY=.*10\.96\.0\.0/16", environment)


def test_the_proxys_password_is_in_no_log_and_no_readable_file(built, private_home):
    assert not [log for log in private_home.rglob("*.log") if PASSWORD in log.read_text()]
    readable = built.lab.sh("cp1", f"runuser -u lab -- grep -rls {PASSWORD} /etc /var/lib/provision || true")
    assert readable == "/etc/proxy.conf"  # The test's own.


def test_one_node_runs_a_workload(built):
    built.lab.deploy("web")
    assert built.lab.get("deployment web")["status"]["availableReplicas"] == 1
    assert built.lab.json("plan")["changes"] == []


def test_an_override_reaches_the_node_that_runs(built):
    edited = built.lab.variant("edited.yml", "proxy: {", "kubeadm: {KubeletConfiguration: {maxPods: 50}}\nproxy: {")
    edited.json("up")
    assert built.lab.get("node cp1")["status"]["capacity"]["pods"] == "50"
    assert edited.json("plan")["changes"] == []
