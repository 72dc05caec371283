"""The homelab example on one node, with real Helm and Traefik. Each test starts where the last one ended."""

import base64
import gzip
import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from homelab import GREETING, SECRET, edited, in_the_sandbox, page, url_in, with_values
from recorded import REPORTS
from running import changes, eventually, hand_built, needs_manifests, proven, provision_json, sandbox

from provision.model.upstream import PROBE_IMAGE

MIRROR = "http://mirror.sandbox.test"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("homelab")
    with sandbox(folder, in_the_sandbox(folder, "test-homelab")) as lab:
        plan, up = lab.json("plan"), lab.json("up", "--timeout", "150")
        yield SimpleNamespace(lab=lab, plan=plan, up=up, url=url_in(up), first_page=page(url_in(up)))


def helm(lab, command):
    """As a student would run it."""
    return json.loads(lab.sh("cp1", f"runuser -l lab -c 'helm {command} --output json'"))


def history(lab, release="hello -n hello"):
    return [revision["status"] for revision in helm(lab, f"history {release}")]


def failure(built, lab, *arguments):
    """Its message. The running release keeps its pod and its page, and no value gets out."""
    pods = "kubectl -n hello get pods -l app=hello --field-selector status.phase=Running -o name"
    before = built.lab.sh("cp1", pods)
    result = lab.json("up", *arguments, expect=1)
    assert (built.lab.sh("cp1", pods), page(built.url)) == (before, GREETING)
    assert history(built.lab)[-1] == "deployed"
    assert SECRET not in json.dumps(result) + Path(result["log"]).read_text()
    return result["error"]["message"]


def test_it_comes_up_as_planned_and_its_page_passes_through_an_ingress(built):
    assert proven(built.up) and changes(built.plan) == changes(built.up)
    assert ("cp1", "install_charts", "install the release hello (hello 1.0.0)") in changes(built.up)
    assert built.first_page == GREETING
    assert built.lab.get("-n kube-public pods,services,ingresses")["items"] == []


def test_the_page_passes_through_an_httproute(built):
    assert page(built.url, "route.lab.test") == GREETING
    assert [check["detail"] for check in built.up["checks"] if check["name"] == "ingress"] == [
        f"a request to {built.url} passes through an Ingress and an HTTPRoute"
    ]


@pytest.mark.long
def test_it_has_a_load_balancers_address_and_a_volume(built):
    hand_built("addon-images")
    assert (
        built.url == f"http://{built.lab.get('-n hello ingress hello')['status']['loadBalancer']['ingress'][0]['ip']}/"
    )
    assert built.lab.get("-n hello pvc hello")["status"]["phase"] == "Bound"


def test_the_release_is_an_ordinary_one_and_a_second_up_changes_nothing(built, private_home):
    assert [(one["name"], one["chart"]) for one in helm(built.lab, "list -A")] == [("hello", "hello-1.0.0")]
    given = helm(built.lab, "get values hello -n hello")["database"]
    assert given == {"login": SECRET, "unset": None, "text": "é😀\u2028{{ .Release.Name }}"}
    assert (built.lab.json("up")["changes"], history(built.lab)) == ([], ["deployed"])
    logs = "".join(log.read_text() for log in private_home.rglob("*.log"))
    assert "install the release hello" in logs
    assert SECRET not in logs and base64.b64encode(SECRET.encode()).decode() not in logs
    assert built.lab.sh("cp1", f"grep -rls {SECRET} /run/provision* /tmp /root /var/cache /var/log || true") == ""


def test_a_chart_that_does_not_exist_is_refused_before_any_change(built):
    missing = edited(built.lab, lambda lab: lab["charts"][0].update(chart="helo", repo=f"{MIRROR}/charts"))
    result = missing.json("up", expect=2)
    assert result["error"]["message"] == f"{MIRROR}/charts/index.yaml lists no chart helo. Did you mean hello?"
    assert (result["changes"], page(built.url)) == ([], GREETING)


