"""Charts without a cluster: the inventory's keys, getting an archive, and what a failure may show."""

import base64
import io
import json
import shutil
import tarfile
from dataclasses import replace
from functools import partial

import pytest
from charts import HELLO, bare_gateway_api, hello_archive, registry, repository
from recorded import HOSTS, addon_decision, inventory, snapshot
from registry import server
from running import seed_manifests

from provision import InputError
from provision.addons.base import AddonFacts
from provision.cache.charts import get_chart
from provision.cache.store import Store
from provision.decide.charts import wanted_release, with_facts
from provision.facts.releases import objects_in, stuck_releases
from provision.files.charts import read_values
from provision.files.yaml_file import read_yaml
from provision.lab.loading import check_inventory_file
from provision.model.charts import OWNER_LABEL, SOURCE_LABEL, ChartSettings, InstalledRelease, WantedRelease
from provision.model.fields import DownloadSettings, Mirrors
from provision.model.objects import named
from provision.model.snapshot import Workload
from provision.tasks.cluster.helm_failure import explain

DIRECT = DownloadSettings(Mirrors())
VERSIONS = ("1.2.0", "1.9.0", "1.10.0", "v2.0.1", "2.1.0+build.5", "3.0.0-rc.1")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def site():
    with server() as state:
        state.files |= repository(*VERSIONS) | registry(*VERSIONS)
        state.repo = f"http://{state.address}/charts"
        yield state


def chart(**keys):
    return ChartSettings(**{"name": "web", "chart": "hello"} | keys)


def listed(folder, entry):
    return inventory(folder, f"{HOSTS}charts:\n  - {entry}\n").charts[0]


def members(archive):
    with tarfile.open(fileobj=io.BytesIO(archive.content)) as packed:
        return [name.partition("/")[2] for name in packed.getnames()]


def test_values_keep_the_types_that_helm_gives_them_and_the_last_part_wins(tmp_path):
    (tmp_path / "base.yml").write_bytes("\ufeffa: {kept: 1, lost: 1}\r\nports: [22:22]\r\n".encode())
    (tmp_path / "empty.yml").write_text("# Nothing yet\n")
    own = "{a: {lost: null}, tag: 1.10, on: true, count: 3, day: 2026-01-01, pair: 1:30}"
    entry = listed(
        tmp_path, f"{{name: web, chart: x, version: 1.10, namespace: , values: [base.yml, empty.yml, {own}]}}"
    )
    assert (entry.version, entry.namespace, entry.chart) == ("1.10", "default", str(tmp_path / "x"))
    assert read_values(entry) == {
        "a": {"kept": 1, "lost": None},
        "ports": ["22:22"],
        "tag": "1.10",
        "on": True,
        "count": 3,
        "day": "2026-01-01",
        "pair": "1:30",
    }


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *[("mode: 0644", 420), ("mode: 0o644", 420), ("ratio: 0.50", 0.5), ("size: 1e6", 1e6), ("size: 1_000", 1000)],
        *[("on: y", True), ("on: false", False), ("on: 'y'", "y"), ("port: !!str 80", "80"), ("tag: 12", 12)],
        *[("tag: 1234e5", "1234e5"), ("password: 0123", "0123"), ("id: 123456789012345678", "123456789012345678")],
    ],
)
def test_a_word_means_the_same_in_the_inventory_in_a_file_and_in_a_playbook(tmp_path, written, value):
    (tmp_path / "values.yml").write_text(written)
    (tmp_path / "play.yml").write_text(f"[{{tasks: [{{helm: {{values: {{{written}}}}}}}]}}]")
    seen = [
        read_values(listed(tmp_path, f"{{name: a, chart: x, values: {v}}}")) for v in (f"{{{written}}}", "values.yml")
    ]
    seen.append(read_yaml(tmp_path / "play.yml", typed_under=()).data[0]["tasks"][0]["helm"]["values"])
    assert [repr(*values.values()) for values in seen] == [repr(value)] * 3


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ("{name: My_App, chart: x}", "'My_App' is not a release's name"),
        ("{name: web, chart: x, namespace: 'a b'}", "is not a namespace's name"),
        ("{name: web}", "charts.chart: Field required"),
        ("{name: web, chart: x, value: {}}", "Did you mean values?"),
        ("{name: web, chart: x, repo: bitnami}", "is not a URL"),
        ("{name: web, chart: 'oci://me:s3cret@ghcr.io/a/b'}", "with no login"),
        ("{name: web, chart: 'oci://ghcr.io/a/b', repo: 'https://a.test'}", "needs no `repo`"),
        ("{name: web, chart: x, values: [[s3cret]]}", "expected keys and values"),
        ("{name: web, chart: x}\n  - {name: web, chart: y}", "web is given twice in the namespace default"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, entry, problem):
    with pytest.raises(InputError, match=r"inventory.yml, line \d") as raised:
        listed(tmp_path, entry)
    assert problem in raised.value.message and "s3cret" not in raised.value.message


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("{chart: cilium/cilium, repo: 'https://helm.cilium.io'}", "cilium"),
        ("{chart: {chart: 'oci://quay.io/cilium/charts/cilium:1.19.0'}}", "cilium"),
        ("{chart: kube-flannel-v0.28.9.tgz}", "kube-flannel"),
        ("{name: mine, chart: ./net/}", "mine"),
    ],
)
def test_a_pod_network_is_named_after_its_chart(tmp_path, written, name):
    network = inventory(tmp_path, f"{HOSTS}cluster: {{cni: {written}}}").network_chart
    assert (network.name, network.namespace) == (name, "kube-system")


