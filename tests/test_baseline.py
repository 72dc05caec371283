"""Comparing and putting back one value, and which difference is blamed."""

import random
import tomllib
from dataclasses import replace

import pytest
import yaml
from mutations import in_a_document
from recorded import examination, inventory, with_changes

from provision.baseline import corefile, services, static_pods, texts
from provision.doctor.case import Case
from provision.doctor.diagnose import diagnose
from provision.doctor.put_back import put_back, restart_alone
from provision.doctor.report import as_json, from_json
from provision.doctor.symptoms import has_improved
from provision.model.comparison import Comparison, SettingSource
from provision.model.examination import PodWarning
from provision.model.host_facts import Service
from provision.model.paths import CONTAINERD_CONFIG, KUBELET_CONFIG, STATIC_PODS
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
    (difference,) = compared(path, text)
    text = texts.patched(difference.source, difference.remedy)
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
        ("pods", "pos", "has `kubernetes.pos` in place of `kubernetes.pods`"),
        ("insecure", "insecre", "is insecre, and should be insecure"),
        ("ready", "redy", "has `redy` in place of `ready`"),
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


def in_a_manifest(component, right, found, missing=()):
    """The differences of a static pod that has these flags."""

    def pod(flags):
        mounts = [{"name": "etcd-data", "mountPath": "/var/lib/etcd"}, {"name": "pki", "mountPath": "/pki"}]
        volumes = [{"name": mount["name"], "hostPath": {"path": mount["mountPath"]}} for mount in mounts]
        container = {"name": component, "image": "a/b:3.5", "command": [component, *flags], "volumeMounts": mounts}
        return yaml.safe_dump({"spec": {"containers": [container], "volumes": volumes}})

    text = found(pod(right)) if callable(found) else pod(found)
    source = SettingSource(component, f"{STATIC_PODS}/{component}.yaml", "cp1", text=text)
    return list(static_pods.differences(source, yaml.safe_load(pod(right)), examination().vitals["cp1"], missing, {}))


def with_a_dead_api(differences, error="connection refused", *logged):
    dead = {"snapshot|cluster": None, "snapshot|api_error": error, "traffic": ()}
    return told(differences, **dead, **{"vitals|cp1|logs": {"kube-apiserver-cp1": logged}}).findings[0]


def test_a_restored_etcd_is_never_led_back_to_its_old_data():
    restored = in_a_manifest("etcd", ["--data-dir=/var/lib/etcd"], lambda text: text.replace("lib/etcd", "lib/new"))
    assert [difference.remedy for difference in restored] == [None] * 3
    assert with_a_dead_api(restored).code == "unknown-cause"


def test_etcds_folder_is_named_when_the_cluster_has_forgotten_its_administrator():
    moved = in_a_manifest("etcd", ["--data-dir=/var/lib/etcd"], ["--data-dir=/var/lib/etd"])
    assert "`--data-dir`" in with_a_dead_api(moved, 'User "kubernetes-admin" cannot list resource "pods"').summary


@pytest.mark.parametrize(
    ("component", "data", "is_made_again"),
    [
        ("etcd", ["/var/lib/etcd"], True),
        ("etcd", ["/var/lib/etcd-restored"], False),
        ("kube-apiserver", ["/var/lib/etcd-restored"], True),
        ("kube-apiserver", ["/var/lib/etcd", "encrypted"], False),
    ],
)
def test_a_lost_manifest_is_made_again_only_if_it_fits_the_data(component, data, is_made_again):
    (lost,) = in_a_manifest(component, [], lambda _: "")
    expected = {"spec": {"volumes": [{"name": "etcd-data", "hostPath": {"path": "/var/lib/etcd"}}]}}
    assert bool(static_pods.fitted_to_the_data(lost, expected, data).remedy) == is_made_again


@pytest.mark.parametrize(
    ("right", "tuned"),
    [
        (["--authorization-mode=Node,RBAC"], ["--authorization-mode=Node,RBAC,Webhook"]),
        ([], ["--tls-sni-cert-key=/pki/a.crt,/pki/a.key:lab.test"]),
        ([], ["--oidc-client-id=kubernetes"]),
        ([], lambda text: text.replace("b:3.5", "b:3.6")),
    ],
)
def test_tuning_is_not_blamed_for_a_dead_api_server(right, tuned):
    differences = in_a_manifest("kube-apiserver", right, tuned, missing=["/pki/a.crt,/pki/a.key:lab.test"])
    finding = with_a_dead_api(differences, "connection refused", "Unable to remove endpoints from kubernetes service")
    assert (len(differences), finding.code) == (1, "unknown-cause")


