"""How the proof spends its timeout, on recorded facts and a clock that the test moves."""

from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from unittest.mock import MagicMock

import pytest
from clock import Clock
from recorded import snapshot

from provision.model.errors import ClusterError
from provision.model.result import Check
from provision.remote.pace import Pace
from provision.verify import proof
from provision.verify.convergence import ProofScope

RUNNING = snapshot("running")
START = max(node.lease_renewed for node in RUNNING.cluster.nodes.values())


class Story(Clock):
    """A settled cluster. `during_traffic` may change it, and says which checks fail."""

    kubectl = MagicMock()

    def __init__(self, monkeypatch):
        self.now, self.look_seconds, self.pods, self.allowed = START, 0, RUNNING.cluster.pods, []
        self.traffic_seconds, self.during_traffic = 1, lambda: ()
        self.pace = Pace(self)
        monkeypatch.setattr(proof, "EarlyProbes", MagicMock())
        monkeypatch.setattr(proof, "send_traffic", self.send_traffic)

    def prove(self, seconds):
        proof.Proof(self, ProofScope(RUNNING.hosts), MagicMock(), seconds, lambda: None).run()

    def snapshot(self):
        self.now += self.look_seconds or 1
        self.pace.api_answered(self.now - self.look_seconds)
        nodes = {name: replace(node, lease_renewed=self.now) for name, node in RUNNING.cluster.nodes.items()}
        return replace(RUNNING, cluster=replace(RUNNING.cluster, nodes=nodes, pods=self.pods))

    def send_traffic(self, probes, expected, seconds, *_):
        self.allowed.append(seconds)
        assert len(self.allowed) < 100, "the proof does not end"
        self.now += self.traffic_seconds
        failing = self.during_traffic()
        return [Check(name, name not in failing, name) for name in proof.TRAFFIC_CHECKS]

    def change(self, name, uid=None, **container):
        self.pods = tuple(
            replace(pod, uid=uid or pod.uid, containers=(replace(pod.containers[0], **container),))
            if pod.name.startswith(name)
            else pod
            for pod in self.pods
        )
        return ()

    def outdate(self):
        pass

    def sleep(self, _):
        pass


@pytest.fixture
def story(monkeypatch):
    return Story(monkeypatch)


def test_a_restart_that_the_kubelet_reports_late_gets_its_time(story):
    story.traffic_seconds = 190
    story.during_traffic = lambda: story.change("kube-scheduler", restarts=1, running_since=START + 180)
    story.prove(180)
    assert len(story.allowed) == 2


def test_one_refused_look_after_slow_traffic_is_no_failure(story):
    looks, answer = count(), story.snapshot
    story.snapshot = lambda: replace(answer(), cluster=None, api_error="refused") if next(looks) == 1 else answer()
    story.traffic_seconds = 190
    story.prove(180)
    assert len(story.allowed) == 2


def test_early_traffic_that_passes_is_progress(story):
    def scheduler_starts_at_160_and_is_ready_at_200():
        since, ready = START + 160 if story.now >= START + 160 else None, story.now >= START + 200
        story.change("kube-scheduler", running_since=since)
        story.pods = tuple(replace(pod, ready=ready) if "scheduler" in pod.name else pod for pod in story.pods)
        return answer()

    answer, story.snapshot = story.snapshot, scheduler_starts_at_160_and_is_ready_at_200
    story.traffic_seconds = 15
    story.prove(180)
    assert len(story.allowed) == 1


def test_passing_traffic_does_not_keep_an_unsteady_cluster_going(story):
    uids = map(str, count())
    story.traffic_seconds, story.during_traffic = 50, lambda: story.change("kube-scheduler", uid=next(uids))
    with pytest.raises(ClusterError, match="restarted or was replaced"):
        story.prove(180)
    assert story.now - START < 2 * 180


@pytest.mark.parametrize(
    ("look_seconds", "timeout", "allowed"), [(0.2, 600, 60), (4, 600, 240), (40, 600, 360), (40, 90, 90)]
)
def test_late_probes_get_more_time_on_a_slow_machine_but_no_more_than_the_timeout(
    story, look_seconds, timeout, allowed
):
    story.look_seconds, story.traffic_seconds = look_seconds, timeout - 2 * look_seconds - 1

    def fail_once():
        story.during_traffic = lambda: ()
        story.change("kube-scheduler", uid="new")
        return ["dns"]

    story.during_traffic = fail_once
    story.prove(timeout)
    assert story.allowed[1:] == [allowed]


@pytest.mark.parametrize(
    ("failing", "api_server_age", "passes"), [("service", 40, True), ("pod-to-pod", 40, False), ("service", 900, False)]
)
def test_only_a_service_is_tried_again_after_the_api_server_restarted(story, failing, api_server_age, passes):
    story.change("kube-proxy", running_since=START - 1000)
    story.change("kube-apiserver", running_since=START - api_server_age)
    story.during_traffic = iter([[failing], []]).__next__
    with nullcontext() if passes else pytest.raises(ClusterError, match=failing):
        story.prove(180)
    assert len(story.allowed) == 1 + passes


def restarting(monkeypatch, counts):
    """Each look finds the scheduler with the next of these restart counts."""
    story, left = Story(monkeypatch), iter(counts)
    look = story.snapshot

    def snapshot():
        if (restarts := next(left, None)) is not None:
            story.change("kube-scheduler", restarts=restarts, running_since=story.now, previous_run_seconds=1)
        return look()

    story.snapshot = snapshot
    return story


def test_crashes_that_a_kubelet_reports_late_are_no_loop(monkeypatch):
    story = restarting(monkeypatch, [1, 1, 6])
    story.prove(120)
    assert story.allowed


def test_crashes_that_go_on_are_a_loop(monkeypatch):
    with pytest.raises(ClusterError, match="keeps crashing: 8 restarts"):
        restarting(monkeypatch, [1, 6, 7, 8]).prove(120)