def test_bad_values_are_named_and_not_quoted(built):
    message = failure(built, with_values(built.lab, pin=SECRET))
    assert "/pin" in message and "does not match pattern" in message and message.endswith("Nothing was changed.")


def test_a_hook_that_fails_and_deletes_itself_is_named_with_its_last_words(built):
    first, *_, last = failure(built, with_values(built.lab, migration={"login": SECRET})).splitlines()
    assert "could not be upgraded: the pod hello-migrate-" in first
    assert first.endswith("exits with status 3 (Error). Its last words: the database refuses <migration.login>")
    assert "rolled back" in last


def test_an_image_that_does_not_exist_is_named_at_once_and_the_upgrade_is_rolled_back(built):
    message = failure(built, with_values(built.lab, image="quay.io/course/hello:typo", greeting="Never shown"))
    assert "the pod hello-" in message and "quay.io/course/hello:typo: not found" in message
    assert helm(built.lab, "get values hello -n hello")["greeting"] == GREETING
    assert built.lab.json("plan")["changes"] == []


@pytest.mark.long
def test_doctor_names_a_stuck_release_and_broken_routes_and_rolls_the_release_back(built, tmp_path):
    lab = built.lab
    lab.sh(
        "cp1",
        f"curl -fsS {MIRROR}/charts/hello-1.1.0.tgz -o /tmp/hello.tgz\n"
        "helm upgrade hello /tmp/hello.tgz -n hello --reuse-values --set image=quay.io/none:1 --wait > said 2>&1 &\n"
        "until kubectl -n hello get deployment hello -o yaml | grep -q none:1; do sleep 0.2; done; kill -9 $!\n"
        "kubectl -n hello create ingress nginx --class nginx --rule 'a.test/=hello:80'\n"
        "kubectl -n hello create ingress typo --rule 'b.test/=helo:80' --rule 'c.test/=hello:8080'",
    )
    result = lab.json("doctor", "--no-probe", "--report", tmp_path / "report.json")
    told = {one["code"]: "\n".join([one["summary"], *one["evidence"]]) for one in result["findings"]}
    assert {one["severity"] for one in result["findings"]} == {"warning"}
    assert "hello/hello is stuck in pending-upgrade" in told["release-stuck"]
    assert "Ingress hello/nginx asks for the class nginx, which does not exist" in told["route-not-taken"]
    assert "helo, which does not exist" in told["route-has-no-backend"]
    assert "hello, which has no port 8080" in told["route-has-no-backend"]
    assert SECRET not in (tmp_path / "report.json").read_text()
    if os.environ.get("PROVISION_TEST_RECORD"):
        (REPORTS / "applications.routes.json.gz").write_bytes(gzip.compress((tmp_path / "report.json").read_bytes()))
    lab.sh("cp1", "kubectl -n hello delete ingress nginx typo")
    fixed = lab.json("doctor", "--no-probe", "--fix", "--yes")
    assert ([one["code"] for one in fixed["repaired"]], fixed["findings"]) == (["release-stuck"], [])
    assert lab.json("plan")["changes"] == []


def test_an_exercise_from_start_to_stop_and_the_test_of_a_courses_own(built):
    """Here, since they need a cluster on one node and this one is at hand."""
    lab = built.lab
    (task,) = lab.json("exercise start", "ingress-paths", "--yes")["exercises"]
    assert task["task"] and lab.json("exercise check", expect=1)["exercises"][0]["score"] == 0
    assert len(lab.json("exercise hint")["exercises"][0]["hints"]) == 1
    lab.json("exercise solution", "--apply")
    eventually(lambda: lab.json("exercise check", expect=None)["exercises"][0]["score"] == 100)
    assert proven(lab.json("exercise stop")) and lab.json("saves")["saves"] == []
    lab.json("exercise new", "mine")
    few = ["mine", "custom-resource", "storage-class"]
    tested = lab.json("exercise test", *few, "--yes")["exercises"]
    assert [(one["id"], one["test"]) for one in tested] == [(name, "passed") for name in few]


