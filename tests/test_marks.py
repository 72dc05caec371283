"""Labels and taints as people write them."""

import pytest
from recorded import decision, snapshot

from provision import InputError
from provision.lab.loading import check_inventory_file, load_inventory


def worker(write, keys, more=""):
    path = write(f"control_planes: [cp1]\n{more}\nworkers:\n  w1:\n    {keys}\n", "inventory.yml")
    check_inventory_file(path)
    return load_inventory(path, {}).workers[0]


@pytest.mark.parametrize(
    "text", ["{a: 1.10, b.io/c: yes, d: }", "[a=1.10, b.io/c=yes, d]", "[a: 1.10, b.io/c: yes, d=]"]
)
def test_labels_stay_the_text_that_was_typed(write, text):
    assert worker(write, f"labels: {text}").labels == {"a": "1.10", "b.io/c": "yes", "d": ""}


@pytest.mark.parametrize(
    "text", ["a=b:NoSchedule", "[a=b:noschedule]", "[a=b: NoSchedule]", "[{key: a, value: b, effect: NoSchedule}]"]
)
def test_a_taint_is_written_as_for_kubectl_or_as_in_a_manifest(write, text):
    assert [*map(str, worker(write, f"taints: {text}").taints)] == ["a=b:NoSchedule"]


@pytest.mark.parametrize(
    ("keys", "more", "problem"),
    [
        ("labels: {a: 'b; reboot'}", "", "line 5.*cannot be the value of a"),
        ("labels: {--all: b}", "", "cannot be a key"),
        ("labels: [a=1, a=2]", "", "a is given twice"),
        ("labels: {kubernetes.io/hostname: b}", "", "the kubelet's"),
        ("taints: [a=b]", "", "key=value:EFFECT"),
        ("taints: [a=b:NoSchedule, a=c:NoSchedule]", "", "given twice"),
        ("taints: node-role.kubernetes.io/control-plane:NoSchedule", "", "cluster.untaint"),
        ("taints: a:NoExecute", "addons: [local-path]", "add-ons could run nowhere"),
        ("cpus: 1", "load_balancer: {lb: {labels: [a]}}", "lb is no node"),
    ],
)
def test_what_cannot_work_is_refused_before_connecting(write, keys, more, problem):
    with pytest.raises(InputError, match=problem):
        worker(write, keys, more)


def test_coredns_needs_one_node_without_a_taint(write):
    with pytest.raises(InputError, match="CoreDNS could run nowhere"):
        check_inventory_file(write("control_planes: {cp1: {taints: a:NoSchedule}}", "inventory.yml"))


def test_a_taint_that_would_evict_the_pod_network_is_refused(tmp_path):
    hosts = "control_planes: [cp1]\nworkers: {w1: {taints: a:NoExecute}, w2: }\n"
    assert decision(tmp_path, snapshot("bare"), "cni: calico", hosts).cluster.node("w1").taints
    with pytest.raises(InputError, match="w1: a NoExecute taint would evict Flannel"):
        decision(tmp_path, snapshot("bare"), "cni: flannel", hosts)
