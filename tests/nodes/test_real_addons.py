"""The real add-ons, installed with the mirror stopped and behind a firewall."""

import urllib.request
from ipaddress import IPv4Address
from types import SimpleNamespace

import pytest
from running import changes, eventually, hand_built, needs_manifests, proven, sandbox

from provision.model.upstream import PROBE_IMAGE

pytestmark = pytest.mark.long

INVENTORY = """\
cluster: {{name: test-addons, cni: bridge}}
sandbox: {{images: "{images}", packages: [ufw]}}
addons: [metrics-server, metallb, local-path]
control_planes: [cp1]
workers: [w1]
"""
UFW = "apt-get update -qq; apt-get install -qqy --no-install-recommends ufw; ufw allow 22/tcp; ufw --force enable"
APP = f"""\
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{name: pages}}
spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Mi}}}}}}
---
apiVersion: v1
kind: Pod
metadata: {{name: web, labels: {{app: web}}}}
spec:
  volumes: [{{name: pages, persistentVolumeClaim: {{claimName: pages}}}}]
  containers:
    - name: web
      image: {PROBE_IMAGE}
      command: [sh, -c, "echo hello > /pages/index.html; httpd -f -p 8080 -h /pages"]
      volumeMounts: [{{name: pages, mountPath: /pages}}]
      readinessProbe: {{tcpSocket: {{port: 8080}}, periodSeconds: 1}}
---
apiVersion: v1
kind: Service
metadata: {{name: web}}
spec: {{type: LoadBalancer, selector: {{app: web}}, ports: [{{port: 80, targetPort: 8080}}]}}
"""
CHECKS = {"metrics", "load-balancer", "storage"}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    needs_manifests("metrics-server")
    with sandbox(tmp_path_factory.mktemp("addons"), INVENTORY.format(images=hand_built("addon-images"))) as lab:
        subnet = lab.address("cp1").rpartition(".")[0]
        # A machine that is in no inventory, and answers no ping.
        stranger = lab.variant("stranger.yml", "[w1]", "[w1, printer]")
        stranger.json("sandbox up")
        ignore_pings = "echo 1 > /proc/sys/net/ipv4/icmp_echo_ignore_all"
        stranger.sh("printer", f"ip address add {subnet}.245/24 dev eth1; {ignore_pings}")
        lab.sh("all", UFW)
        own = lab.as_own_machines("own.yml")
        own.json("prepare")
        with lab.without_mirror():
            plan, up = own.json("plan"), own.json("up", "--timeout", "150")
            top = lab.sh("cp1", "kubectl top nodes --no-headers")
        yield SimpleNamespace(lab=lab, subnet=subnet, plan=plan, up=up, top=top)


def passed(result):
    return {check["name"] for check in result["checks"] if check["ok"]}


def pool(lab):
    return lab.get("-n metallb-system ipaddresspool provision")["spec"]["addresses"]


def test_up_does_what_plan_said_and_tries_each_addon(built):
    assert proven(built.up)
    assert passed(built.up) >= CHECKS
    assert changes(built.plan) == changes(built.up)
    assert [line.split()[0] for line in built.top.splitlines() if "%" in line] == ["cp1", "w1"]
    assert built.lab.get("-n kube-public pods,services,pvc,pv")["items"] == []


def test_the_pool_keeps_clear_of_a_machine_that_nobody_listed(built):
    assert pool(built.lab) == [f"{built.subnet}.235-{built.subnet}.244"]


def test_a_claim_binds_and_a_load_balancer_answers_this_computer(built):
    lab = built.lab
    lab.put("cp1", "/root/app.yml", APP.encode())
    lab.sh("cp1", "kubectl apply -f /root/app.yml; kubectl wait --for=condition=Ready pod/web --timeout=60s")
    assert lab.get("pvc pages")["status"]["phase"] == "Bound"
    address = lab.get("service web")["status"]["loadBalancer"]["ingress"][0]["ip"]
    assert IPv4Address(f"{built.subnet}.235") <= IPv4Address(address) <= IPv4Address(f"{built.subnet}.244")

    def page():
        try:
            return (
                urllib.request.build_opener(urllib.request.ProxyHandler({}))
                .open(f"http://{address}/", timeout=2)
                .read()
            )
        except OSError:
            return None

    assert eventually(page, 20) == b"hello\n"


def test_a_second_up_changes_nothing_though_the_pool_is_in_use(built):
    assert built.lab.json("up")["changed"] == 0


def test_a_rebuild_would_keep_the_addons_of_an_inventory_that_omits_them(built):
    silent = built.lab.variant("silent.yml", "addons: [metrics-server, metallb, local-path]\n", "")
    assert silent.json("plan")["changes"] == []
    summaries = {change["summary"] for change in silent.json("plan", "--rebuild")["changes"]}
    assert summaries >= {"apply metrics-server", "apply metallb", "apply local-path"}


def test_verify_fails_addons_whose_pods_all_run(built):
    built.lab.sh(
        "cp1",
        "kubectl -n metallb-system delete l2advertisement provision; kubectl delete storageclass local-path\n"
        "kubectl delete apiservice v1beta1.metrics.k8s.io",
    )
    result = built.lab.json("verify", "--timeout", "10", expect=1)
    assert {check["name"] for check in result["checks"] if not check["ok"]} == CHECKS
    assert passed(built.lab.json("up")) >= CHECKS


def test_a_deleted_claim_comes_back_with_its_files(built):
    lab = built.lab
    lab.sh("cp1", "kubectl exec web -- sh -c 'echo homework > /pages/mine'")
    lab.json("save", "monday")
    lab.sh("cp1", "kubectl delete pod/web pvc/pages --grace-period=1")
    eventually(lambda: lab.sh("all", "ls /opt/local-path-provisioner 2> /dev/null || true").strip() == "")
    result = lab.json("restore", "monday", "--yes")
    assert proven(result) and "does not hold" not in str(result["notes"])
    assert eventually(lambda: lab.attempt("cp1", "kubectl exec web -- cat /pages/mine").text) == "homework\n"


def test_addons_that_leave_the_list_are_removed_with_consent_where_they_are_in_use(built):
    lab = built.lab
    fewer = lab.variant("fewer.yml", "metrics-server, ", "")
    assert passed(fewer.json("up")) & CHECKS == {"load-balancer", "storage"}
    assert "metrics" not in lab.sh("cp1", "kubectl get -A deployments,apiservices,clusterroles -o name")
    none = fewer.variant("none.yml", "metallb, local-path", "")
    lab.sh("cp1", "kubectl -n metallb-system create configmap mine")
    question = none.json("up", expect=4)["error"]["message"]
    assert "lose their addresses: default/web." in question and "your ConfigMap mine." in question
    assert "volumes of default/pages" in question
    assert "volumes of default/pages" in str(none.json("plan")["notes"])
    assert not passed(none.json("up", "--yes")) & CHECKS
    left = lab.sh(
        "cp1", "kubectl get namespaces,crds,storageclasses,clusterroles,validatingwebhookconfigurations; ufw status"
    )
    assert [word for word in ("metallb", "local-path", "7946") if word in left] == []
    assert lab.sh("cp1", "kubectl exec web -- cat /pages/mine") == "homework"
    assert none.json("plan")["changes"] == []