def test_the_check_before_a_boot_finds_a_missing_folder_and_a_missing_file_of_values(tmp_path):
    for entry, problem in (
        ("chart: bitnami/nginx", "give its URL as `repo`"),
        (f"chart: {HELLO}, values: v.yml", "v.yml"),
    ):
        listed(tmp_path, f"{{name: web, {entry}}}")
        with pytest.raises(InputError, match=problem):
            check_inventory_file(tmp_path / "inventory.yml")


def test_only_the_clusters_own_names_are_filled_in():
    facts = {"pod_cidr": "10.1.0.0/16", "api_port": 6443}
    theirs = ["{{ .Release.Name }}", "{{ cluster }}", "{{cluster.region}}", "{% raw %}", "$(NODE_IP)"]
    values = {"a": ["{{cluster.pod_cidr}}", "https://x:{{ cluster.api_port }}"], "b": "{{ cluster.api_port }}"}
    assert with_facts(values | {"c": theirs}, lambda: facts) == {
        "a": ["10.1.0.0/16", "https://x:6443"],
        "b": 6443,
        "c": theirs,
    }
    with pytest.raises(InputError, match="Did you mean pod_cidr"):
        with_facts("{{ cluster.podCIDR }}", lambda: facts)


@pytest.mark.parametrize("kind", ["repository", "registry"])
@pytest.mark.parametrize(
    ("wanted", "installed", "chosen"),
    [
        (None, None, "2.1.0+build.5"),
        (None, "1.9.0", "1.9.0"),
        (None, "0.1.0", "2.1.0+build.5"),
        ("1", None, "1.10.0"),
        ("^1.2", "1.9.0", "1.9.0"),
        (">= 1.2, < 1.10", "v2.0.1", "1.9.0"),
        ("^v1.2", None, "1.10.0"),
        ("~> 1.9", None, "1.9.0"),
        (">=v1 <2, != 1.10", None, "1.9.0"),
        ("1.2 || 1.9", None, "1.9.0"),
        (">=1.0.0-0", None, "3.0.0-rc.1"),
        ("2.0.1", None, "v2.0.1"),
        ("v1.2.0", None, "1.2.0"),
        ("2.1.0+build.5", None, "2.1.0+build.5"),
        ("3.0.0-rc.1", None, "3.0.0-rc.1"),
    ],
)
def test_the_version_is_the_installed_one_or_the_newest_that_suits(site, kind, wanted, installed, chosen):
    where = {"repo": site.repo} if kind == "repository" else {"chart": "oci://ghcr.io/course/hello"}
    settings = DownloadSettings(Mirrors(registries={"ghcr.io": f"http://{site.address}"}))
    assert get_chart(chart(version=wanted, **where), settings, installed).content == hello_archive(chosen)


