import json
from dataclasses import replace
from ipaddress import IPv4Network

import pytest
from recorded import HOSTS, decision, inventory, snapshot, with_host

from provision import InputError
from provision.cni.leftovers import leftovers
from provision.decide.restore import programs_to_restore, save_to_restore
from provision.decide.teardown import plan_teardown
from provision.model.host_facts import NetworkState, Route
from provision.model.objects import container, images_of, named
from provision.model.records import Save
from provision.model.snapshot import PodPool, Workload
from provision.model.version import Version

BARE, RUNNING = snapshot("bare"), snapshot("running")


def with_kubernetes(seen, name, **changes):
    return with_host(seen, name, kubernetes=replace(seen.hosts[name].kubernetes, **changes))


def running(daemon_set, **changes):
    workloads = (*RUNNING.cluster.workloads, Workload("DaemonSet", "kube-system", daemon_set, 3, 3))
    return replace(RUNNING, cluster=replace(RUNNING.cluster, workloads=workloads, **changes))


def environment(cluster):
    agent = container(named(cluster.cni_manifest.objects, "DaemonSet", "calico-node"), "calico-node")
    return {entry["name"]: entry.get("value") for entry in agent["env"]}, json.dumps(agent)


@pytest.mark.parametrize(("minor", "release"), [("1.34", "v3.32.1"), ("1.24", "v3.24.6")])
def test_calico_over_vxlan_is_the_default(tmp_path, minor, release):
    cluster = decision(tmp_path, BARE, f"kubernetes: {minor}, pod_cidr: 10.50.0.0/16").cluster
    values, text = environment(cluster)
    assert cluster.cni_manifest.name == f"calico-{release}.yaml"
    assert (values["CALICO_IPV4POOL_CIDR"], values["CALICO_IPV4POOL_VXLAN"]) == ("10.50.0.0/16", "Always")
    assert "-bird" not in text
    assert len(images_of(cluster.cni_manifest.objects)) == 3


def test_the_smallest_card_sets_the_mtu(tmp_path):
    links = BARE.hosts["w2"].links
    seen = with_host(BARE, "w2", links={**links, "eth1": replace(links["eth1"], mtu=1400)})
    ipip = decision(tmp_path, seen, "cni: {name: calico, encapsulation: ipip}").cluster
    assert named(ipip.cni_manifest.objects, "ConfigMap", "calico-config")["data"]["veth_mtu"] == "1380"
    assert "-bird-ready" in environment(ipip)[1]
    flannel = decision(tmp_path, seen, "cni: flannel").cluster.cni_manifest.objects
    assert (
        json.loads(named(flannel, "ConfigMap", "kube-flannel-cfg")["data"]["net-conf.json"])["Backend"]["MTU"] == 1400
    )


def test_a_hand_built_calico_with_its_own_range_is_adopted_as_it_is(tmp_path):
    seen = running("calico-node", pools=(PodPool("default", IPv4Network("172.20.0.0/16"), {"ipipMode": "Always"}),))
    seen = with_kubernetes(
        seen, "cp1", control_plane=replace(seen.hosts["cp1"].kubernetes.control_plane, pod_cidr=None)
    )
    adopted = decision(tmp_path, seen, "cni: calico")
    assert (adopted.conflicts, adopted.to_reset, adopted.cluster.cni_manifest) == ((), (), None)
    rebuilt = decision(tmp_path, seen, rebuild=True).cluster
    assert (str(rebuilt.pod_cidr), rebuilt.encapsulation) == ("172.20.0.0/16", "ipip")


def test_an_unknown_network_is_adopted_but_a_rebuild_has_to_name_one(tmp_path):
    assert decision(tmp_path, running("cilium")).conflicts == ()
    with pytest.raises(InputError, match=r"Set cluster\.cni"):
        decision(tmp_path, running("cilium"), rebuild=True)


def test_a_manifest_of_ones_own_conflicts_only_if_it_is_not_what_runs(tmp_path):
    (tmp_path / "net.yml").write_text("{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: cilium}}")
    assert decision(tmp_path, running("cilium"), "cni: {manifest: net.yml}").conflicts == ()
    assert "not the one in net.yml" in decision(tmp_path, RUNNING, "cni: {manifest: net.yml}").conflicts[0]


@pytest.mark.parametrize(
    ("seen", "consent"),
    [
        (with_kubernetes(BARE, "w1", joined=True), True),
        (with_kubernetes(BARE, "w1", has_etcd_data=True), True),
        (with_kubernetes(BARE, "w1", others=("k3s.service",)), True),
        (with_host(BARE, "w1", unknown=("cluster_state",)), True),
        (with_kubernetes(BARE, "w1", joined=True, interrupted=True), False),
    ],
)
def test_what_needs_consent(tmp_path, seen, consent):
    decided = decision(tmp_path, seen, "cni: bridge")
    assert (decided.to_reset, decided.needs_consent) == (("w1",), consent)


