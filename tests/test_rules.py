"""The rules, on reports recorded from real nodes; and on edits of them, for what a container cannot suffer."""

import re
import subprocess
from dataclasses import replace
from ipaddress import IPv4Address, IPv4Interface

import pytest
from recorded import HOSTS, REPORTS, ROOT, examination, inventory, with_changes

from provision.doctor.codes import codes_page
from provision.doctor.diagnose import CODES, diagnose
from provision.facts.logs import last_errors
from provision.model.examination import Callee, Certificate, ListeningPort
from provision.model.host_facts import FileSystem, Kubernetes, Service, Swap
from provision.model.paths import BOOTSTRAP_CONF, CA_CERTIFICATE, CONTAINERD_CONFIG
from provision.model.result import Check
from provision.model.snapshot import EtcdMember, Workload
from provision.model.version import Version

RECORDED = sorted(path.name.removesuffix(".json.gz") for path in REPORTS.glob("*.json.gz"))
W1, CP1 = "snapshot|hosts|w1", "snapshot|hosts|cp1"
A_VM = {f"vitals|{name}|kernel|in_container": False for name in ("cp1", "w1", "w2")}
DEAD_KUBELET = {"snapshot|hosts|w1|services|kubelet": Service("enabled", state="auto-restart", crashed=True)}
DEAD_API = {"snapshot|cluster": None, "traffic": (), "vitals|cp1|answers": {}, "vitals|cp1|processes": {"kubelet": "S"}}
YEAR = 366 * 86400


def without(key):
    return lambda old: {name: value for name, value in old.items() if name != key}


def silent_api(answers):
    return {url: None if ":6443" in url else status for url, status in answers.items()}


def clock(seconds):
    return {f"{W1}|system|clock_offset": seconds, "vitals|w1|now": lambda now: now + seconds}


EDITED = {
    "swap-on.w1": {f"{W1}|swap": Swap(("/swap.img",), {}), **DEAD_KUBELET},
    "clock-skew.w1.behind": clock(-2 * 86400),
    "clock-skew.w1.so far ahead that certificates look expired": clock(YEAR),
    "cgroup-v1-unsupported.w1": {
        f"{W1}|programs|kubelet": Version(1, 35, 0),
        f"{W1}|system|cgroup_v2": False,
        **DEAD_KUBELET,
    },
    "kernel-module-missing.w1": {"vitals|w1|kernel|lacks_vxlan": True, f"{W1}|links": without("flannel.1")},
    "inotify-exhausted.w1": {"vitals|w1|kernel|inotify_used": 128, "vitals|w1|kernel|inotify_limit": 128},
    "selinux-denies-cni.w1": {
        "vitals|w1|kernel|selinux_denials": ('avc:  denied  { write } for comm="cp" name="net.d" permissive=0',),
        f"{W1}|files": {},
    },
    "node-too-small.cp1": {f"{CP1}|system|memory_mb": 953},
    "disk-too-small.w1": {
        f"{W1}|kubernetes": Kubernetes(),
        f"{W1}|images": (),
        f"{W1}|programs": {},
        f"{W1}|file_systems": dict.fromkeys(("programs", "kubelet", "etcd", "containerd"), FileSystem("/", 2000, 400)),
    },
    "cpu-too-old.w1": {f"{W1}|system|missing_cpu_flags": ("popcnt", "sse4_2")},
    "no-schedulable-node.w1": {
        "snapshot|cluster|nodes|w1|taints": ("node.kubernetes.io/unschedulable:NoSchedule",),
        "snapshot|cluster|nodes|w2|taints": ("gpu:NoSchedule",),
    },
    "multiple-cri-sockets.w1": {"vitals|w1|cri_sockets": lambda old: (*old, "/run/cri-dockerd.sock")},
    "previous-install-leftovers.w1": {"vitals|w1|authority": "0123456789ab"},
    "manifest-api-removed.cp1": {
        "expected|manifest_kinds": {"old.yml": ("policy/v1beta1 PodDisruptionBudget", "new.example.io/v1beta1 Own")}
    },
    "etcd-data-corrupt.cp1": {**DEAD_API, "vitals|cp1|etcd_file_is_damaged": True},
    "etcd-data-corrupt.cp1.alarm": {"vitals|cp1|etcd_alarms": ("CORRUPT",)},
    "unknown-cause.cp1.another port is no load balancer": {
        f"{CP1}|kubernetes|control_plane|port": 6463,
        "vitals|cp1|answers": lambda old: {**silent_api(old), "https://127.0.0.1:6463/readyz": 200},
        "vitals|w1|answers": silent_api,
        "snapshot|cluster": None,
    },
    "ha-load-balancer-broken.cp1": {
        f"{CP1}|kubernetes|control_plane|server": "https://lb:8443",
        "vitals|cp1|answers|https://lb:8443/readyz": 0,
        "snapshot|cluster": None,
    },
    "vxlan-checksum-offload.w1": {
        "traffic": (Check("dns", False, "cluster DNS fails for pods on w1", ("w1",)),),
        "new_checksum_errors": {"cp1": 9},
    },
    "host-unreachable.w2": {
        "unreachable": {"w2": "w2: no answer"},
        "snapshot|hosts": without("w2"),
        "vitals": without("w2"),
        "snapshot|cluster|nodes|w2|ready": False,
    },
    "webhook-does-not-answer.cp1": {
        "details|webhooks": (Callee("validatingwebhookconfiguration/policy", "pods.test", "policy/webhook", True),),
        "details|refusal": 'failed calling webhook "pods.test": no endpoints available for service "webhook"',
    },
    "unknown-cause.w1.a kubelet that was caught starting": {
        "vitals|w1|processes": without("kubelet"),
        "vitals|w1|logs|kubelet": ("failed to load kubelet config file",),
    },
    "unknown-cause.w1.kubelet": {**DEAD_KUBELET, "vitals|w1|logs|kubelet": ("failed to load kubelet config file",)},
}


