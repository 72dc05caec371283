"""Comparing and putting back one value, and which difference is blamed."""

import random
from dataclasses import replace

import pytest
import yaml
from mutations import in_a_document
from recorded import examination, with_changes

from provision.baseline import corefile, static_pods, texts
from provision.doctor.case import Case
from provision.doctor.diagnose import diagnose
from provision.doctor.report import as_json, from_json
from provision.doctor.symptoms import has_improved
from provision.model.comparison import Comparison, SettingSource
from provision.model.host_facts import Service
from provision.model.paths import KUBELET_CONFIG, STATIC_PODS
from provision.model.result import Check

SCHEDULER = f"{STATIC_PODS}/kube-scheduler.yaml"
FILES = {
    SCHEDULER: """\
kind: Pod
metadata:
  labels:
    example.test/tier: one
spec:
  containers:
  - command:
    - kube-scheduler
    - --bind-address=127.0.0.1
    - --leader-elect=true
    - --kubeconfig=/etc/example.conf
    name: first
    ports:
    - containerPort: 1234
    volumeMounts:
    - {name: config, mountPath: /etc/example.conf, readOnly: true}
  hostNetwork: true
  volumes:
  - {name: config, hostPath: {path: /etc/example.conf}}
""",
    KUBELET_CONFIG: "clusterDNS:\n- 10.96.0.10\nhealthzPort: 10248\nauthorization:\n  mode: Webhook\n",
}
COREFILE = """\
.:53 {
    errors
    ready
    kubernetes cluster.local in-addr.arpa {
       pods insecure
    }
    forward . /etc/resolv.conf {
       max_concurrent 1000
    }
    cache 30
}
"""
SECRET = "Zq7hunter2Zq7"


def compared(path, text, component="kube-scheduler", host="cp1"):
    return list(texts.differences(SettingSource(component, path, host, text=text), yaml.safe_load(FILES[path])))


def scheduler_with(old, new):
    assert old in FILES[SCHEDULER]
    return compared(SCHEDULER, FILES[SCHEDULER].replace(old, new, 1))


@pytest.mark.parametrize("seed", range(40))
def test_any_one_changed_value_is_put_back(seed):
    draws = random.Random(seed)
    path = draws.choice(sorted(FILES))
    _, text, *_ = in_a_document(yaml.safe_load(FILES[path]), draws)
    text = f"# mine\n{text}"
    for _ in range(2):  # An entry that has lost its name counts as one too many, and one that is missing.
        if found := compared(path, text):
            text = texts.patched(found[0].source, found[0].remedy)
    assert (compared(path, text), text.startswith("# mine\n")) == ([], True)


def test_of_a_key_that_is_given_twice_the_last_stays():
    text = FILES[KUBELET_CONFIG].replace("10248", "1") + "maxPods: 1\nmaxPods: 200\n"
    difference, _ = compared(KUBELET_CONFIG, text)
    mended = yaml.safe_load(texts.patched(difference.source, difference.remedy))
    assert (mended["healthzPort"], mended["maxPods"]) == (10248, 200)


def test_a_renamed_flag_is_one_difference():
    (difference,) = scheduler_with("--bind-address=", "--address=")
    assert str(difference) == f"{SCHEDULER} has `--address` in place of `--bind-address`"


def test_a_flag_of_the_users_is_not_taken_for_one_that_is_missing():
    assert [d.expected_key for d in scheduler_with("--leader-elect=true", "--profiling=true")] == ["", ""]


@pytest.mark.parametrize("line", ["\t- --v=2", "  - --v=2", "     - --v=2: a: b"])
def test_the_line_that_does_not_parse_is_named_and_no_other_changes(line):
    lines = FILES[SCHEDULER].split("\n")
    position = lines.index("    - kube-scheduler") + 1
    (difference,) = compared(SCHEDULER, "\n".join([*lines[:position], line, *lines[position:]]))
    mended = difference.remedy.text.split("\n")
    assert f"at line {position + 1}:" in difference.flaw
    assert (mended[:position] + mended[position + 1 :], "--v=2" in mended[position]) == (lines, True)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("forward", "proxy", "has `proxy` in place of `forward`"),
        ("cluster.local", "cluster.lcoal", "is cluster.lcoal in-addr.arpa, and should be cluster.local"),
        (".:53", ".:5353", "is .:5353, and should be .:53"),
        ("    ready\n", "", "lacks `ready`"),
    ],
)
def test_one_directive_of_a_corefile_is_put_back(old, new, said):
    own = "lab.test:53 {\n    whoami\n}\n"
    source = SettingSource("coredns", "configmap/coredns", part="Corefile", text=own + COREFILE.replace(old, new))
    (difference,) = (d for d in corefile.differences(source, COREFILE) if d.key != "whoami")
    assert said in str(difference)
    assert sorted(difference.remedy.text.splitlines()) == sorted((own + COREFILE).splitlines())


