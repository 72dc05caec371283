"""Several control planes, and nodes that come and go: what is chosen, and what is refused."""

from dataclasses import replace
from ipaddress import IPv4Address

import pytest
from recorded import HOSTS, decision, inventory, snapshot, varied, with_changes, with_file, with_host

from provision import InputError
from provision.decide.cluster import without_resets
from provision.decide.membership import choose_lead
from provision.decide.removal import plan_removal
from provision.decide.teardown import named_save, plan_teardown
from provision.model import haproxy
from provision.model.hosts import Host, Role
from provision.model.paths import HAPROXY_CONFIG, UNFINISHED_BUILD
from provision.model.snapshot import EtcdMember
from provision.model.spec import Departure
from provision.tasks.node.firewall import Opening, openings

BARE, RUNNING = snapshot("bare"), snapshot("running")
BALANCED = "control_planes: [cp1, w1]\nload_balancer: [w2]\n"
USERS_CONFIG = """\
defaults
    mode http
frontend shop  # bind :8443
    bind *:80,10.0.0.1:8000-8010
    default_backend tills
backend tills
    server till 10.0.0.9:80
frontend kubernetes
    bind :6443
    default_backend masters
backend masters
    server first {cp1}:6443 check
"""


def address(host):
    return str(RUNNING.cluster.nodes[host].address)


def etcd(**healthy):
    return tuple(EtcdMember(f"id-{name}", name, f"address-{name}", False, state) for name, state in healthy.items())


def afresh(seen, name):
    return with_host(seen, name, kubernetes=BARE.hosts[name].kubernetes, files={}, services={})


def removal(seen, name, listed=True, at=None):
    entry = Host(name=name, address=at, role=Role.WORKER) if listed else None
    return plan_removal(name, entry, seen.hosts["cp1"], seen, seen.cluster)


def with_server(seen, server):
    return varied(seen, "hosts|cp1|kubernetes|control_plane|server", f"https://{server}")


def with_users_haproxy(port):
    hosts = BALANCED.replace("[w2]", f"{{w2: {{listen_port: {port}}}}}")
    return with_file(BARE, "w2", HAPROXY_CONFIG, USERS_CONFIG.format(cp1=address("cp1"))), "cni: bridge", hosts


def test_the_endpoint_is_the_balancers_address_on_the_nodes_network(tmp_path):
    decided = decision(tmp_path, BARE, "cni: bridge", BALANCED)
    assert str(decided.cluster.endpoint) == f"{address('w2')}:8443"
    assert [node.name for node in decided.cluster.nodes] == ["cp1", "w1"]
    assert any(note.warning and "Use an odd number" in note.text for note in decided.notes)


def test_an_endpoint_of_the_users_needs_no_balancer_host(tmp_path):
    decided = decision(tmp_path, BARE, "cni: bridge, endpoint: 'api.test:443'", "control_planes: [cp1, w1, w2]\n")
    assert (str(decided.cluster.endpoint), decided.cluster.balancer) == ("api.test:443", None)
    assert not any("odd number" in note.text for note in decided.notes)
    assert Opening("192.168.208.0/24", "tcp", 6443) in openings(decided.cluster.nodes[0], decided.cluster)


def test_several_control_planes_need_an_endpoint(tmp_path):
    with pytest.raises(InputError, match=r"load_balancer.*cluster\.endpoint\.$"):
        decision(tmp_path, BARE, "cni: bridge", "control_planes: [cp1, w1, w2]\n")
    with pytest.raises(InputError, match="has to be rebuilt"):
        decision(tmp_path, RUNNING, hosts="control_planes: [cp1, w1, w2]\n")


def test_a_running_cluster_cannot_get_another_endpoint(tmp_path):
    assert decision(tmp_path, RUNNING, "endpoint: 'api.test:443'").conflicts == (
        "the cluster's endpoint is not set, not api.test:443",
    )


def test_a_frontend_of_the_users_that_serves_the_api_is_used_as_it_is(tmp_path):
    decided = decision(tmp_path, *with_users_haproxy(6443))
    assert decided.cluster.balancer.is_the_users
    assert "w2: add w1 to the servers behind kubernetes." in [note.text for note in decided.notes]
    assert not decision(tmp_path, *with_users_haproxy(8443)).cluster.balancer.is_the_users


