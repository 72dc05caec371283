"""Which add-ons a run sees to, and how they are set."""

from dataclasses import replace
from ipaddress import IPv4Address, IPv4Network

import pytest
from recorded import HOSTS, addon_decision, inventory, snapshot, with_host
from running import needs_manifests

from provision import InputError
from provision.addons.base import ADDON_LABEL, AddonFacts
from provision.addons.metallb import candidates, free_pool
from provision.files.manifests import parse_manifest
from provision.model.objects import images_of, named
from provision.model.records import BuildSettings
from provision.model.snapshot import Workload
from provision.model.spec import Teardown
from provision.tasks.cluster.manifests import install_addons
from provision.tasks.node.firewall import openings
from provision.tasks.node.images import pull_images

BARE, RUNNING = snapshot("bare"), snapshot("running")
CP1 = BARE.hosts["cp1"].links["eth1"].addresses[0]
NET = str(CP1.ip).rpartition(".")[0]


def with_deployment(seen, namespace, name):
    workloads = (*seen.cluster.workloads, Workload("Deployment", namespace, name, 1, 1))
    return replace(seen, cluster=replace(seen.cluster, workloads=workloads))


def pool(decided):
    objects = decided.cluster.addon_manifests["metallb"].objects
    return next((item["spec"]["addresses"] for item in objects if item["kind"] == "IPAddressPool"), None)


@pytest.mark.parametrize(
    "text",
    ["[MetalLB]", "metallb", "{metallb: , local-path: false}", "{metallb: yes}", "[{metallb: {pool: auto}}]"],
)
def test_ways_to_name_an_addon(tmp_path, text):
    assert list(inventory(tmp_path, f"{HOSTS}addons: {text}").addons) == ["metallb"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[metalb]", "line 4: addons: there is no add-on metalb.*Did you mean metallb"),
        ("[metallb, metallb]", "given twice"),
        ("{metallb: maybe}", "expected true or false"),
        ("{local-path: {pool: auto}}", "local-path has no settings"),
        ("{metallb: {pol: auto}}", "Did you mean pool"),
        ("\n  metallb:\n    pol: auto", "line 6: unknown key addons.metallb.pol"),
        ("{metallb: {pool: 10.0.0.9-20}}", "is not a pool"),
        (f"{{metallb: {{pool: {NET}.90-{NET}.80}}}}", "ends before it starts"),
        ("{metallb: {pool: 192.0.2.0/28}}", "on none of the nodes' networks"),
        (f"{{metallb: {{pool: {NET}.5-{NET}.50}}}}", f"holds {CP1.ip}, which is an address of cp1"),
    ],
)
def test_bad_addons_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        addon_decision(tmp_path, BARE, text)


def test_the_pool_is_the_highest_free_run_and_then_stays(tmp_path):
    assert pool(addon_decision(tmp_path, BARE, "[metallb]")) == [f"{NET}.240-{NET}.249"]
    in_use = [IPv4Address(f"{NET}.241")]
    assert pool(addon_decision(tmp_path, BARE, "[metallb]", in_use=in_use)) == [f"{NET}.231-{NET}.240"]
    ours = [f"{NET}.240-{NET}.249"]
    found = AddonFacts(("metallb",), {"metallb": [{"metadata": {"name": "provision"}, "spec": {"addresses": ours}}]})
    running = with_deployment(RUNNING, "metallb-system", "controller")
    assert pool(addon_decision(tmp_path, running, "[metallb]", found, in_use)) == ours
    named_one = f"{{metallb: {{pool: {NET}.64/28}}}}"
    assert pool(addon_decision(tmp_path, running, named_one, found)) == [f"{NET}.64-{NET}.79"]


def test_a_wide_network_is_searched_beside_the_node_and_a_full_one_is_refused():
    node = IPv4Address("10.1.7.3")
    assert str(free_pool(candidates(IPv4Network("10.0.0.0/8"), node), {node})) == "10.1.7.240-10.1.7.249"
    with pytest.raises(InputError, match="Name some that are free"):
        free_pool(candidates(IPv4Network("10.1.7.0/28"), node), {node})