def test_an_image_is_blamed_when_it_cannot_be_pulled():
    mistyped = in_a_manifest("kube-apiserver", [], lambda text: text.replace("a/b:3.5", "a/b:3.25"))
    assert "`image`" in with_a_dead_api(mistyped, 'Back-off pulling image "a/b:3.25"').summary


def test_a_switch_that_was_added_to_turn_something_off_is_blamed():
    no_logs = {"traffic": (Check("logs", False, "kubectl logs fails for pods on w1", ("w1",)),)}
    assert "`enableServer`" in told(kubelet_with(enableServer=False), **no_logs).findings[0].summary


@pytest.mark.parametrize("line", [SECRET, f"{SECRET}==", f"- {SECRET}"])
def test_a_stray_line_is_not_quoted(line):
    (difference,) = scheduler_with("    - --leader-elect", f"{line}\n    - --leader-elect")
    assert "does not parse at line 10" in difference.flaw and SECRET not in difference.flaw


def containerd_with(line):
    host = replace(examination().snapshot.hosts["w1"], files={CONTAINERD_CONFIG: f"version = 2\n{line}\n"})
    (difference,) = services.containerd_config(host, 'version = 2\nroot = "/var/lib/containerd"\n')
    return difference


def test_containerd_keeps_its_store():
    assert containerd_with("root = /data/containerd").remedy.text == 'version = 2\nroot = "/data/containerd"\n'
    assert [containerd_with(line).remedy for line in ('root "/data"', 'root = "/data"')] == [None, None]


def test_a_frozen_kubelet_is_not_blamed_on_its_settings():
    frozen = {"vitals|w1|processes|kubelet": "T"}
    assert [f.code for f in told(kubelet_with(clusterDNS=["169.254.20.10"]), **frozen).findings] == ["unknown-cause"]


def test_a_restart_alone_is_tried_first_where_nothing_complains_of_the_value(tmp_path):
    def plan(detail):
        diagnosis = told(kubelet_with(clusterDNS=["10.96.0.53"]), traffic=(Check("dns", False, detail, ("w1",)),))
        hosts = inventory(tmp_path, "control_planes: {cp1: 127.0.0.1}")
        return [planned.record.summary for planned in diagnosis.found[0].plan_repair(diagnosis.case, hosts)]

    put_back = [f"put `clusterDNS` back to 10.96.0.10 in {KUBELET_CONFIG}", "restart kubelet"]
    assert plan("no answer from 10.96.0.53") == put_back
    assert plan("no answer") == ["restart kubelet, and stop there if that is enough", *put_back]


def pods_without(start):
    return {"snapshot|cluster|pods": lambda pods: tuple(pod for pod in pods if not pod.name.startswith(start))}


def test_a_static_pod_that_the_api_server_does_not_list_is_a_symptom():
    (finding,) = told(scheduler_with("tier: one", "tier: on"), **pods_without("kube-scheduler")).findings
    assert "tier" in finding.summary


def test_a_workload_whose_pods_are_refused_is_a_symptom_and_the_refusal_is_its_evidence():
    cluster = examination().snapshot.cluster
    gone = next(pod.name for pod in cluster.pods if pod.name.startswith("kube-proxy"))
    refusal = PodWarning("kube-proxy", "", "FailedCreate", "no PriorityClass with name system-nod was found", 0)
    short = tuple(replace(w, available=w.wanted - 1) if w.name == "kube-proxy" else w for w in cluster.workloads)
    changes = {**pods_without(gone), "snapshot|cluster|workloads": short, "details|warnings": (refusal,)}
    source = SettingSource("kube-proxy", "daemonset/kube-proxy", text="priorityClassName: system-nod")
    (finding,) = told(texts.differences(source, {"priorityClassName": "system-node"}), **changes).findings
    assert "`priorityClassName`" in finding.summary