@pytest.mark.parametrize("port", [80, 8005])
def test_a_port_that_another_frontend_has_is_refused(tmp_path, port):
    with pytest.raises(InputError, match=f"frontend shop has port {port} already"):
        decision(tmp_path, *with_users_haproxy(port))


def test_only_the_marked_block_of_haproxys_config_changes():
    before, after = USERS_CONFIG, "\nlisten stats\n    bind :9000\n"
    old = haproxy.with_block(before, haproxy.block(8443, {"cp1": "10.0.0.1:6443"})) + after
    block = haproxy.block(8443, {"cp2": "10.0.0.2:6443"})
    assert haproxy.with_block(old, block) == f"{before}\n{block}{after}"
    assert (haproxy.frontend_on(old, 8443), haproxy.frontend_on(old, 9000)) == (None, "stats")


def test_a_run_is_led_by_a_control_plane_that_is_in_the_cluster():
    hosts = {"new": BARE.hosts["cp1"], "old": RUNNING.hosts["cp1"], "w1": RUNNING.hosts["w1"]}
    assert choose_lead(["new", "old"], hosts) == "old"
    assert choose_lead(["w2", "w1"], BARE.hosts) == "w2"
    assert choose_lead(["w2", "w1"], with_file(BARE, "w1", UNFINISHED_BUILD, "{}").hosts) == "w1"
    assert choose_lead(["w1", "cp1"], with_file(afresh(RUNNING, "w1"), "w1", UNFINISHED_BUILD, "{}").hosts) == "cp1"


def test_a_machine_made_afresh_replaces_its_node_and_its_etcd_member(tmp_path):
    seen = replace(afresh(RUNNING, "w1"), etcd=etcd(cp1=True, w1=False, w2=True))
    decided = decision(tmp_path, seen)
    assert decided.replaced == (Departure("w1", True, ("id-w1",)),)
    assert not decided.needs_consent
    assert decision(tmp_path, RUNNING).replaced == ()


def test_a_running_node_at_another_address_keeps_its_name(tmp_path):
    seen = varied(afresh(RUNNING, "w1"), "cluster|nodes|w1|address", IPv4Address("192.168.208.99"))
    with pytest.raises(InputError, match=r"has a node w1 at 192\.168\.208\.99, which is running"):
        decision(tmp_path, seen)
    assert decision(tmp_path, varied(seen, "cluster|nodes|w1|lease_renewed", 0)).replaced


def test_a_quorum_that_is_lost_for_good_needs_a_rebuild(tmp_path):
    seen = replace(afresh(RUNNING, "w1"), cluster=None, etcd=etcd(cp1=False, w1=False))
    assert "has lost w1 for good" in str(decision(tmp_path, seen).conflicts)
    assert "for good" not in str(decision(tmp_path, replace(seen, etcd=etcd(cp1=False, w1=False, w2=False))).conflicts)


def test_an_unlisted_node_is_reported_and_stays_in_the_cluster(tmp_path):
    seen = replace(RUNNING, hosts={name: host for name, host in RUNNING.hosts.items() if name != "w2"})
    decided = decision(tmp_path, seen, hosts="control_planes: [cp1]\nworkers: [w1]\n")
    assert any(note.warning and note.text.endswith("inventory.yml w2") for note in decided.notes)
    assert ([other.name for other in decided.cluster.other_nodes], decided.replaced, decided.to_reset) == (
        ["w2"],
        (),
        (),
    )


@pytest.mark.parametrize(
    ("members", "allowed"),
    [
        (etcd(cp1=True, w1=True, w2=True), True),
        (etcd(cp1=True, w1=False, w2=True), True),
        (etcd(cp1=True, w1=True, w2=False), False),
        (etcd(cp1=True, w1=True), True),
        (etcd(cp1=True, w1=True, w2=False, a=True, b=True), True),
        (etcd(cp1=True, w1=True, w2=False, a=False, b=True), False),
    ],
)
def test_remove_keeps_etcds_quorum(members, allowed):
    seen = replace(RUNNING, etcd=members)
    if allowed:
        assert removal(seen, "w1").departure.etcd_members == ("id-w1",)
    else:
        with pytest.raises(InputError, match="would break etcd's quorum"):
            removal(seen, "w1")