def told(differences, **changes):
    return diagnose(with_changes(examination(), {"comparison": Comparison(tuple(differences)), **changes}))


def kubelet_with(**settings):
    text = yaml.safe_dump(yaml.safe_load(FILES[KUBELET_CONFIG]) | settings)
    return compared(KUBELET_CONFIG, text, "kubelet", "w1")


NO_DNS = {"traffic": (Check("dns", False, "cluster DNS fails for pods on w1", ("w1",)),)}


def test_a_difference_is_blamed_only_for_a_symptom_that_it_explains():
    wrong, tuned = kubelet_with(clusterDNS=["10.96.0.53"]), kubelet_with(healthzPort=1, maxPods=200)
    assert told(wrong + tuned).findings == ()
    assert [f.code for f in told(tuned, **NO_DNS).findings] == ["unknown-cause"]
    (finding,) = told(tuned + wrong, **NO_DNS).findings
    assert finding.summary == f"`clusterDNS` in {KUBELET_CONFIG} is 10.96.0.53, and should be 10.96.0.10"


def test_another_hosts_kubelet_is_not_blamed():
    elsewhere = [replace(d, source=replace(d.source, host="w2")) for d in kubelet_with(clusterDNS=["10.96.0.53"])]
    assert [f.code for f in told(elsewhere, **NO_DNS).findings] == ["unknown-cause"]


@pytest.mark.parametrize("settings", [{"clientSecret": SECRET}, {"staticPodURLHeader": {"X-Key": [SECRET]}}])
def test_a_report_gives_the_same_finding_and_no_secret(settings):
    dead = {
        "snapshot|hosts|w1|services|kubelet": Service("enabled", state="auto-restart", crashed=True),
        "vitals|w1|logs|kubelet": (f'unknown field "{next(iter(settings))}"',),
    }
    diagnosis = told(kubelet_with(providerID=SECRET, **settings), **dead)
    assert [f.code for f in diagnosis.findings] == ["kubelet-misconfigured"]
    assert SECRET not in as_json(diagnosis)
    assert diagnose(from_json("again", as_json(diagnosis))).findings == diagnosis.findings


def with_flag(flag, missing=()):
    text = FILES[SCHEDULER].replace("    name: first", f"    - {flag}\n    name: first") + "---\n"
    source, expected = SettingSource("kube-scheduler", SCHEDULER, "cp1", text=text), yaml.safe_load(FILES[SCHEDULER])
    (difference,) = static_pods.differences(source, expected, examination().vitals["cp1"], missing, {})
    return difference


def test_a_file_that_is_not_mounted_gets_a_mount_and_its_flag_stays():
    difference = with_flag("--encryption-provider-config=/etc/keys.yaml")
    spec = yaml.safe_load(texts.patched(difference.source, difference.remedy))["spec"]
    assert "--encryption-provider-config=/etc/keys.yaml" in spec["containers"][0]["command"]
    assert (
        spec["volumes"][0]["hostPath"]["path"]
        == spec["containers"][0]["volumeMounts"][0]["mountPath"]
        == "/etc/keys.yaml"
    )


@pytest.mark.parametrize("flag", ["--encryption-provider-config=/gone", "--data-dir=/var/lib/etcd-restored"])
def test_what_guards_data_is_never_put_back(flag):
    assert with_flag(flag, missing=["/gone"]).remedy is None


def test_a_key_that_kubeadm_never_sets_is_not_blamed_without_a_complaint():
    no_logs = {"traffic": (Check("logs", False, "kubectl logs fails for pods on w1: i/o timeout", ("w1",)),)}
    assert [f.code for f in told(kubelet_with(tlsMinVersion="VersionTLS13"), **no_logs).findings] == ["unknown-cause"]


def test_an_api_server_that_is_back_is_progress_whatever_it_then_shows():
    silent = with_changes(examination(), {"snapshot|cluster|nodes|w1|lease_renewed": 0})
    dead = with_changes(examination(), {"snapshot|cluster": None, "traffic": ()})
    assert (has_improved(Case(dead), Case(silent)), has_improved(Case(silent), Case(dead))) == (True, False)


def test_a_policy_against_the_probes_is_an_error_only_once_they_are_needed():
    policy = {"details|refusal": 'admission webhook "labels.test" denied the request', "traffic": ()}
    refused = {"traffic": (Check("probe-pods", False, "The API server would not create the probe pods."),)}
    assert [f.severity for changes in (policy, policy | refused) for f in told([], **changes).findings] == [
        "warning",
        "error",
    ]


def test_the_scheduler_is_blamed_only_for_a_pod_that_has_no_node():
    def coredns(**state):
        def change(pods):
            return tuple(replace(pod, ready=False, **state) if "coredns" in pod.name else pod for pod in pods)

        return told(scheduler_with("example.conf", "other.conf"), **{"snapshot|cluster|pods": change}).findings[0].code

    assert (coredns(), coredns(node=None)) == ("unknown-cause", "control-plane-misconfigured")