def case_of(name):
    healthy = "healthy.calico" if name.startswith("cpu-too-old") else "healthy.flannel"
    return with_changes(examination(healthy), A_VM | EDITED[name]) if name in EDITED else examination(name)


def told(seen):
    return [(finding.code, finding.severity, finding.hosts) for finding in diagnose(seen).findings]


@pytest.mark.parametrize("name", [name for name in (*RECORDED, *EDITED) if not name.startswith(("healthy", "appl"))])
def test_the_cause_comes_first_and_alone(name):
    code, host, *variant = name.split(".")
    diagnosis = diagnose(case_of(name))
    codes = [finding.code for finding in diagnosis.findings]
    if variant in (["year-old"], ["founding-case"], ["two-faults"]):
        assert code in codes
    else:
        assert codes == [code]
    assert host in ("any", *diagnosis.findings[codes.index(code)].hosts)
    assert diagnosis.findings[codes.index(code)].evidence
    assert not [what for what in diagnosis.unchecked if "made no sense" in what]


@pytest.mark.parametrize("name", [name for name in RECORDED if name.startswith("healthy")])
def test_a_healthy_cluster_has_no_finding(name):
    assert told(examination(name)) == []


def test_every_code_is_tested():
    live = {name.split(".")[0] for name in RECORDED} - {"healthy", "applications"}
    for name in ("applications", "applications.routes"):
        live |= {code for code, severity, _ in told(examination(name)) if severity == "warning"}
    edited = {name.split(".")[0] for name in EDITED}
    assert live | edited == set(CODES)


def test_the_page_of_codes_is_current():
    assert (ROOT / "docs/reference/codes.md").read_text(encoding="utf-8") == codes_page(), "run: make reference"


@pytest.mark.parametrize("name", [name for name in EDITED if CODES[name.split(".")[0]].its_repair])
def test_the_repairs_that_no_container_can_run_are_at_least_shell(name, tmp_path):
    diagnosis = diagnose(case_of(name))
    (found,) = diagnosis.found
    plan = found.plan_repair(diagnosis.case, inventory(tmp_path, HOSTS))
    assert plan
    for planned in plan:
        assert subprocess.run(["sh", "-n"], input=planned.change.script, text=True).returncode == 0


@pytest.mark.parametrize("name", ["clock-skew.w1.behind", "inotify-exhausted.w1"])
def test_no_repair_reaches_the_computer_from_a_container(name, tmp_path):
    diagnosis = diagnose(with_changes(examination(), EDITED[name]))
    (found,) = diagnosis.found
    assert found.plan_repair(diagnosis.case, inventory(tmp_path, HOSTS)) == []


def test_two_unrelated_faults_are_both_named_even_if_one_is_unknown():
    seen = with_changes(examination(), {"snapshot|hosts|w2|sysctls|net.ipv4.ip_forward": "0", **DEAD_KUBELET})
    assert told(seen) == [("ip-forward-off", "error", ("w2",)), ("unknown-cause", "error", ("w1",))]


def test_an_unknown_cause_names_the_lowest_layer_with_its_own_words():
    runtime = {
        "snapshot|hosts|w1|services|containerd": Service("enabled", state="failed", crashed=True),
        "vitals|w1|logs|containerd": ("no disk",),
    }
    (finding,) = diagnose(with_changes(examination(), DEAD_KUBELET | runtime)).findings
    assert "runtime: containerd" in finding.summary
    assert finding.evidence == ("containerd: no disk",)