def test_no_restart_is_tried_for_a_liveness_probe_which_would_let_the_pod_live_a_while():
    source = SettingSource("coredns", "deployment/coredns", text="livenessProbe: {httpGet: {port: 8081}}")
    (found,) = told(texts.differences(source, {"livenessProbe": {"httpGet": {"port": 8080}}}), **NO_DNS).found
    assert [sighting.is_a_guess for sighting in found.sightings] == [False]


def coredns_cannot_pull(image, why="not found"):
    def change(pods):
        failing = {
            "image": image,
            "waiting": f'ImagePullBackOff: Back-off pulling image "{image}": {why}',
            "running_since": None,
        }
        return tuple(
            replace(pod, ready=False, containers=(replace(pod.containers[0], **failing),))
            if "coredns" in pod.name
            else pod
            for pod in pods
        )

    return {"snapshot|cluster|pods": change, "traffic": ()}


def test_a_mistyped_image_is_named_with_its_object_and_put_back_though_no_pod_runs_the_old_one(tmp_path):
    failing = coredns_cannot_pull("registry.test/coredns:v1.1")
    assert diagnose(with_changes(examination(), failing)).is_in_doubt
    source = SettingSource("coredns", "deployment/coredns", text="image: registry.test/coredns:v1.1")
    diagnosis = told(texts.differences(source, {"image": "registry.test/coredns:v1.12"}), **failing)
    (found,) = diagnosis.found
    assert (found.cause.code, "`image` in deployment/coredns" in found.finding.summary) == ("image-pull-failure", True)
    (planned,) = found.plan_repair(diagnosis.case, inventory(tmp_path, "control_planes: {cp1: 127.0.0.1}"))
    assert "put `image` back to registry.test/coredns:v1.12" in planned.record.summary


CRI = 'plugins."io.containerd.grpc.v1.cri"'
DEFAULTS_OF_2 = """version = 3
[plugins."io.containerd.grpc.v1.cri"]
disable_tcp_service = true
[plugins."io.containerd.cri.v1.images"]
snapshotter = "overlayfs"
pinned_images = {sandbox = "pause:3.10"}
[plugins."io.containerd.cri.v1.runtime".cni]
conf_dir = "/etc/cni/net.d"
"""


def on_containerd_2(*lines):
    host = replace(examination().snapshot.hosts["w1"], files={CONTAINERD_CONFIG: "\n".join(["version = 2", *lines])})
    return list(services.containerd_config(host, DEFAULTS_OF_2))


def test_containerd_2_has_defaults_for_a_config_of_version_2():
    usual = ('sandbox_image = "pause:3.10"', 'containerd.snapshotter = "overlayfs"', 'cni.conf_dir = "/etc/cni/net.d"')
    assert on_containerd_2(f"[{CRI}]", *usual) == []


def test_another_folder_for_cni_configs_is_not_taken_for_a_lost_watch():
    unseen = examination("runtime-lost-cni-watch.w1")
    assert diagnose(unseen).is_in_doubt
    moved = on_containerd_2(f"[{CRI}.cni]", 'conf_dir = "/var/lib/k3s/net.d"')
    (finding,) = diagnose(replace(unseen, comparison=Comparison(tuple(moved)))).findings
    assert "conf_dir` in /etc/containerd/config.toml is /var/lib/k3s/net.d, and should be /etc/cni" in finding.summary


def test_no_guess_is_made_beside_a_cause_that_a_rule_has_seen():
    tuned = Comparison(tuple(kubelet_with(clusterDNS=["169.254.20.10"])))
    findings = diagnose(replace(examination("runtime-lost-cni-watch.w1"), comparison=tuned)).findings
    assert [finding.code for finding in findings] == ["runtime-lost-cni-watch"]


def test_a_value_that_keeps_the_cri_plugin_from_loading_is_named():
    unloaded = {
        "vitals|w1|containerd|serves_cri": False,
        "vitals|w1|logs|containerd": ('failed to load plugin io.containerd.grpc.v1.cri: no snapshotter "overlay"',),
    }
    assert diagnose(with_changes(examination(), unloaded)).is_in_doubt
    (finding,) = told(on_containerd_2(f"[{CRI}.containerd]", 'snapshotter = "overlay"'), **unloaded).findings
    assert "is overlay, and should be overlayfs" in finding.summary


