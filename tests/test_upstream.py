"""The table of upstream's versions, and what is chosen from it."""

import re
from datetime import date

import pytest
from recorded import HOSTS, ROOT, snapshot, with_changes

from provision.decide.cluster import decide
from provision.decide.versions import version_remarks
from provision.lab.loading import load_inventory
from provision.model import upstream
from provision.model.version import Version
from provision.tasks.node.downloads import NETWORK_HICCUP


def test_the_default_is_one_that_the_pinned_calico_supports(tmp_path):
    (tmp_path / "inventory.yml").write_text(HOSTS)
    bare = snapshot("bare")
    seen = with_changes(bare, {f"hosts|{name}|system|cgroup_v2": True for name in bare.hosts})
    cluster = decide(load_inventory(tmp_path / "inventory.yml", {}), seen, ()).cluster
    assert (cluster.kubernetes, cluster.cni_manifest.name) == (Version(1, 36), "calico-v3.32.1.yaml")
    assert list(version_remarks(cluster.kubernetes, "calico", date(2027, 1, 1))) == []


def test_the_examples_name_the_default():
    texts = "".join(file.read_text() for file in (ROOT / "inventories").glob("*.yml"))
    assert set(re.findall(r'kubernetes: "(.*?)"', texts)) == {str(upstream.DEFAULT_KUBERNETES)}


@pytest.mark.parametrize(
    ("version", "cni", "said"),
    [
        ("1.34.3", "calico", ["no security fixes since 2026-10-27"]),
        ("1.37", "flannel", []),
        ("1.37", "calico", ["Calico 3.32.1 is tested only up to Kubernetes 1.36"]),
        ("1.38", "bridge", ["newer than 1.37"]),
    ],
)
def test_a_version_outside_what_is_supported_gets_a_note(version, cni, said):
    notes = list(version_remarks(Version.parse(version), cni, date(2027, 1, 1)))
    assert len(notes) == len(said)
    assert all(words in note.text for words, note in zip(said, notes, strict=True))


@pytest.mark.parametrize(
    ("said", "passes"),
    [
        ("dial tcp 203.0.113.7:443: i/o timeout", True),
        ("lookup quay.io on 127.0.0.53:53: server misbehaving", True),
        ("connect: connection timed out", True),
        ("unexpected status code: 429 Too Many Requests", True),
        ("curl: (22) The requested URL returned error: 429", True),
        ("curl: (35) error:0A000126:SSL routines", True),
        ("curl: (22) The requested URL returned error: 404", False),
        ("curl: (60) SSL certificate problem", False),
    ],
)
def test_a_download_is_tried_again_only_after_an_error_that_passes(said, passes):
    assert bool(re.search(NETWORK_HICCUP, said, re.IGNORECASE)) == passes