def test_a_wrong_clock_on_this_computer_blames_no_host():
    offsets = {f"snapshot|hosts|{name}|system|clock_offset": 3600 for name in ("cp1", "w1", "w2")}
    assert told(with_changes(examination(), offsets)) == []
    on_this_computer = diagnose(with_changes(examination(), offsets | {"expected|runs_here": True}))
    assert {finding.code for finding in on_this_computer.findings} == {"clock-skew"}


def test_an_expired_ca_gets_advice_and_no_repair(tmp_path):
    diagnosis = diagnose(with_changes(examination(), {f"vitals|cp1|certificates|{CA_CERTIFICATE}|not_after": 1.0}))
    (found,) = diagnosis.found
    assert "--rebuild" in found.finding.fix
    assert found.plan_repair(diagnosis.case, inventory(tmp_path, HOSTS)) == []


def test_calicos_default_pool_over_vagrants_network():
    seen = examination("healthy.calico")
    lab = seen.snapshot.hosts["cp1"].kubernetes.node_ip
    pools = (replace(seen.snapshot.cluster.pools[0], network=IPv4Interface(f"{lab}/16").network),)
    assert told(with_changes(seen, {"snapshot|cluster|pools": pools})) == [
        ("pod-cidr-overlaps-host", "error", ("cp1", "w1", "w2"))
    ]


def test_with_only_the_control_plane_named_a_workers_nat_address_still_shows():
    alone = {"snapshot|hosts": lambda old: {"cp1": old["cp1"]}, "vitals": lambda old: {"cp1": old["cp1"]}}
    seen = with_changes(examination(), alone | {"snapshot|cluster|nodes|w1|address": IPv4Address("10.0.2.15")})
    assert told(seen) == [("node-ip-is-nat", "error", ("w1",))]
    assert any(what.startswith("w2: ") for what in diagnose(seen).unchecked)


def looping_to(target):
    pod = replace(next(p for p in examination().snapshot.cluster.pods if "coredns" in p.name), node="w1")
    return {"details|settings|Corefile": f"forward . {target}", "snapshot|cluster|pods": lambda old: (*old, pod)}


HARMLESS = {
    "a user's expired certificate": {"vitals|cp1|certificates|/etc/kubernetes/pki/jane.crt": Certificate(0, 1)},
    "a balancer on another address": {
        "vitals|cp1|listeners": lambda old: (*old, ListeningPort(6443, "haproxy", "a.service"))
    },
    "DNS passed to another port": looping_to("127.0.0.1:5301"),
    "an etcd member whose data is there": {
        "vitals|cp1|etcd_members": lambda old: (*old, EtcdMember("7", "w1", "192.168.208.11", False)),
        f"{W1}|kubernetes|has_etcd_data": True,
    },
}


@pytest.mark.parametrize("name", HARMLESS)
def test_what_only_resembles_a_fault_is_none(name):
    assert told(with_changes(examination(), HARMLESS[name])) == []


def test_a_corefile_that_forwards_to_itself():
    assert [code for code, _, _ in told(with_changes(examination(), looping_to("127.0.0.1")))] == ["coredns-loop"]


def test_a_control_plane_is_not_moved_off_a_card_that_is_only_down():
    seen = with_changes(examination(), {f"{CP1}|links|eth1|addresses": (), **DEAD_API})
    finding = diagnose(seen).findings[0]
    assert (finding.code, finding.fix.split(".")[0]) == ("control-plane-ip-changed", "eth1 has no address")


def test_a_worker_alone_shows_that_it_cannot_reach_the_api():
    seen = examination("kubelet-cannot-reach-api.w1")
    alone = {path: lambda old: {"w1": old["w1"]} for path in ("snapshot|hosts", "vitals")}
    (finding,) = diagnose(with_changes(seen, alone | {"lead": None, "snapshot|cluster": None})).findings
    assert (finding.code, "-j REJECT" in finding.evidence[1]) == ("kubelet-cannot-reach-api", True)


def test_a_prepared_lab_is_told_from_one_that_downloaded_nothing():
    prepared = {"snapshot|cluster": None, "lead": None, "traffic": (), "details|token_ids": None}
    for name in ("cp1", "w1", "w2"):
        prepared |= {f"snapshot|hosts|{name}|kubernetes": Kubernetes(), f"vitals|{name}|listeners": ()}
    assert told(with_changes(examination(), prepared)) == []
    (finding,) = diagnose(with_changes(examination(), prepared | {f"{W1}|images": ()})).findings
    assert (finding.hosts, finding.evidence[-1]) == (("w1",), "its images have not been pulled")


def test_coredns_is_recreated_on_each_host_once_every_host_is_mended(tmp_path):
    """A pod deleted on one host may start on the next while that still has the bad resolver."""
    diagnosis = diagnose(examination("coredns-loop.any"))
    (found,) = diagnosis.found
    plan = found.plan_repair(diagnosis.case, inventory(tmp_path, HOSTS))
    assert [p.record.host for p in plan[:-3] if p.record.summary == "restart kubelet"] == ["cp1", "w1", "w2"]
    for host, planned in zip(("cp1", "w1", "w2"), plan[-3:], strict=True):
        assert f"spec.nodeName={host}" in planned.change.script