def test_remove_resets_only_a_machine_of_this_cluster():
    assert removal(RUNNING, "w1").resets
    assert removal(RUNNING, "w1", listed=False).resets
    foreign = with_changes(RUNNING, {"hosts|w1|kubernetes|ca_certificate": "another"})
    another_node = with_changes(RUNNING, {"hosts|w1|kubernetes|node_name": "w9"})
    dead = replace(RUNNING, hosts={"cp1": RUNNING.hosts["cp1"]})
    for kept in (removal(foreign, "w1"), removal(another_node, "w1", listed=False), removal(dead, "w1")):
        assert (kept.departure.name, kept.departure.has_node, kept.resets) == ("w1", True, False)


def test_remove_refuses_an_unknown_name_and_the_node_that_is_the_apis_address():
    with pytest.raises(InputError, match="Neither the inventory nor the cluster has a node w11"):
        removal(RUNNING, "w11", listed=False)
    with pytest.raises(InputError, match="Every node reaches the API at the address of cp1"):
        removal(RUNNING, "cp1")


@pytest.mark.parametrize("server", ["cp1:6443", "alias:6443"])
def test_remove_refuses_the_control_plane_that_the_endpoint_names(server):
    seen = with_file(with_server(RUNNING, server), "cp1", "/etc/hosts", f"{address('cp1')} alias\n")
    with pytest.raises(InputError, match="Every node reaches the API at the address of cp1"):
        removal(seen, "cp1")


def test_remove_refuses_the_only_control_plane_behind_the_users_frontend():
    seen = with_file(with_server(RUNNING, "lb:6443"), "w2", HAPROXY_CONFIG, USERS_CONFIG.format(cp1=address("cp1")))
    with pytest.raises(InputError, match="your frontend kubernetes leads only to cp1"):
        removal(seen, "cp1")


def test_remove_finds_a_node_that_has_another_name_than_its_host():
    hosts = {"cp1": RUNNING.hosts["cp1"], "first": RUNNING.hosts["w1"]}
    seen = varied(replace(RUNNING, hosts=hosts), "cluster|nodes|w2|ready", False)
    assert removal(seen, "first").departure.name == "w1"
    assert removal(seen, "second", at=address("w2")).departure == Departure("w2", True, ())
    with pytest.raises(InputError, match="remove it by that name: w2"):
        removal(seen, "second")
    with pytest.raises(InputError, match="the node w1 is the host first"):
        removal(seen, "w1")


def test_the_port_that_the_nodes_use_is_moved_only_by_a_rebuild(tmp_path):
    hosts = "control_planes: [cp1]\nworkers: [w1]\nload_balancer: {w2: {listen_port: 9443}}\n"
    seen = with_file(with_server(afresh(RUNNING, "w2"), "api.test:8443"), "w2", HAPROXY_CONFIG, haproxy.block(8443, {}))
    for settings in ("", "endpoint: 'api.test:8443'"):
        decided = decision(tmp_path, seen, settings, hosts)
        assert "8443" in str(decided.conflicts)
        assert without_resets(decided, seen).balancer is None
    with pytest.raises(InputError, match="would listen on 9443"):
        decision(tmp_path, BARE, f"cni: bridge, endpoint: '{address('w2')}:8443'", hosts)


def test_preparing_for_another_runtime_leaves_the_members_theirs(tmp_path):
    decided = decision(tmp_path, afresh(RUNNING, "w2"), "runtime: docker")
    assert [node.runtime for node in without_resets(decided, RUNNING).nodes] == ["containerd", "containerd", "docker"]


def test_a_save_needs_all_of_etcds_members(tmp_path):
    own = EtcdMember("1", "cp1", address("cp1"), False, True)
    listed, seen = inventory(tmp_path, HOSTS), replace(RUNNING, etcd=(own, *etcd(cp2=True, cp3=True)))
    with pytest.raises(InputError, match="would lack cp2, cp3"):
        named_save(listed, seen, "mine")
    assert plan_teardown(listed, seen, seen.hosts, save=True).save.kind == "partial"
    assert plan_teardown(listed, replace(seen, etcd=(own,)), seen.hosts, save=True).save.kind == "auto"
