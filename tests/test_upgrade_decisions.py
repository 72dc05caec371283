"""Which version an upgrade aims at, and which nodes it still has to touch."""

import pytest
from recorded import decision, snapshot, with_changes

from provision import InputError
from provision.decide.versions import aimed_at, check_replaceable, choose_target
from provision.model.paths import DRAINED_LABEL
from provision.model.version import Version

V = Version.find


def target(wanted, server, kubelet=None, begun=None):
    servers, kubelets = {"cp1": V(server)}, {"w1": V(kubelet or server)}
    return str(choose_target(wanted and Version.parse(wanted), begun and V(begun), servers, kubelets))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("1.34", "1.33.4"), "1.34"),
        (("1.33.9", "1.33.4"), "1.33.9"),
        (("1.34", "1.34.3", "1.33.4"), "1.34.3"),
        (("1.34", "1.33.4", None, "1.34.1"), "1.34.1"),
        ((None, "1.33.4", None, "1.34.1"), "1.34.1"),
    ],
)
def test_the_target(arguments, expected):
    assert target(*arguments) == expected


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (("1.35", "1.33.4"), "one minor at a time. First upgrade to 1.34"),
        (("1.32", "1.33.4"), "cannot downgrade"),
        (("1.33.1", "1.33.4"), "cannot downgrade"),
        (("1.35", "1.34.3", "1.33.4"), "w1 still runs 1.33.4. First upgrade to 1.34"),
        (("1.33", "1.34.3", "1.33.4", "1.34.3"), "unfinished. Carry on with --kubernetes 1.34.3"),
        ((None, "1.33.4"), "Say what to upgrade to: --kubernetes 1.34"),
    ],
)
def test_what_is_refused(arguments, why):
    with pytest.raises(InputError, match=why):
        target(*arguments)


@pytest.mark.parametrize(
    ("changes", "behind"),
    [
        ({}, []),
        ({"cluster|nodes|w2|kubelet": V("1.33.4")}, ["w2"]),
        ({"cluster|nodes|w1|labels": {DRAINED_LABEL: ""}}, ["w1"]),
        ({"hosts|cp1|kubernetes|control_plane|version": V("1.33.4")}, ["cp1"]),
    ],
)
def test_a_second_run_touches_only_the_nodes_that_are_left(tmp_path, changes, behind):
    done = {f"cluster|nodes|{name}|kubelet": V("1.34.3") for name in ("cp1", "w1", "w2")}
    seen = with_changes(snapshot("running"), done | changes)
    cluster = aimed_at(decision(tmp_path, seen).cluster, V("1.34.3"), seen)
    assert [node.name for node in cluster.nodes if node.needs_upgrade] == behind


def test_programs_that_no_package_owns_are_not_upgraded_behind_their_back():
    with_apt = with_changes(snapshot("running"), {"hosts|w1|system|package_manager": "apt"})
    check_replaceable(with_apt.hosts.values())
    with pytest.raises(InputError, match="On w1, Kubernetes is not from packages"):
        check_replaceable(with_changes(with_apt, {"hosts|w1|packages": {}}).hosts.values())