def test_a_chart_is_downloaded_once_and_serves_when_the_site_is_gone():
    with server() as site:
        site.files |= repository("1.0.0")
        newest = chart(repo=f"http://me:s3cret@{site.address}/charts/")
        for wanted in (newest, newest, newest.model_copy(update={"version": "1.0.0"})):
            get_chart(wanted, DIRECT)
    assert [path for _, path, _ in site.requests] == [
        "/charts/index.yaml",
        "/charts/hello-1.0.0.tgz",
        "/charts/index.yaml",
    ]
    assert {headers["Authorization"] for _, _, headers in site.requests} == {
        f"Basic {base64.b64encode(b'me:s3cret').decode()}"
    }
    assert [kept.name for kept in Store().kept()] == [f"the chart http://{site.address}/charts/hello 1.0.0"]
    assert get_chart(newest, DIRECT).version == "1.0.0"
    with pytest.raises(InputError, match="This computer cannot get the chart") as raised:
        get_chart(newest.model_copy(update={"version": "2"}), DIRECT)
    assert "s3cret" not in raised.value.message


def test_a_login_does_not_follow_an_index_to_another_site(site):
    with server() as other:
        other.files["a.tgz"] = hello_archive("1.0.0")
        entry = {"version": "1.0.0", "urls": [f"http://{other.address}/a.tgz"]}
        site.files["charts/index.yaml"] = json.dumps({"entries": {"hello": [entry]}}).encode()
        get_chart(chart(repo=site.repo.replace("//", "//me:s3cret@")), DIRECT)
    assert [headers["Authorization"] for _, _, headers in other.requests] == [None]


@pytest.mark.parametrize(
    ("files", "keys", "problem"),
    [
        ({}, {"chart": "helo"}, "lists no chart helo. Did you mean hello?"),
        ({}, {"version": "7"}, "has no version 7. Its newest: 3.0.0-rc.1, 2.1.0+build.5, v2.0.1, 1.10.0, 1.9.0."),
        ({}, {"version": "latest"}, "'latest' is not a chart's version"),
        ({"charts/hello-1.2.0.tgz": b"changed"}, {"version": "1.2.0"}, "its checksum (SHA-256) is"),
        ({"charts/index.yaml": b"<html>Sign in</html>"}, {}, "is not the index of a chart repository"),
        ({"charts/index.yaml": None}, {}, "There is no chart http://"),
    ],
)
def test_a_chart_that_cannot_be_had_is_explained(site, files, keys, problem):
    site.files |= files
    with pytest.raises(InputError) as raised:
        get_chart(chart(repo=site.repo, **keys), DIRECT)
    assert problem in raised.value.message
    assert Store().kept() == []


def test_a_folder_is_packed_with_its_dependencies_and_without_what_it_ignores(site, tmp_path):
    folder = shutil.copytree(HELLO, tmp_path / "app")
    (tmp_path / "common").mkdir()
    (tmp_path / "common/Chart.yaml").write_text("{name: common, version: 0.1.0}")
    needs = (
        f"[{{name: hello, version: ^1, repository: '{site.repo}'}}, {{name: common, repository: 'file://../common'}}]"
    )
    (folder / "Chart.yaml").write_text(f"{{name: app, version: 1.10, dependencies: {needs}}}")
    (folder / "Chart.lock").write_text(f"dependencies: {needs.replace('^1', '1.9.0')}")
    (folder / ".helmignore").write_text("# Mine\r\n*.key\r\n")
    before = get_chart(chart(chart=str(folder)), DIRECT)
    for name in ("tls.key", "templates/.service.yaml.swp"):
        (folder / name).write_text("private")
    assert get_chart(chart(chart=str(folder)), DIRECT).content == before.content
    assert (before.version, list(before.downloads)) == ("1.10", [(f"{site.repo}/hello", "1.9.0")])
    assert [name for name in members(before) if "charts/" in name] == [
        "charts/common-0.1.0.tgz",
        "charts/hello-1.9.0.tgz",
    ]


