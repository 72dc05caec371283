"""The decisions for a slow machine. `make test-vm` runs a real one."""

from dataclasses import replace
from unittest.mock import MagicMock

import pytest
from recorded import decision, snapshot

from provision.facts import host, observer
from provision.facts.observer import Observer
from provision.remote.kubectl import Kubectl
from provision.tasks.kubeadm_patches import patient_patches, quick_patches
from provision.verify.probes import probes_on

BARE = snapshot("bare")


def test_long_leases_are_only_for_a_lone_control_plane_without_leases_of_its_own(tmp_path):
    lone = decision(tmp_path, BARE).cluster
    several = replace(lone, nodes=tuple(replace(node, role=lone.first_control_plane.role) for node in lone.nodes))
    own = replace(lone, kubeadm={"ClusterConfiguration": {"scheduler": {"extraArgs": {"leader-elect": False}}}})
    assert ["kube-scheduler+json" in patient_patches(c) for c in (lone, several, own)] == [True, False, False]


@pytest.mark.parametrize(
    "override",
    [
        {"InitConfiguration": {"timeouts": {"controlPlaneComponentHealthCheck": "20m"}}},
        {"ClusterConfiguration": {"apiServer": {"timeoutForControlPlane": "20m"}}},
    ],
)
def test_no_patch_cuts_the_users_timeout_short(tmp_path, override):
    usual = decision(tmp_path, BARE).cluster
    own = replace(usual, kubeadm=override)
    assert "startupProbe" in str(quick_patches(usual))
    assert "startupProbe" not in str([quick_patches(own), patient_patches(own)])


@pytest.mark.parametrize(("look_seconds", "rests"), [(0.2, []), (5, [10]), (60, [30])])
def test_slow_looks_are_made_less_often(monkeypatch, look_seconds, rests):
    slept, watcher = [], Observer({}, "cp1")
    monkeypatch.setattr(observer.time, "sleep", slept.append)
    watcher.look_seconds = look_seconds
    watcher.rest()
    assert slept == rests


def test_a_look_that_another_host_made_meanwhile_serves_this_one_too(monkeypatch):
    looks, watcher = [], Observer({}, "cp1")
    monkeypatch.setattr(watcher, "_with_cluster", lambda hosts: looks.append(hosts) or BARE)
    watcher.snapshot()
    for meanwhile, total in ((watcher.look_again, 2), (lambda: None, 3)):
        monkeypatch.setattr(watcher, "rest", meanwhile)
        watcher.await_news()
        watcher.snapshot()
        assert len(looks) == total


@pytest.mark.parametrize(("facts_seconds", "limit"), [(0.3, 30), (40, 120), (500, 180)])
def test_kubectl_gets_more_time_where_the_facts_came_slowly(monkeypatch, facts_seconds, limit):
    shell = MagicMock()
    kubectl = Kubectl(shell)  # Made before the facts are read, as the proof's is.
    monkeypatch.setattr(host, "time", MagicMock(monotonic=iter([0, facts_seconds]).__next__))
    monkeypatch.setattr(host, "read_sections", MagicMock())
    monkeypatch.setattr(host, "parse_host", MagicMock())
    host.observe_host(shell)
    with probes_on(kubectl, ["cp1"]):
        pass
    assert [f" timeout {limit} " in call.args[0] for call in shell.run.call_args_list] == [True, True]