def test_a_pool_or_a_default_class_of_the_users_own_is_respected(tmp_path):
    (tmp_path / "own.yml").write_text("{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: own}}")
    assert pool(addon_decision(tmp_path, BARE, "[metallb]", extra="manifests: [own.yml]\n")) is None
    for classes, is_default in ((("nfs",), False), (("local-path",), True), ((), True)):
        mark = {"storageclass.kubernetes.io/is-default-class": "true"}
        found = AddonFacts((), {"local-path": [{"metadata": {"name": name, "annotations": mark}} for name in classes]})
        cluster = addon_decision(tmp_path, RUNNING, "[local-path]", found).cluster
        storage = named(cluster.addon_manifests["local-path"].objects, "StorageClass", "local-path")
        assert ("annotations" in storage["metadata"]) == is_default


def test_somebody_elses_addon_is_left_alone_but_gets_its_ports(tmp_path):
    decided = addon_decision(tmp_path, with_deployment(RUNNING, "lb", "my-metallb-controller"), "[metallb]")
    assert decided.cluster.addon_manifests == {}
    assert "did not install" in decided.notes[-1].text
    assert {o.protocol for o in openings(decided.cluster.nodes[1], decided.cluster) if o.port == 7946} == {"tcp", "udp"}


def test_an_omitted_key_means_what_the_cluster_has(tmp_path):
    def names(seen, addons=None, **options):
        found = AddonFacts(ours=("local-path",))
        return list(addon_decision(tmp_path, seen, addons, found, **options).cluster.addon_manifests)

    running = with_deployment(RUNNING, "local-path-storage", "local-path-provisioner")
    assert (names(running), names(running, rebuild=True), names(running, "[]", rebuild=True)) == (
        [],
        ["local-path"],
        [],
    )
    ranges = {"pod_cidr": "10.244.0.0/16", "service_cidr": "10.96.0.0/16"}
    marker = BuildSettings(cni="bridge", encapsulation=None, addons=("metallb",), **ranges)
    assert names(with_host(BARE, "cp1", unfinished_build=marker)) == ["metallb"]


def test_no_addon_is_installed_blind_or_without_a_pod_network(tmp_path):
    for seen, cluster, why in ((BARE, "cni: none", "pod network"), (replace(RUNNING, cluster=None), "", "API server")):
        decided = addon_decision(tmp_path, seen, "[metallb]", cluster=cluster)
        assert (decided.cluster.addon_manifests, why in decided.notes[-1].text) == ({}, True)


def test_a_new_addons_images_are_pulled_even_on_a_member(tmp_path):
    def script(seen, found=None):
        cluster = addon_decision(tmp_path, seen, "[local-path]", found).cluster
        return "".join(c.script for c in pull_images(seen.hosts["w1"], cluster.node("w1"), cluster, seen, Teardown()))

    assert "rancher/local-path-provisioner" in script(RUNNING)
    running = with_deployment(RUNNING, "local-path-storage", "local-path-provisioner")
    assert script(running, AddonFacts(ours=("local-path",))) == ""


def test_metrics_server_is_put_together_from_its_parts(tmp_path):
    needs_manifests("metrics-server")
    objects = addon_decision(tmp_path, BARE, "[metrics-server]").cluster.addon_manifests["metrics-server"].objects
    assert images_of(objects) == ["registry.k8s.io/metrics-server/metrics-server:v0.9.0"]
    labels = named(objects, "Deployment", "metrics-server")["spec"]["template"]["metadata"]["labels"]
    assert named(objects, "Service", "metrics-server")["spec"]["selector"] == labels


def test_a_manifest_has_no_numbers_in_base_60():
    text = "apiVersion: v1\nkind: Thing\nmetadata: {name: a}\nspec:\n- 12:30\n- 2222:22\n- 1:30.5\n- 12\n- 1.5\n"
    assert parse_manifest("own.yml", text).objects[0]["spec"] == ["12:30", "2222:22", "1:30.5", 12, 1.5]


@pytest.mark.parametrize(("written", "labels"), [("null", {}), ("{mine: a}", {"mine": "a"})])
def test_a_redefined_addon_keeps_its_label(tmp_path, written, labels):
    metadata = f"{{name: local-path-provisioner, namespace: local-path-storage, labels: {written}}}"
    (tmp_path / "own.yml").write_text(f"{{apiVersion: apps/v1, kind: Deployment, metadata: {metadata}, spec: {{}}}}")
    cluster = addon_decision(tmp_path, BARE, "[local-path]", extra="manifests: [own.yml]\n").cluster
    deployment = named(next(iter(install_addons(cluster, BARE))).objects, "Deployment", "local-path-provisioner")
    assert (deployment["metadata"]["labels"], deployment["spec"]) == ({**labels, ADDON_LABEL: "local-path"}, {})