def test_a_cluster_that_was_finished_by_hand_is_not_taken_for_abandoned(tmp_path):
    assert decision(tmp_path, with_kubernetes(RUNNING, "cp1", interrupted=True)).to_reset == ()


@pytest.mark.parametrize(("interrupted", "is_reset"), [(True, True), (False, False)])
def test_an_init_that_broke_off_before_kube_proxy_is_begun_again(tmp_path, interrupted, is_reset):
    workloads = tuple(workload for workload in RUNNING.cluster.workloads if workload.name == "coredns")
    seen = replace(RUNNING, cluster=replace(RUNNING.cluster, workloads=workloads))
    assert ("cp1" in decision(tmp_path, with_kubernetes(seen, "cp1", interrupted=interrupted)).to_reset) == is_reset


def after_resets(hosts, count):
    seen = RUNNING
    for _ in range(count):
        teardown = plan_teardown(hosts, seen, seen.hosts, save=True)
        for name, host in seen.hosts.items():
            kept = [save for save in host.saves if save.name not in teardown.old_saves]
            seen = with_host(seen, name, saves=(*kept, Save.read(teardown.save.text)))
    return seen


def test_three_saves_are_kept_and_never_the_one_being_restored(tmp_path):
    hosts = inventory(tmp_path, HOSTS)
    seen = after_resets(hosts, 11)
    assert [save.name for save in seen.hosts["w1"].saves] == ["auto-9", "auto-10", "auto-11"]
    assert save_to_restore(hosts, seen, None).name == "auto-11"
    assert plan_teardown(hosts, seen, seen.hosts, True, save_to_restore(hosts, seen, "auto-9")).old_saves == ()


def test_restore_refuses_a_missing_part_or_another_version_that_it_cannot_replace(tmp_path):
    hosts = inventory(tmp_path, HOSTS)
    seen = after_resets(hosts, 1)
    older = with_host(seen, "w1", programs={"kubelet": Version(1, 33, 4), "kubeadm": Version(1, 34, 3)})
    assert programs_to_restore(older.hosts["w1"], save_to_restore(hosts, older, None)) == {
        Version(1, 34, 3): ["kubelet"]
    }
    with pytest.raises(InputError, match=r"version 1\.34\.3, and w1 has 1\.33\.4, which is not from packages"):
        save_to_restore(hosts, with_host(older, "w1", packages={}), None)
    with pytest.raises(InputError, match="w2 does not have its part"):
        save_to_restore(hosts, with_host(seen, "w2", saves=()), None)


def test_the_save_of_an_upgrade_that_was_cut_off_has_the_old_kubeadm(tmp_path):
    seen = with_host(RUNNING, "w1", programs={**RUNNING.hosts["w1"].programs, "kubeadm": Version(1, 35, 0)})
    assert plan_teardown(inventory(tmp_path, HOSTS), seen, seen.hosts, save=True).save.nodes["w1"].kubeadm == "1.34.3"


def test_a_reset_that_broke_off_or_an_unproven_cluster_pushes_no_save_out(tmp_path):
    hosts = inventory(tmp_path, HOSTS)
    seen = after_resets(hosts, 3)
    half_reset = with_host(seen, "w1", kubernetes=BARE.hosts["w1"].kubernetes)
    unproven = with_host(seen, "cp1", unfinished_restore=seen.hosts["cp1"].saves[0])
    for state in (half_reset, unproven):
        teardown = plan_teardown(hosts, state, state.hosts, save=True)
        assert (teardown.save.name, teardown.old_saves) == ("partial-1", ())
    assert save_to_restore(hosts, unproven, None).name == "auto-1"


def test_a_rebuild_that_was_not_asked_for_never_downgrades(tmp_path):
    settings = "kubernetes: 1.33, pod_cidr: 10.50.0.0/16"
    assert str(decision(tmp_path, RUNNING, settings, rebuild=True, may_downgrade=False).cluster.kubernetes) == "1.34.3"
    assert str(decision(tmp_path, RUNNING, settings, rebuild=True).cluster.kubernetes) == "1.33"


def test_birds_routes_are_leftovers_only_where_calico_has_been():
    routes = [Route(IPv4Network(network), "eth1", protocol="bird") for network in ("0.0.0.0/0", "10.7.0.0/24")]
    host = replace(BARE.hosts["w1"], routes=routes)
    assert leftovers(host) == []
    host = replace(host, network_state=NetworkState(paths=("/var/lib/calico",)))
    assert [leftover.what for leftover in leftovers(host)] == ["route 10.7.0.0/24", "/var/lib/calico"]
