"""The decisions for a slow machine. `make test-vm` runs a real one."""

import re
from dataclasses import replace

import pytest
from clock import Clock
from recorded import decision, snapshot

from provision import ClusterError
from provision.facts.cluster import observe_cluster
from provision.facts.host import observe_host
from provision.facts.observer import Observer
from provision.model.result import Output
from provision.remote.kubectl import Kubectl
from provision.remote.pace import Pace
from provision.tasks.cluster.kubeadm_patches import patient_patches, quick_patches
from provision.verify.probes import Probes, probes_on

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


class SlowShell:
    """Answers each request with nothing, after so many seconds by its clock."""

    name, run_id, peer_address = "cp1", "", None

    def __init__(self, seconds=0, status=0, stdout=b'{"items": []}'):
        self.pace, self.seconds, self.status, self.stdout = Pace(Clock()), seconds, status, stdout
        self.requests, self.limits = [], []

    def run(self, script, stdin="", timeout=None, log_as="", **_):
        self.pace.clock.now += self.seconds
        if log_as.startswith("kubectl"):
            self.requests.append(log_as.split()[1])
            self.limits.append(int(re.search(r" timeout (\d+) ", script)[1]))
        return Output(self.name, self.status, self.stdout, b"no answer in 30 s" if self.status else b"")

    def read_facts_in(self, *readings):
        for self.seconds in readings:
            observe_host(self)
        self.seconds = 0
        return self


@pytest.mark.parametrize(("look_seconds", "rests"), [(0.2, []), (5, [10]), (60, [30])])
def test_slow_looks_are_made_less_often(look_seconds, rests):
    shell = SlowShell(look_seconds)
    observe_cluster(Kubectl(shell))
    shell.pace.rest()
    assert shell.pace.clock.slept == rests


def test_a_look_that_another_host_made_meanwhile_serves_this_one_too():
    shell = SlowShell(seconds=5)
    observer = Observer({"cp1": shell}, "cp1", shell.pace)
    observer.learn(snapshot("running").hosts)
    observer.snapshot()
    for meanwhile, total in ((observer.look_again, 2), (lambda: None, 3)):
        shell.pace.clock.sleep = lambda _, meanwhile=meanwhile: meanwhile()
        observer.wait_and_refresh()
        observer.snapshot()
        assert len(shell.requests) == total


@pytest.mark.parametrize(("readings", "limit"), [([0.3], 30), ([40], 120), ([40, 5], 120), ([500], 180)])
def test_kubectl_gets_more_time_where_the_facts_came_slowly(readings, limit):
    shell = SlowShell()
    kubectl = Kubectl(shell)  # Made before the facts are read, as the proof's is.
    shell.read_facts_in(*readings)
    with probes_on(kubectl, ["cp1"], []):
        pass
    assert shell.limits == [limit] * 3


def test_a_look_at_the_cluster_is_as_patient_unless_told_otherwise():
    shell = SlowShell().read_facts_in(40)
    observe_cluster(Kubectl(shell))
    Kubectl(shell)("version", seconds=15)
    assert shell.limits == [120, 15]


@pytest.mark.parametrize(("facts_seconds", "look_seconds", "limit"), [(40, 1, 120), (0.3, 3, 90)])
def test_traffic_gets_more_time_for_slow_facts_or_a_slow_api(facts_seconds, look_seconds, limit):
    shell = SlowShell().read_facts_in(facts_seconds)
    shell.seconds = look_seconds
    Probes(Kubectl(shell), "run", ["cp1"]).look()
    Kubectl(shell)("exec")
    assert shell.limits[1:] == [limit]


def test_a_request_that_fails_slowly_makes_no_later_one_slower():
    shell = SlowShell(seconds=30, status=124)
    observe_cluster(Kubectl(shell))
    observe_cluster(Kubectl(shell))
    assert shell.limits == [30, 30]


@pytest.mark.parametrize(("retry", "tries"), [(True, 2), (False, 1)])
def test_a_request_for_probes_that_hangs_is_made_again_unless_it_is_an_early_one(retry, tries):
    shell = SlowShell(seconds=31, status=124)
    with pytest.raises(ClusterError, match="no answer in 30 s"), probes_on(Kubectl(shell), ["cp1"], [], retry):
        pass
    assert shell.requests == [*["apply"] * tries, "get", "delete"]