@pytest.mark.parametrize(("table", "is_put_back"), [("grpc.v1.cri", True), ("cri.v1.runtime", False)])
def test_a_version_that_containerd_cannot_read_is_put_back_only_if_the_tables_fit(table, is_put_back):
    text = f'version = 3\n[plugins."io.containerd.{table}"]\n'
    host = replace(examination().snapshot.hosts["w1"], files={CONTAINERD_CONFIG: text})
    (difference,) = services.containerd_config(host, f"version = 2\n[{CRI}]\n")
    assert (difference.key, bool(difference.flaw), bool(difference.remedy)) == ("version", True, is_put_back)


def test_a_manifest_without_an_image_is_blamed():
    lacking = in_a_manifest("kube-apiserver", [], lambda text: text.replace("    image: a/b:3.5\n", ""))
    assert "lacks `image`" in with_a_dead_api(lacking).summary


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        (
            {"podsPerCore": "ten"},
            "unmarshal into Go struct field KubeletConfiguration.podsPerCore of type",
        ),
        ({"nodeLeaseDurationSeconds": -1}, "Configuration.NodeLeaseDurationSeconds: must be greater than 0"),
        ({"authorization": {"mode": "Webhook", "ttl": 3}}, "authorization.ttl: Forbidden"),
    ],
)
def test_a_complaint_may_name_a_key_with_the_way_to_it(settings, complaint):
    dead = {"vitals|w1|processes": lambda _: {}, "vitals|w1|logs|kubelet": (complaint,)}
    assert next(iter(settings)) in told(kubelet_with(**settings), **dead).findings[0].summary


def test_etcd_is_never_restarted_under_a_running_api_server():
    (restart,) = restart_alone(Case(examination()), SettingSource("etcd", f"{STATIC_PODS}/etcd.yaml", "cp1"))
    assert "(etcd|kube-apiserver)" in restart.script


def test_a_guess_stays_beside_an_error_that_lies_above_its_symptom():
    changes = coredns_cannot_pull("a/b:1") | {"vitals|cp1|processes": lambda old: old | {"kube-scheduler": "T"}}
    findings = told(scheduler_with("example.conf", "other.conf"), **changes).findings
    assert [finding.code for finding in findings] == ["control-plane-misconfigured", "image-pull-failure"]


def test_an_owners_image_stays_while_its_registry_cannot_be_reached(tmp_path):
    source = SettingSource("coredns", "deployment/coredns", text="image: mirror.test/coredns:v2")
    failing = coredns_cannot_pull("mirror.test/coredns:v2", "i/o timeout")
    diagnosis = told(texts.differences(source, {"image": "registry.test/coredns:v1"}), **failing)
    (found,) = diagnosis.found
    assert "should be" not in found.finding.summary
    assert found.plan_repair(diagnosis.case, inventory(tmp_path, "control_planes: {cp1: 127.0.0.1}")) == []


def test_a_folder_is_the_same_with_a_slash_at_its_end():
    assert on_containerd_2(f"[{CRI}.cni]", 'conf_dir = "/etc/cni/net.d/"') == []


def test_no_version_is_set_under_which_containerd_would_ignore_a_key():
    host = replace(
        examination().snapshot.hosts["w1"], files={CONTAINERD_CONFIG: f'version = 9\n[{CRI}]\nsandbox_image = "a"'}
    )
    differences = services.containerd_config(host, DEFAULTS_OF_2)
    assert [difference.remedy for difference in differences if difference.key == "version"] == [None]


def test_a_mistyped_socket_goes_back_to_that_of_the_nodes_own_runtime():
    changes = {
        "files": {KUBELET_CONFIG: "containerRuntimeEndpoint: unix:///run/crio/crio.sck"},
        "kubernetes|runtime": "cri-o",
    }
    host = with_changes(examination().snapshot.hosts["w1"], changes)
    (difference,) = services.kubelet_config(host, {"containerRuntimeEndpoint": ""}, ())
    assert "crio/crio.sock" in texts.patched(difference.source, difference.remedy)


@pytest.mark.parametrize("cluster", [examination().snapshot.cluster, None], ids=["answering", "dead"])
def test_the_api_server_is_restarted_with_an_etcd_whose_manifest_is_mended(cluster):
    (difference,) = in_a_manifest("etcd", ["--client-cert-auth=true"], ["--client-cert-auth=tru"])
    _, restart = put_back(Case(with_changes(examination(), {"snapshot|cluster": cluster})), difference)
    assert "(etcd|kube-apiserver)" in restart.script