def test_a_release_that_is_as_it_should_be_needs_no_download_and_any_difference_upgrades_it(site):
    def decided(found, values=None, whole=True, **keys):
        return wanted_release(
            chart(**{"repo": site.repo} | keys), "charts", values or {}, found, lambda _: whole, DIRECT
        )

    labels = {OWNER_LABEL: "charts", SOURCE_LABEL: decided(None).source_digest}
    release = InstalledRelease("web", "default", "deployed", "hello", "1.9.0", labels, {}, ())
    site.requests.clear()
    assert (decided(release).archive, decided(release, version="1").archive, site.requests) == (None, None, [])
    failed = InstalledRelease("web", "default", "failed", "hello", "1.9.0", labels, {}, ())
    for different in (decided(release, {"a": 1}), decided(release, whole=False), decided(failed)):
        assert different.archive.version == "1.9.0"
    assert decided(release, version="1.2").archive.version == "1.2.0"
    moved = replace(release, labels={OWNER_LABEL: "charts", SOURCE_LABEL: "of another repository"})
    assert [decided(one).archive.version for one in (moved, replace(moved, chart="other"))] == ["1.9.0", VERSIONS[4]]


def test_a_folder_gets_each_version_that_it_names_and_needs_no_download_to_be_compared(site, tmp_path):
    needs = [{"name": "hello", "version": version, "repository": site.repo} for version in ("^1.9", "^2")]
    (tmp_path / "app/charts").mkdir(parents=True)
    (tmp_path / "app/Chart.yaml").write_text(json.dumps({"name": "app", "version": "1.0.0", "dependencies": needs}))
    (tmp_path / "app/charts/hello-1.2.0.tgz").write_bytes(hello_archive("1.2.0"))
    decided = partial(wanted_release, chart(chart=str(tmp_path / "app")), "charts", {})
    first = decided(None, bool, DIRECT)
    assert members(first.archive) == ["Chart.yaml", "charts/hello-1.10.0.tgz", "charts/hello-2.1.0+build.5.tgz"]
    site.requests.clear()
    labels = {OWNER_LABEL: "charts", SOURCE_LABEL: first.source_digest}
    release = InstalledRelease("web", "default", "deployed", "app", "1.0.0", labels, {}, ())
    assert (decided(release, bool, DIRECT).archive, site.requests) == (None, [])


def test_an_object_with_no_name_hides_no_other():
    hook = "{apiVersion: batch/v1, kind: Job, metadata: {generateName: migrate-}}"
    rendered = f"---\n# Source: empty\n---\n{hook}\n---\n{{apiVersion: v1, kind: Secret, metadata: {{name: a}}}}\n"
    assert [item["metadata"] for item in objects_in(rendered, "web")] == [{"name": "a", "namespace": "web"}]


def test_only_the_latest_revision_can_be_stuck():
    listing = "a web pending-upgrade 9\na web deployed 10\nb web deployed 1\nb web pending-upgrade 2\n"
    assert [(one.namespace, one.revision) for one in stuck_releases(listing)] == [("b", "2")]


