"""The decisions for a slow machine. `make test-vm` runs a real one."""

import re
from dataclasses import replace
from unittest.mock import MagicMock

import pytest
from recorded import decision, snapshot

from provision import ClusterError
from provision.facts import host, observer
from provision.facts.cluster import observe_cluster
from provision.facts.observer import Observer
from provision.remote.kubectl import Kubectl
from provision.tasks.cluster.kubeadm_patches import patient_patches, quick_patches
from provision.verify import traffic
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


def limits(shell):
    """Of each kubectl request that the shell was given."""
    return [int(re.search(r" timeout (\d+) ", call.args[0])[1]) for call in shell.run.call_args_list]


@pytest.mark.parametrize(("readings", "limit"), [([0.3], 30), ([40], 120), ([40, 5], 120), ([500], 180)])
def test_kubectl_gets_more_time_where_the_facts_came_slowly(monkeypatch, readings, limit):
    shell = MagicMock(facts_seconds=0.0)
    kubectl = Kubectl(shell)  # Made before the facts are read, as the proof's is.
    monkeypatch.setattr(host, "read_sections", MagicMock())
    monkeypatch.setattr(host, "parse_host", MagicMock())
    for seconds in readings:
        monkeypatch.setattr(host, "time", MagicMock(monotonic=iter([0, seconds]).__next__))
        host.observe_host(shell)
    shell.run.return_value.stdout = '{"items": []}'
    with probes_on(kubectl, ["cp1"], True):
        pass
    assert limits(shell) == [limit] * 3


def test_a_look_at_the_cluster_is_as_patient_unless_told_otherwise():
    shell = MagicMock(facts_seconds=40)
    shell.run.return_value.stdout = '{"items": []}'
    observe_cluster(Kubectl(shell))
    observe_cluster(Kubectl(shell), seconds=15)
    assert limits(shell) == [120, 15]


@pytest.mark.parametrize(("facts_seconds", "slowness", "limit"), [(40, 1, 120), (0.3, 3, 90)])
def test_traffic_gets_more_time_for_slow_facts_or_a_slow_api(facts_seconds, slowness, limit):
    shell, pod = MagicMock(facts_seconds=facts_seconds), MagicMock()
    shell.run.return_value.text, pod.name = "", "probe"
    traffic._attempt(Kubectl(shell), MagicMock(), pod, pod, "10.96.0.9", 1, slowness)
    assert limits(shell) == [limit, limit]


@pytest.mark.parametrize(("retry", "tries"), [(True, 2), (False, 1)])
def test_a_request_for_probes_that_hangs_is_made_again_unless_it_is_an_early_one(monkeypatch, retry, tries):
    requests, now = [], [0]

    def hang(verb, *arguments, **options):
        requests.append(verb)
        now[0] += 31
        return MagicMock(ok=False, complaint="no answer in 30 s")

    monkeypatch.setattr("tenacity.time", MagicMock(monotonic=lambda: now[0]))
    kubectl = MagicMock(patience=30, side_effect=hang)
    with pytest.raises(ClusterError, match="no answer in 30 s"), probes_on(kubectl, ["cp1"], True, retry):
        pass
    assert requests == [*["apply"] * tries, "get", "delete"]
