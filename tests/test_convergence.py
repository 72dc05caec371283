from dataclasses import replace
from datetime import UTC, datetime

import pytest
from recorded import snapshot

from provision.facts.cluster import parse_pod
from provision.verify.convergence import (
    ProofScope,
    excused_restarts,
    is_time_up,
    pending,
    proxies_may_lag,
    restart_counts,
    without_the_dead,
)
from provision.verify.traffic import ProbeRun, judge

RUNNING = snapshot("running")
CLUSTER, EXPECTED = RUNNING.cluster, ProofScope(RUNNING.hosts)
NOW = max(node.lease_renewed for node in CLUSTER.nodes.values()) + 1
DNS = next(pod for pod in CLUSTER.pods if pod.name.startswith("coredns"))
ALL = frozenset({"exec", "logs", "small", "payload", "service", "dns"})


def waiting(cluster):
    return [item.text for item in pending(cluster, EXPECTED, NOW)]


def with_node(name, **changes):
    return replace(CLUSTER, nodes={**CLUSTER.nodes, name: replace(CLUSTER.nodes[name], **changes)})


def with_pod(name="extra", **container):
    pod = replace(DNS, name=name, labels={}, containers=(replace(DNS.containers[0], **container),))
    return replace(CLUSTER, pods=(*CLUSTER.pods, pod))


def test_a_healthy_cluster_has_settled():
    assert waiting(CLUSTER) == []


def test_only_a_dead_node_that_the_run_does_not_expect_is_overlooked():
    pods = tuple(replace(pod, ready=pod.node != "w2") for pod in CLUSTER.pods)
    dead, rest = replace(with_node("w2", ready=False), pods=pods), ProofScope({"cp1": RUNNING.hosts["cp1"]})
    assert pending(without_the_dead(dead, rest), rest, NOW) == []
    assert pending(without_the_dead(replace(CLUSTER, pods=pods), rest), rest, NOW)
    assert without_the_dead(dead, EXPECTED) == dead


@pytest.mark.parametrize(
    ("cluster", "text"),
    [
        (with_node("w1", lease_renewed=NOW - 35), "w1 is silent"),
        (with_node("w1", boot_id="older"), "w1 has not reported since it rebooted"),
        (with_node("w2", ready=False), "w2 is not Ready"),
        (replace(CLUSTER, pods=tuple(p for p in CLUSTER.pods if "scheduler" not in p.name)), "no kube-scheduler pod"),
        (replace(CLUSTER, workloads=(replace(CLUSTER.workloads[0], available=2),)), "has 2 of 3 pods"),
        (with_pod(running_since=NOW - 5), "stay up for 30 s after its start"),
        (with_pod(running_since=NOW - 19, restarts=4, previous_run_seconds=20), "stay up for 30 s after restart 4"),
        (with_pod(running_since=NOW - 50, restarts=4, previous_run_seconds=60), "stay up for 70 s"),
    ],
)
def test_what_keeps_a_cluster_from_settling(cluster, text):
    (only,) = waiting(cluster)
    assert text in only


def test_only_a_static_pod_on_its_first_run_may_be_ready_without_saying_so():
    def may_be_stale(prefix, **container):
        pod = next(pod for pod in CLUSTER.pods if pod.name.startswith(prefix))
        unready = replace(pod, ready=False, containers=(replace(pod.containers[0], **{"restarts": 0, **container}),))
        pods = tuple(unready if other is pod else other for other in CLUSTER.pods)
        return pending(replace(CLUSTER, pods=pods), EXPECTED, NOW)[0].may_be_stale

    assert may_be_stale("etcd")
    assert not may_be_stale("etcd", restarts=1)
    assert not may_be_stale("etcd", running_since=None)
    assert not may_be_stale("coredns")


@pytest.mark.parametrize(("reason", "waits"), [("Unknown", False), ("Error", True), ("Completed", True)])
def test_a_container_that_a_reboot_ended_counts_as_new_and_one_that_ended_otherwise_has_to_stay_up(reason, waits):
    state = {"running": {"startedAt": datetime.fromtimestamp(NOW - 5, UTC).isoformat()}}
    status = {"name": "coredns", "restartCount": 1, "state": state, "lastState": {"terminated": {"reason": reason}}}
    read = parse_pod({"metadata": {"namespace": "", "name": "", "uid": ""}, "status": {"containerStatuses": [status]}})
    pods = tuple(replace(pod, containers=read.containers) if pod is DNS else pod for pod in CLUSTER.pods)
    assert bool(waiting(replace(CLUSTER, pods=pods))) == waits


def test_a_reboot_that_is_yet_to_be_reported_excuses_one_restart_on_that_node():
    counts = restart_counts(CLUSTER)
    assert excused_restarts(CLUSTER, EXPECTED) == counts
    excused = excused_restarts(with_node("w1", boot_id="older"), EXPECTED)
    assert {(pod.node, excused[pod.uid] - counts[pod.uid]) for pod in CLUSTER.pods} == {
        ("cp1", 0),
        ("w1", 1),
        ("w2", 0),
    }


@pytest.mark.parametrize(("api", "proxy", "lags"), [(80, 900, True), (200, 900, False), (80, 70, False)])
def test_only_a_proxy_that_lived_through_a_recent_outage_may_lag(api, proxy, lags):
    def started(pod):
        age = api if pod.name.startswith("kube-apiserver") else proxy
        return replace(pod, containers=(replace(pod.containers[0], running_since=NOW - age),))

    assert proxies_may_lag(replace(CLUSTER, pods=tuple(map(started, CLUSTER.pods))), EXPECTED, NOW) == lags


@pytest.mark.parametrize(
    ("cluster", "seconds_left", "is_up"),
    [
        (with_pod(running_since=NOW - 20), -19, False),
        (with_pod(running_since=NOW - 20), -21, True),
        (with_node("w2", ready=False), 1, False),
        (replace(with_pod(running_since=NOW - 20), nodes=with_node("w2", ready=False).nodes), 0, True),
    ],
)
def test_only_a_container_that_started_in_time_may_serve_its_time_past_the_timeout(cluster, seconds_left, is_up):
    assert is_time_up(pending(cluster, EXPECTED, NOW), seconds_left) == is_up


def test_an_old_restart_is_forgiven():
    assert waiting(with_pod(running_since=NOW - 600, restarts=4, previous_run_seconds=20)) == []


def failed(*attempts):
    return [check for check in judge(attempts) if not check.ok]


def test_the_node_with_no_working_path_is_blamed_and_not_its_neighbours():
    cut = ALL - {"small", "payload"}
    (check,) = failed(ProbeRun("cp1", "w1", cut), ProbeRun("w1", "w2", cut), ProbeRun("w2", "cp1", ALL))
    assert (check.name, check.hosts) == ("pod-to-pod", ("w1",))


def test_losing_only_large_packets_points_at_the_mtu():
    (check,) = failed(ProbeRun("cp1", "w1", ALL - {"payload"}), ProbeRun("w1", "cp1", ALL))
    assert "MTU" in check.detail