def test_a_failure_hides_every_value_in_each_form_but_not_an_images_name():
    secrets = {
        "note": 'a "quoted" one',
        "key": "line one\nline two",
        "auth": {"pin": 123, "name": "bob"},
        "list": ["t0ken"],
    }
    values = secrets | {"image": {"repository": "quay.io/app", "tag": "typo"}, "replicas": 3, "name": "web"}
    said = f"{json.dumps(secrets)} {base64.b64encode(b't0ken').decode()} quay.io/app:typo 3 web"
    release = WantedRelease(chart(), "charts", "", values, None, None)
    message = explain(release, 60, f"helm Error: {said}\nhelm line two\noutcome untouched\n")
    assert [word for word in ("quoted", "line", "123", "bob", "t0ken", "dDBrZW4") if word in message] == []
    assert "quay.io/app:typo 3 web" in message


def test_a_failure_shows_the_key_in_place_of_a_value_as_go_writes_it():
    values = {"db": {"login": "a&b c/d", "code": 12345670}, "keycloak": {"replicas": 1}}
    said = r"a\u0026b c/d, a%26b+c%2Fd, 1.234567e+07, 1 of 1"
    message = explain(WantedRelease(chart(), "charts", "", values, None, None), 60, f"helm Error: {said}\noutcome left")
    assert "installed: <db.login>, <db.login>, <db.code>, 1 of 1\n" in message


def test_ingress_leaves_another_default_class_alone(tmp_path):
    def traefik(found=()):
        wanted = "[{ingress: {gateway_api: false}}]"
        decided = addon_decision(tmp_path, snapshot("bare"), wanted, AddonFacts(objects={"ingress": found}))
        objects = decided.cluster.addon_manifests["ingress"].objects
        assert not [item for item in objects if "gateway" in item["apiVersion"]]
        return named(objects, "Service", "traefik")["spec"]["type"], named(objects, "IngressClass", "traefik")[
            "metadata"
        ]

    default = {"annotations": {"ingressclass.kubernetes.io/is-default-class": "true"}}
    assert traefik() == ("NodePort", {"name": "traefik", **default})
    nginx = {"kind": "IngressClass", "metadata": {"name": "nginx", **default}}
    assert traefik(found=[nginx]) == ("NodePort", {"name": "traefik"})


def test_an_old_kubernetes_gets_ingresses_alone(tmp_path, no_network):
    decided = addon_decision(tmp_path, snapshot("bare"), "[ingress]", cluster="cni: bridge, kubernetes: '1.30'")
    assert "The Gateway API needs Kubernetes 1.31, so Traefik serves only Ingresses." in [n.text for n in decided.notes]


@pytest.mark.parametrize(
    ("others", "ours", "kind"), [(", metallb", (), "LoadBalancer"), ("", ("metallb",), "NodePort")]
)
def test_ingress_uses_a_metallb_that_comes_in_the_same_run_and_not_one_that_goes(tmp_path, others, ours, kind):
    seed_manifests()
    seen, wanted = snapshot("running"), f"[{{ingress: {{gateway_api: false}}}}{others}]"
    running = tuple(Workload("Deployment", "metallb-system", "controller", 1, 1) for _ in ours)
    seen = replace(seen, cluster=replace(seen.cluster, workloads=seen.cluster.workloads + running))
    objects = addon_decision(tmp_path, seen, wanted, AddonFacts(ours)).cluster.addon_manifests["ingress"].objects
    assert named(objects, "Service", "traefik")["spec"]["type"] == kind


def test_a_file_takes_the_place_of_the_gateway_apis_definitions(tmp_path, no_network):
    wanted = "[{ingress: {gateway_api: mine.yml}}]"
    (tmp_path / "mine.yml").write_text(bare_gateway_api())
    objects = addon_decision(tmp_path, snapshot("bare"), wanted).cluster.addon_manifests["ingress"].objects
    assert {"CustomResourceDefinition", "Gateway"} <= {item["kind"] for item in objects}
    (tmp_path / "mine.yml").write_text("{apiVersion: v1, kind: Secret, metadata: {name: a}}")
    with pytest.raises(InputError, match="does not define HTTPRoute"):
        addon_decision(tmp_path, snapshot("bare"), wanted)