@pytest.mark.parametrize(
    ("log", "quoted"),
    [
        (".:53\nCoreDNS-1.12.1\nlinux/amd64, go1.24.1, 707c7c1", ()),
        ("Started kubelet.service - Kubernetes node agent.\nFlag --node-ip has been deprecated", ()),
        ("Calico v3.32.1\nFatal glibc error: CPU does not support x86-64-v2", ("Fatal glibc",)),
        (".:53\nplugin/forward: not an IP address or file, no such host", ("plugin/forward",)),
        ('plugin/forward: not an IP address or file: "/etc/esolv.conf"', ("plugin/forward",)),
        ("plugin/cache: cache TTL can not be zero or negative: 0", ("plugin/cache",)),
        ("[INFO] plugin/reload: Running configuration SHA512 = 591cf3\nCoreDNS-1.12.1", ()),
        ("exec /coredns: exec format error", ("exec /coredns",)),
    ],
)
def test_a_banner_is_no_error(log, quoted):
    lines = last_errors(log, ())
    assert len(lines) == len(quoted) and all(map(str.startswith, lines, quoted))


def test_a_firewalls_repair_keeps_the_ports_of_an_addon(tmp_path):
    """It sets all of provision's rules in ufw, and deletes those that it does not list."""
    blocked = examination("firewall-blocks-node-ports.w1")
    chains = tuple(replace(chain, name=f"ufw-{chain.name}") for chain in blocked.vitals["w1"].chains)
    metallb = Workload("Deployment", "metallb-system", "controller", 1, 1)
    changes = {f"{W1}|system|ufw_is_on": True, "vitals|w1|chains": chains}
    diagnosis = diagnose(with_changes(blocked, changes | {"snapshot|cluster|workloads": lambda old: (*old, metallb)}))
    (planned,) = diagnosis.found[0].plan_repair(diagnosis.case, inventory(tmp_path, HOSTS))
    assert {"8472", "7946", "10250"} == set(re.findall(r"port (\d+)", planned.change.stdin))


BROKEN_BESIDES = {
    "half joined": {"snapshot|hosts|w2|kubernetes": Kubernetes(), f"snapshot|hosts|w2|digests|{BOOTSTRAP_CONF}": ""},
    "of another cluster": {"snapshot|hosts|w2|kubernetes|ca_certificate": "another"},
    "with a bad config": {f"snapshot|hosts|w2|files|{CONTAINERD_CONFIG}": "not toml ["},
}


@pytest.mark.parametrize("how", BROKEN_BESIDES)
def test_a_missing_pod_network_is_installed_beside_a_host_that_up_would_refuse(how, tmp_path):
    bare = {f"snapshot|hosts|{name}|files": {} for name in ("cp1", "w1", "w2")} | {"snapshot|cluster|workloads": ()}
    diagnosis = diagnose(with_changes(examination(), bare | BROKEN_BESIDES[how]))
    (found,) = (item for item in diagnosis.found if item.cause.code == "cni-not-installed")
    plan = found.plan_repair(diagnosis.case, inventory(tmp_path, f"{HOSTS}cluster: {{cni: bridge}}"))
    assert {planned.record.host for planned in plan} == {"cp1", "w1", "w2"}


def test_leases_that_were_lost_while_etcd_was_away_are_no_stall():
    seen = examination("leader-election-lost.cp1")

    def with_a_new_etcd(pod):
        new = (replace(container, running_since=seen.vitals["cp1"].now) for container in pod.containers)
        return replace(pod, containers=tuple(new)) if pod.name == "etcd-cp1" else pod

    after = with_changes(seen, {"snapshot|cluster|pods": lambda pods: tuple(map(with_a_new_etcd, pods))})
    assert "leader-election-lost" not in [code for code, *_ in told(after)]


@pytest.mark.parametrize("uses_systemd", [False, True])
def test_a_repair_of_containerd_keeps_its_cgroup_driver_when_the_kubelets_is_unknown(tmp_path, uses_systemd):
    unset = {
        "vitals|w1|kubelet|settings": lambda old: {key: old[key] for key in old if key != "cgroup-driver"},
        "vitals|w1|containerd|systemd_cgroups": uses_systemd,
    }
    diagnosis = diagnose(with_changes(examination("cni-bin-dir-mismatch.w1"), unset))
    config, _restart = diagnosis.found[0].plan_repair(diagnosis.case, inventory(tmp_path, HOSTS))
    assert f"SystemdCgroup = {str(uses_systemd).lower()}" in config.change.content
