"""Disks and processors that cannot carry a node, on recorded facts."""

import pytest
from recorded import decision, examination, snapshot, with_changes, with_file

from provision import InputError
from provision.cni.networks.calico import CALICO
from provision.model.host_facts import FileSystem
from provision.model.paths import KUBELET_CONFIG
from provision.model.version import Version

BARE, RUNNING = snapshot("bare"), snapshot("running")
HOLDERS = ("programs", "kubelet", "etcd", "containerd")


def with_disk(seen, size, free, **apart):
    systems = dict.fromkeys(HOLDERS, FileSystem("/", size, free)) | apart
    return with_changes(seen, {f"hosts|{name}|file_systems": systems for name in seen.hosts})


def refusal(folder, seen, cluster="", **options):
    try:
        decision(folder, seen, cluster, **options)
    except InputError as error:
        return error.hosts, error.message
    return (), ""


@pytest.mark.parametrize(
    ("size", "free", "cluster", "hosts"),
    [
        (4800, 2700, "", ("cp1",)),  # A cloud image on a 5 GB disk.
        (4800, 2700, "cni: flannel", ()),
        (2300, 500, "cni: bridge", ("cp1", "w1", "w2")),  # One that was never grown.
        (9700, 7600, "", ()),
        (1_000_000, 100_000, "", ("cp1", "w1", "w2")),  # The kubelet would evict at once, at 15%.
    ],
)
def test_a_disk_is_judged_by_the_role_and_the_network(tmp_path, size, free, cluster, hosts):
    assert refusal(tmp_path, with_disk(BARE, size, free), cluster)[0] == hosts


def test_the_refusal_has_the_figures_and_the_remedy(tmp_path):
    assert refusal(tmp_path, with_disk(BARE, 4800, 2700))[1] == (
        "cp1: / has 2700 MB free, and needs 2820 MB: 2100 for what is still to be installed, and 720 below which "
        "the kubelet evicts pods. Grow the disk and its file system, or free that much."
    )


@pytest.mark.parametrize(("limit", "fits"), [("5%", True), ("2Gi", True), ("100%", True), ("200G", False)])
def test_the_users_own_eviction_threshold_counts(tmp_path, limit, fits):
    extra = f"kubeadm: {{KubeletConfiguration: {{evictionHard: {{imagefs.available: {limit}}}}}}}\n"
    assert (refusal(tmp_path, with_disk(BARE, 1_000_000, 100_000), extra=extra)[0] == ()) == fits


def test_images_are_counted_against_the_file_system_that_gets_them(tmp_path):
    assert refusal(tmp_path, with_disk(BARE, 4000, 1400, containerd=FileSystem("/data", 9000, 8000)))[0] == ()
    small = with_disk(BARE, 90_000, 80_000, containerd=FileSystem("/data", 1000, 900))
    assert "w2: /data has 900 MB free" in refusal(tmp_path, small)[1]


def test_a_rebuild_needs_no_room_for_what_is_there_and_a_member_is_never_refused(tmp_path):
    assert refusal(tmp_path, with_disk(RUNNING, 4800, 800), rebuild=True)[0] == ()
    assert refusal(tmp_path, with_disk(RUNNING, 4800, 800), "cni: calico", rebuild=True)[0] == ("cp1", "w1", "w2")
    assert refusal(tmp_path, with_disk(RUNNING, 4800, 100))[0] == ()


@pytest.mark.parametrize(
    ("cluster", "hosts"), [("", ("w1",)), ("kubernetes: 1.32", ("w1",)), ("kubernetes: 1.31", ()), ("cni: flannel", ())]
)
def test_an_old_processor_is_refused_only_for_a_calico_that_needs_more(tmp_path, cluster, hosts, monkeypatch):
    monkeypatch.setattr("provision.decide.cluster.cni_manifest", lambda *_: None)  # Older ones need the network.
    seen = with_changes(BARE, {"hosts|w1|system|missing_cpu_flags": ("popcnt",)})
    refused, message = refusal(tmp_path, seen, cluster)
    assert refused == hosts
    assert ("lacks popcnt" in message and "cpu: host" in message) == bool(hosts)


@pytest.mark.parametrize(
    ("config", "hosts"), [("", ("w2",)), ("evictionHard:\n  imagefs.available: 2Gi\nkind: x\n", ())]
)
def test_a_joining_host_is_judged_by_the_clusters_own_threshold(tmp_path, config, hosts):
    growing = with_changes(RUNNING, {"hosts|w2": BARE.hosts["w2"]})
    seen = with_file(with_disk(growing, 500_000, 60_000), "cp1", KUBELET_CONFIG, config)
    assert refusal(tmp_path, seen)[0] == hosts


def test_the_calico_that_runs_counts_and_not_the_one_that_would_be_installed():
    running = examination("healthy.calico").snapshot.cluster
    assert CALICO.version(Version(1, 30), running) == Version(3, 32, 1)
    assert CALICO.version(Version(1, 30), None) == Version(3, 29, 7)
