import json

import pytest
from markdown_it import MarkdownIt
from recorded import examination, report_text, with_changes
from running import provision, provision_json

from provision.doctor.diagnose import diagnose
from provision.doctor.report import as_json, as_markdown, from_json
from provision.facts.components import proxy_variables
from provision.model.host_facts import Service

SECRET = "Zq7hunter2Zq7"
KEY = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7"
LINES = [
    f"password={SECRET}",
    f'{{"client_secret": "two words {SECRET}"}}',
    f'err="bad {{\\"token\\":\\"{SECRET}\\"}}"',
    f"AWS_SECRET_ACCESS_KEY={SECRET}",
    f"DB_PASS: {SECRET}",
    f"Authorization: Bearer {SECRET}",
    f"run with --certificate-key {SECRET}",
    f"dial https://me:{SECRET}@registry.test/v2",
    f"https_proxy=me:{SECRET}@proxy.test:3128",
    f"eyJhbGciOiJSUzI1NiJ9.{SECRET}.c2ln",
    "join with abcdef.0123456789abcdef",
    f"-----BEGIN RSA PRIVATE KEY----- {SECRET}",
    KEY,
    f'failed calling webhook "a.test": failed to call webhook: Post "https://hooks.test/T0/{SECRET}?timeout=10s"',
    f"Authorization: Token {SECRET}",
    f"curl -u me:{SECRET} PGPASS={SECRET}",
    f"pass\x1b[0mword={SECRET}",
]


def with_kubelet_log(*lines):
    dead = Service("enabled", state="auto-restart", crashed=True)
    return with_changes(examination(), {"snapshot|hosts|w1|services|kubelet": dead, "vitals|w1|logs|kubelet": lines})


def everything_shown(seen):
    diagnosis = diagnose(seen)
    return as_json(diagnosis) + as_markdown(diagnosis) + str(diagnosis.findings)


@pytest.mark.parametrize("line", LINES)
def test_no_secret_in_a_log_is_shown(line):
    shown = everything_shown(with_kubelet_log(f"marker {line}"))
    assert shown.count("marker") == 4
    assert not [secret for secret in (SECRET, KEY, "0123456789abcdef") if secret in shown]


def test_no_secret_in_a_config_or_an_environment_is_shown():
    config = json.dumps({"cniVersion": "0.3.1", "name": "x", "plugins": [{"type": "flannel", "anything": SECRET}]})
    planted = {
        "snapshot|hosts|w1|files|/etc/cni/net.d/10-flannel.conflist": config,
        "snapshot|hosts|w1|files|/etc/cni/net.d/99-broken.conf": f"{{ {SECRET}",
        "snapshot|hosts|w1|files|/etc/containerd/config.toml": f"x = '{SECRET}'",
        "snapshot|hosts|w1|network_state|iptables": {"iptables-nft": SECRET},
        "vitals|w1|files|/etc/default/kubelet": SECRET,
        "vitals|w1|proxies|kubelet": proxy_variables({"HTTPS_PROXY": f"http://me:a/{SECRET}@proxy.test:3128"}),
        "details|settings|Corefile": f"forward . /etc/resolv.conf\nroute53 {SECRET}",
    }
    shown = everything_shown(with_changes(examination(), planted))
    assert "proxy-captures-cluster-traffic" in shown
    assert SECRET not in shown


def test_a_log_cannot_inject_escapes_or_markdown():
    hostile = "\x1b]0;title\x07\x1b[2J\x9b\u202e```\n\n# Heading\r\n<img src=x> [link](http://x.test) ![i](y) *a* | `b`"
    seen = with_changes(with_kubelet_log(hostile), {"snapshot|hosts|w1|system|description": hostile})
    seen = with_changes(seen, {"snapshot|hosts|w2|system|hostname": hostile})
    markdown = as_markdown(diagnose(seen))
    assert not set(markdown + str(diagnose(seen).findings)) & set("\x1b\x07\x9b\u202e\r")
    html = MarkdownIt("commonmark").enable("table").render(markdown)
    assert "# Heading" in html
    assert not [tag for tag in ("<img", "<a ", "<em", "<h1>Heading") if tag in html]
    assert html.count("<td>") == 18