@pytest.mark.long
def test_doctor_follows_an_httproute_to_its_gateway_and_its_pods(built):
    needs_manifests("ingress")

    def route(name, gateway, backend, **more):
        spec = {"parentRefs": [gateway], "rules": [{"backendRefs": [{"name": backend, "port": 80, **more}]}]}
        return {
            "apiVersion": "gateway.networking.k8s.io/v1",
            "kind": "HTTPRoute",
            "metadata": {"name": name},
            "spec": spec,
        }

    ours = {"name": "traefik", "namespace": "traefik-system"}
    routes = [
        route("lost", {"name": "traefik"}, "empty"),
        route("refused", ours | {"sectionName": "https"}, "empty"),
        route("foreign", ours, "hello", namespace="hello"),
    ]
    built.lab.put(
        "cp1", "/root/routes.json", json.dumps({"apiVersion": "v1", "kind": "List", "items": routes}).encode()
    )
    built.lab.sh("cp1", "kubectl create service clusterip empty --tcp 80; kubectl apply -f /root/routes.json")
    eventually(lambda: built.lab.get("httproute foreign").get("status"))
    told = json.dumps(built.lab.json("doctor", "--no-probe")["findings"])
    built.lab.sh("cp1", "kubectl delete -f /root/routes.json")
    assert "default/lost names the Gateway default/traefik, which does not exist" in told
    assert "does not accept the HTTPRoute default/refused" in told
    assert "the Service empty, which has no ready pod" in told
    assert "default/foreign may not use its backend" in told and "RefNotPermitted" in told


@pytest.mark.long
def test_changed_values_upgrade_it_and_up_puts_back_what_was_deleted(built):
    result = with_values(built.lab, greeting="Good evening").json("up")
    assert changes(result) == [("cp1", "install_charts", "upgrade the release hello (hello 1.0.0)")]
    assert page(built.url) == "Good evening"
    assert built.lab.json("up")["changed"] == 1
    built.lab.sh("cp1", "kubectl -n hello delete ingress hello")
    assert (built.lab.json("up")["changed"], page(built.url)) == (1, GREETING)


@pytest.mark.long
def test_a_neighbours_broken_pod_does_not_stop_an_upgrade(built):
    built.lab.sh(
        "cp1",
        "kubectl -n hello create deployment hello-other --image quay.io/none:1\n"
        "(until kubectl -n hello get deployment hello -o yaml | grep -q Later; do sleep 0.2; done\n"
        "kubectl -n hello scale deployment hello-other --replicas 2) > /dev/null 2>&1 < /dev/null &",
    )
    with_values(built.lab, greeting="Later").json("up")
    assert (page(built.url), built.lab.get("-n hello deployment hello-other")["spec"]["replicas"]) == ("Later", 2)
    built.lab.sh("cp1", "kubectl -n hello delete deployment hello-other")
    built.lab.json("up")


@pytest.mark.long
def test_verify_fails_a_traefik_that_runs_and_serves_nothing(built):
    built.lab.sh("cp1", "kubectl delete ingressclass traefik")
    result = built.lab.json("verify", "--timeout", "15", expect=1)
    assert [check["name"] for check in result["checks"] if not check["ok"]] == ["ingress"]
    assert page(url_in(built.lab.json("up"))) == GREETING


@pytest.mark.long
def test_a_first_install_that_never_gets_ready_leaves_nothing(built):
    chart = {"name": "late", "chart": "charts/hello", "values": {"storage": "1Mi", "ingressHost": "late.test"}}
    built.lab.sh("cp1", "kubectl create quota none --hard pods=0")
    message = failure(built, edited(built.lab, lambda lab: lab["charts"].append(chart)), "--timeout", "8")
    built.lab.sh("cp1", "kubectl delete quota none")
    assert "exceeded quota" in message and message.endswith("removed again.")
    assert helm(built.lab, "list") == [] and built.lab.get("deployments,ingresses,pvc")["items"] == []


