"""Three control planes and a worker behind a real haproxy. The tests build on each other."""

import json
from types import SimpleNamespace

import pytest
import yaml
from running import changes, eventually, proven, sandbox
from systems import APT_INSTALL

from provision.facts.etcd import ETCD
from provision.model.paths import HAPROXY_CONFIG

pytestmark = pytest.mark.long

INVENTORY = """\
cluster: {name: test-planes, cni: bridge}
load_balancer: {lb: {listen_port: 8443}}
control_planes: [cp1, cp2, cp3]
workers: [w1]
"""
OWN_FRONTEND = (
    "\nfrontend mine\n    bind :8080\n    http-request return status 200 content-type text/plain string mine\n"
)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    with sandbox(tmp_path_factory.mktemp("planes"), INVENTORY) as lab:
        lab.sh("lb", f"{APT_INSTALL} haproxy; echo '{OWN_FRONTEND}' >> {HAPROXY_CONFIG}; systemctl restart haproxy")
        config = lab.sh("lb", f"cat {HAPROXY_CONFIG}")
        taken = lab.variant("taken.yml", "8443", "8080").json("up", expect=2)
        yield SimpleNamespace(lab=lab, config=config, taken=taken, up=lab.json("up"))


@pytest.fixture
def lab(built):
    return built.lab


def detail(result, name):
    (check,) = (check for check in result["checks"] if check["name"] == name)
    return check["detail"]


def members(lab, host="cp2"):
    listed = json.loads(lab.sh(host, f"{ETCD}\netcd list {{}}"))["members"]
    return {member["name"]: member["ID"] for member in listed}


def test_the_proof_covers_etcd_and_each_api_server_through_the_balancer(built, lab):
    assert proven(built.up)
    assert detail(built.up, "etcd-members") == "3 of etcd's 3 members are healthy"
    server = f"https://{lab.address('lb')}:8443"
    assert detail(built.up, "api-servers") == f"{server} leads to a ready API server on cp1, cp2, cp3"
    assert f"server: {server}" in lab.sh("w1", "cat /etc/kubernetes/kubelet.conf")
    assert lab.sh("cp1", "kubectl -n kube-system get secret kubeadm-certs --ignore-not-found") == ""
    assert changes(lab.json("plan")) == []


def test_the_users_frontend_is_kept_and_its_port_is_not_taken(built, lab):
    assert "frontend mine has port 8080" in built.taken["error"]["message"]
    assert changes(built.taken) == []
    assert lab.sh("lb", f"cat {HAPROXY_CONFIG}").startswith(built.config)
    assert lab.sh("w1", f"curl -fsS {lab.address('lb')}:8080") == "mine"


def test_a_server_missing_behind_the_balancer_fails_the_proof_and_up_puts_it_back(lab):
    lab.sh("lb", f"sed -i '/server cp3 /d' {HAPROXY_CONFIG}; systemctl reload haproxy")
    assert "does not lead to cp3" in lab.json("verify", expect=1)["error"]["message"]
    lab.sh("lb", f"sed -i 's/^frontend mine/&\\n    nonsense/' {HAPROXY_CONFIG}")
    broken = lab.sh("lb", f"cat {HAPROXY_CONFIG}")
    assert "nonsense" in lab.json("up", expect=1)["error"]["message"]
    assert lab.sh("lb", f"cat {HAPROXY_CONFIG}") == broken
    lab.sh("lb", f"sed -i /nonsense/d {HAPROXY_CONFIG}")
    repaired = lab.json("up")
    assert proven(repaired)
    assert {host for host, _, _ in changes(repaired)} == {"lb"}


def test_a_save_comes_back_on_all_three(lab):
    lab.sh("cp1", "kubectl create configmap before")
    lab.json("save", "whole")
    lab.sh("cp1", "kubectl delete configmap before")
    result = lab.json("restore", "whole", "--yes", "--no-save")
    assert proven(result)
    assert detail(result, "etcd-members") == "3 of etcd's 3 members are healthy"
    lab.sh("cp3", "kubectl get configmap before")


def test_the_cluster_outlives_its_first_control_plane_which_is_then_replaced(lab):
    grown = lab.variant("grown.yml", "[w1]", "[w1, w2]")
    grown.json("sandbox up")
    own, old = grown.as_own_machines("own.yml"), members(lab)
    lab.attempt("cp1", "systemctl --no-block poweroff")
    eventually(lambda: "cp1" in str(own.json("doctor", "--no-probe", expect=None)["findings"]))
    eventually(lambda: lab.attempt("cp2", "kubectl create configmap without-cp1").ok)

    joined = own.json("up", expect=3)
    assert joined["error"]["hosts"] == ["cp1"]
    assert all(check["ok"] for check in joined["checks"])
    assert detail(joined, "etcd-members") == "2 of etcd's 3 members are healthy"
    lab.sh("cp2", "kubectl wait --for=condition=Ready node/w2 --timeout=5s")
    findings = own.json("doctor", "--no-probe", expect=1)["findings"]
    assert [(finding["code"], finding["hosts"]) for finding in findings] == [("host-unreachable", ["cp1"])]
    assert "would break etcd's quorum" in own.json("remove", "cp2", "--yes", expect=2)["error"]["message"]

    grown.json("sandbox down", "cp1")
    replaced = grown.json("up")
    assert proven(replaced)
    assert detail(replaced, "etcd-members") == "3 of etcd's 3 members are healthy"
    assert {name for name, member in members(lab).items() if member != old[name]} == {"cp1"}
    lab.sh("cp1", "kubectl get configmap without-cp1")


def test_a_control_plane_is_removed_and_two_are_warned_of(lab):
    result = lab.json("remove", "cp3", "--yes")
    assert proven(result)
    assert "An odd number is safer" in str(result["notes"])
    assert set(members(lab)) == {"cp1", "cp2"}
    assert "server cp3" not in lab.sh("lb", f"cat {HAPROXY_CONFIG}")


def test_two_that_lose_one_need_a_rebuild_which_can_use_a_balancer_that_exists(lab):
    two = lab.variant("two.yml", "[cp1, cp2, cp3]", "[cp1, cp2]")
    lab.variant("all.yml", "[w1]", "[w1, w2]").json("sandbox down", "cp2,cp3,w2")
    assert "has lost cp2 for good" in two.json("up", expect=4)["error"]["message"]

    own = two.as_own_machines("endpoint.yml")
    endpoint = f"{lab.address('lb')}:8443"
    settings = yaml.safe_load(own.inventory.read_text())
    settings["cluster"]["endpoint"] = endpoint
    own.inventory.write_text(yaml.safe_dump(settings | {"load_balancer": {}}))
    result = own.json("up", "--rebuild", "--yes")
    assert proven(result)
    assert "Use an odd number" in str(result["notes"])
    assert detail(result, "api-servers") == f"https://{endpoint} leads to a ready API server on cp1, cp2"
