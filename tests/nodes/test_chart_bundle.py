"""The homelab example, with its chart from a repository, comes up from a bundle with the mirror stopped."""

import pytest
import yaml
from homelab import GREETING, SECRET, in_the_sandbox, page, url_in
from running import proven, provision, sandbox

from provision.model.upstream import PROBE_IMAGE

pytestmark = pytest.mark.long

IMAGE = PROBE_IMAGE.replace("registry.k8s.io", "quay.io")  # Nothing but the chart names it.


def test_bare_nodes_get_helm_the_chart_and_its_image_from_the_bundle(tmp_path):
    settings = yaml.safe_load(in_the_sandbox(tmp_path, "test-chart-bundle"))
    settings["addons"].pop("metallb", None)  # So that the way in through a node's port is tried too.
    settings["charts"][0] |= {"chart": "hello", "repo": "http://teacher:s3cret@mirror.sandbox.test/charts"}
    settings["charts"][0]["values"]["image"] = IMAGE
    file, student = tmp_path / "lab.bundle", {"XDG_CACHE_HOME": str(tmp_path / "empty")}
    with sandbox(tmp_path, yaml.safe_dump(settings)) as lab:
        lab.json("bundle", file)
        assert provision(file, program=("grep", "-c", "-e", "s3cret", "-e", SECRET)).stdout == "0\n"
        lab.json("sandbox down", "cp1")
        lab.json("sandbox up")
        own = lab.as_own_machines("own.yml")
        with lab.without_mirror():
            other = own.variant("other.yml", "  name: hello\n", "  name: hello\n  version: 1.0.0\n")
            refusal = other.json("up", "--bundle", file, env=student, expect=2)["error"]["message"]
            assert "lacks the chart http://mirror.sandbox.test/charts/hello 1.0.0" in refusal
            result = own.json("up", "--bundle", file, "--timeout", "120", env=student)
        assert proven(result) and url_in(result) == f"http://{lab.address('cp1')}:32080/"
        assert page(url_in(result)) == GREETING
        assert page(url_in(result), "route.lab.test") == GREETING
        assert "hello-1.1.0" in lab.sh("cp1", "helm list -A")