@pytest.mark.long
def test_the_task_installs_from_a_registry_once_and_removes(built, tmp_path):
    play = built.lab.inventory.with_name("play.yml")
    play.write_text(
        """
- hosts: first_control_plane
  tasks:
    - helm:
        name: extra
        chart: oci://ghcr.io/course/hello
        state: "{{ state | default('present') }}"
        values: [extra.yml, {ingressHost: extra.test, routeHost: extra.test, spare: false}]
"""
    )
    play.with_name("extra.yml").write_text('greeting: "{{ cluster.pod_cidr }}"')
    assert (provision_json("run", play, built.lab.inventory, "--check")["changed"], helm(built.lab, "list")) == (1, [])
    assert [provision_json("run", play, built.lab.inventory)["changed"] for _ in range(2)] == [1, 0]
    assert [one["chart"] for one in helm(built.lab, "list")] == ["hello-2.0.0"]
    given = helm(built.lab, "get values extra")
    assert (given["greeting"], given["spare"]) == (built.up["cluster"]["pod_cidr"], False)
    assert built.lab.json("plan")["changes"] == []  # It is not the inventory's to remove.
    assert [provision_json("run", play, built.lab.inventory, "-e", "state=absent")["changed"] for _ in range(2)] == [
        1,
        0,
    ]


@pytest.mark.long
def test_a_release_of_the_users_is_taken_over_with_consent_and_keeps_its_version(built):
    lab = built.lab
    lab.sh("cp1", f"helm install mine hello --repo {MIRROR}/charts --version 1.0.0 --set ingressHost=m,routeHost=m")
    secret = "{apiVersion: v1, kind: Secret, metadata: {name: early}}"
    lab.inventory.with_name("secret.yml").write_text(secret)
    chart = {"name": "mine", "chart": "hello", "repo": f"{MIRROR}/charts"}
    chart["values"] = {"ingressHost": "mine.test", "routeHost": "mine.test", "image": PROBE_IMAGE}
    more = edited(lab, lambda settings: settings.update(charts=[*settings["charts"], chart], manifests=["secret.yml"]))
    assert (
        "mine in the namespace default was not installed by provision" in more.json("up", expect=4)["error"]["message"]
    )
    assert [change["summary"] for change in more.json("up", "--yes")["changes"]] == [
        "apply what the charts may need",
        "upgrade the release mine (hello 1.0.0)",
    ]
    assert more.json("plan")["changes"] == []
    assert "mine is no longer in `charts`" in lab.json("up", expect=4)["error"]["message"]
    assert changes(lab.json("up", "--yes")) == [("cp1", "remove_charts", "remove the release mine")]


@pytest.mark.long
def test_it_survives_a_rebuild_and_a_restore(built):
    lab = built.lab
    lab.json("save", "monday")
    starts = page(f"{built.url}starts.txt")
    plan, rebuilt = lab.json("plan", "--rebuild"), lab.json("up", "--rebuild", "--yes")
    assert changes(plan) == changes(rebuilt)
    assert (url_in(rebuilt), page(built.url), history(lab)) == (built.url, GREETING, ["deployed"])
    restored = lab.json("restore", "monday", "--yes")
    assert (url_in(restored), page(built.url)) == (built.url, GREETING)
    assert len(history(lab)) > 1 and lab.json("plan")["changes"] == []
    assert "storage" not in lab.inventory.read_text() or page(f"{built.url}starts.txt").startswith(starts)


@pytest.mark.long
def test_the_chart_and_the_addon_are_removed_only_when_the_lists_say_so_and_with_consent(built):
    lab = built.lab
    silent = edited(lab, lambda settings: settings.pop("charts")).json("plan")
    assert silent["changes"] == [] and "the cluster keeps hello" in str(silent["notes"])
    none = edited(lab, lambda settings: (settings.update(charts=None), settings["addons"].pop("ingress")))
    question = none.json("up", expect=4)["error"]["message"]
    assert "hello is no longer in `charts`" in question and "serve your Ingress hello/hello" in question
    none.json("up", "--yes")
    assert helm(lab, "list -A") == []
    assert "traefik" not in lab.sh("cp1", "kubectl get namespaces,ingressclasses,clusterroles -o name")
    assert none.json("plan")["changes"] == []