@pytest.mark.parametrize(("name", "mistyped"), [("--data-dir", "--data-di"), ("name: etcd-data", "name: etcd-dat")])
def test_a_mistyped_name_is_mended_and_its_value_stays(name, mistyped):
    def restored(text):
        return text.replace("lib/etcd", "lib/new").replace(name, mistyped)

    renames = [d for d in in_a_manifest("etcd", ["--data-dir=/var/lib/etcd"], restored) if d.expected_key]
    mended = [texts.patched(difference.source, difference.remedy) for difference in renames]
    assert {(name in text, "lib/etcd" in text) for text in mended} == {(True, False)}


def test_an_entry_that_has_lost_its_name_is_said_to_lack_it():
    (difference,) = scheduler_with("{name: config, hostPath", "{hostPath")
    assert str(difference) == f"{SCHEDULER} lacks `volumes.config.name`, which should be config"


def coredns_is_not_ready(changes):
    def unready(pods):
        return tuple(replace(pod, ready=False) if "coredns" in pod.name else pod for pod in pods)

    return {"snapshot|cluster|pods": unready, "traffic": (), **changes}


def coredns_is_told(complaint):
    pod = next(pod for pod in examination().snapshot.cluster.pods if "coredns" in pod.name)
    return pod.node, coredns_is_not_ready({"details|warnings": (PodWarning(pod.name, "", "Failed", complaint, 0),)})


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('runtime_type = "io.containerd.runc.v27"', 'runtime "io.containerd.runc.v27" binary not installed'),
        ("", "container.Runtime.Name must be set"),
    ],
)
def test_containerd_is_behind_any_pod_that_it_cannot_start(line, complaint):
    runc = f"{CRI}.containerd.runtimes.runc"
    defaults = f'version = 2\n[{runc}]\nruntime_type = "io.containerd.runc.v2"'
    config = f"version = 2\n{line and f'[{runc}]'}\n{line}\n[{runc}.options]\nSystemdCgroup = true\n"
    node, changes = coredns_is_told(f"failed to create containerd task: {complaint}")
    host = replace(examination().snapshot.hosts[node], files={CONTAINERD_CONFIG: config})
    diagnosis = told(services.containerd_config(host, defaults), **changes)
    assert "runtime_type`" in diagnosis.findings[0].summary
    difference = diagnosis.found[0].sightings[0].subject
    mended = tomllib.loads(texts.patched(difference.source, difference.remedy))
    runtimes = mended["plugins"]["io.containerd.grpc.v1.cri"]["containerd"]["runtimes"]
    assert runtimes == {"runc": {"runtime_type": "io.containerd.runc.v2", "options": {"SystemdCgroup": True}}}


@pytest.mark.parametrize(
    ("drop_in", "mended"),
    [
        ("ExecStart=\nExecStart=usr/bin/kubelet --v=2", "ExecStart=\nExecStart=/usr/bin/kubelet --v=2"),
        ("ExecStart=/usr/bin/kubelet --v=2", "ExecStart=\nExecStart=/usr/bin/kubelet --v=2"),
        ("ExecStart=\nExecStart=/usr/bin/kubelet", None),
        ("ExecStart=\nExecStart=kubelet", None),
        ("  ExecStart =\nExecStart=/usr/bin/kubelet", None),
        ("ExecStart= /usr/bin/kubelet", "ExecStart=\nExecStart= /usr/bin/kubelet"),
    ],
)
def test_a_unit_has_one_program_which_systemd_can_find(drop_in, mended):
    files = {"/lib/kubelet.service": "ExecStart=/gone/kubelet", "/etc/10-kubeadm.conf": drop_in}
    flaws = services.start_flaws("kubelet", "w1", files, {"kubelet": "/usr/bin/kubelet"}, ["/gone/kubelet"])
    assert [flaw.remedy.text for flaw in flaws] == ([mended] if mended else [])