def test_a_report_is_diagnosed_again_to_the_same_findings():
    diagnosis = diagnose(examination("stale-cni-config.w1"))
    assert diagnose(from_json("again", as_json(diagnosis))).findings == diagnosis.findings != ()


@pytest.fixture
def reports(tmp_path):
    for student, name in (("a", "healthy.flannel"), ("b", "stale-cni-config.w1"), ("c", "ip-forward-off.w1")):
        (tmp_path / f"{student}.json").write_text(report_text(name))
    return tmp_path


def test_one_report_is_shown_as_doctor_would(reports):
    assert provision_json("doctor", "--from", reports / "a.json")["findings"] == []
    done = provision("doctor", "--from", reports / "b.json")
    assert done.returncode == 1
    assert "w1: pods cannot start, because Calico's old config hides Flannel's   [stale-cni-config]" in done.stdout


def test_a_class_gets_one_table_even_if_a_file_is_damaged(reports):
    (reports / "d.json").write_text("# Report")
    done = provision("doctor", "--from", "a.json", "b.json", "c.json", "d.json", cwd=reports)
    assert [line.split() for line in done.stdout.splitlines()[1:4]] == [
        ["a.json", "nothing", "found"],
        ["b.json", "error", "stale-cni-config", "w1"],
        ["c.json", "error", "ip-forward-off", "w1"],
    ]
    assert (done.returncode, "d.json is not a JSON report" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [("[]", "not a JSON report"), ('{"report": 3}', "version 3"), ('{"report": 1, "snapshot": {}}', "damaged at")],
)
def test_a_bad_report_is_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "bad.json").write_text(text)
    assert message in provision_json("doctor", "--from", tmp_path / "bad.json", expect=2)["error"]["message"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["doctor", "inventory.yml", "--report", "inventory.yml"], "ends in .md or .json"),
        (["doctor", "inventory.yml", "--report", "absent/report.md"], "Cannot write"),
        (["doctor", "inventory.yml", "me@127.0.0.1"], "one inventory"),
        (["doctor", "me@127.0.0.1:port"], "is not a host"),
        (["break", "inventory.yml", "swap-off"], "Did you mean swap-on"),
        (["break", "inventory.yml", "node-too-small"], "cannot be planted"),
        (["break", "inventory.yml"], "CODE or --random"),
        (["explain", "swap-off"], "Did you mean swap-on"),
    ],
)
def test_bad_arguments_are_refused_before_any_connection(tmp_path, arguments, message):
    (tmp_path / "inventory.yml").write_text("control_planes: {cp1: {address: 127.0.0.1, port: 1}}")
    assert message in provision_json(*arguments, expect=2, cwd=tmp_path)["error"]["message"]


def test_doctor_exits_3_when_no_host_answers():
    assert provision_json("doctor", "me@127.0.0.1:1", expect=3)["error"]["hosts"] == ["127.0.0.1:1"]


@pytest.mark.parametrize("name", ["healthy.calico", "calico-cni-token-expired.w1", "proxy-captures-cluster-traffic.w1"])
def test_a_report_of_version_1_loses_no_fact(name):
    document = json.loads(report_text(name))
    old, new = document["snapshot"], examination(name)
    assert document["report"] == 1
    assert [(pool.name, str(pool.network), pool.modes) for pool in new.snapshot.cluster.pools] == [
        (pool["name"], pool["network"], pool["modes"]) for pool in old["details"]["calico_pools"]
    ]
    for host, vitals in old["vitals"].items():
        assert new.vitals[host].cni_token_is_refused == vitals["calico_is_unauthorized"]
        for unit, was in vitals["units"].items():
            service = new.snapshot.hosts[host].service(unit)
            assert (service.state, service.file_state) == (was["state"], was["file_state"])
            assert new.vitals[host].proxies[unit] == was["proxy"]
        for unit, was in old["snapshot"]["hosts"][host]["services"].items():
            service = new.snapshot.hosts[host].service(unit)
            assert (service.enabled, service.active) == (was["enabled"], was["active"])
    assert from_json("again", as_json(diagnose(new))).snapshot.cluster == new.snapshot.cluster