def test_a_binding_is_no_guess_when_its_program_is_forbidden_something():
    source = SettingSource("coredns", "clusterrolebinding/system:coredns", text="subjects: [{name: credns}]")
    changes = coredns_is_not_ready({"vitals|cp1|logs": {"coredns-a": ("services is forbidden: User cannot list",)}})
    (found,) = told(texts.differences(source, {"subjects": [{"name": "coredns"}]}), **changes).found
    assert (found.cause.code, found.sightings[0].is_a_guess) == ("coredns-misconfigured", False)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("port: 1", "port: 0", "spec.containers[0].startupProbe.httpGet.port: Invalid value: 0"),
        ("/livez", "/live", "Startup probe failed: HTTP probe failed with statuscode: 404"),
        ("name: certs", "name: cets", 'volumeMounts[1].name: Not found: "certs"'),
    ],
)
def test_no_restart_is_tried_where_the_kubelet_has_said_what_is_wrong(old, new, complaint):
    right = "{startupProbe: {httpGet: {port: 1, path: /livez}}, volumes: [{name: certs, path: /pki}]}"
    source = SettingSource("kube-scheduler", SCHEDULER, "cp1", text=right.replace(old, new))
    changes = {
        "vitals|cp1|processes": lambda old: old | {"kube-scheduler": "T"},
        "vitals|cp1|logs|kubelet": (f"{complaint} in kube-scheduler.yaml",),
    }
    (found,) = told(texts.differences(source, yaml.safe_load(right)), **changes).found
    assert (found.cause.code, found.sightings[0].is_a_guess) == ("control-plane-misconfigured", False)


def test_a_unit_that_is_left_without_a_program_is_named():
    files = {"/lib/kubelet.service": "ExecStart=/usr/bin/kubelet", "/etc/10-kubeadm.conf": "ExecStart=\n"}
    (flaw,) = services.start_flaws("kubelet", "w1", files, {}, [])
    assert (flaw.source.name, flaw.remedy) == ("/etc/10-kubeadm.conf", None)


def test_an_everyday_word_in_a_complaint_names_no_key_of_containerd():
    node, changes = coredns_is_told("rpc error: failed to create containerd task: address already in use")
    host = replace(examination().snapshot.hosts[node], files={CONTAINERD_CONFIG: '[metrics]\naddress = "127.0.0.1:1"'})
    tuning = list(services.containerd_config(host, 'version = 2\n[metrics]\naddress = ""'))
    assert (len(tuning), [finding.code for finding in told(tuning, **changes).findings]) == (1, ["unknown-cause"])


def test_a_failing_probe_speaks_only_of_itself():
    right = "{livenessProbe: {httpGet: {port: 8080}}, readinessProbe: {httpGet: {path: /ready}}}"
    source = SettingSource("coredns", "deployment/coredns", text=right.replace("8080", "81").replace("/ready", "/redy"))
    _, changes = coredns_is_told("Readiness probe failed: HTTP probe failed with statuscode: 404")
    assert "/redy" in told(texts.differences(source, yaml.safe_load(right)), **changes).findings[0].summary


def test_a_quota_says_nothing_of_a_binding():
    source = SettingSource("coredns", "clusterrolebinding/system:coredns", text="subjects: [{name: own}]")
    _, changes = coredns_is_told('pods "coredns-1" is forbidden: exceeded quota')
    (found,) = told(texts.differences(source, {"subjects": [{"name": "coredns"}]}), **changes).found
    assert found.sightings[0].is_a_guess


def test_a_flags_opposite_is_no_typing_mistake():
    found = in_a_manifest("kube-apiserver", ["--enable-admission-plugins=A"], ["--disable-admission-plugins=B"])
    assert [difference.expected_key for difference in found] == ["", ""]


@pytest.mark.parametrize(
    ("logged", "code"), [((), "unknown-cause"), (("expected cgroupsPath to be",), "cgroup-driver-mismatch")]
)
def test_a_kubelet_with_no_cgroup_driver_is_named_while_runc_refuses_its_pods(logged, code):
    unset = {"vitals|w1|kubelet|settings": {}, "vitals|w1|logs|kubelet": logged}
    no_pod_starts = (Check("probe-pods", False, "the pod on w1 does not start", ("w1",)),)
    assert [f.code for f in told([], **unset, traffic=no_pod_starts).findings] == [code]
    assert told([], **unset).findings == ()  # The log outlasts the fault.
