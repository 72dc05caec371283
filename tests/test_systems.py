"""Other runtimes and distributions, on recorded facts: the choices, the refusals, and what no node here can show."""

import json
import re
import tomllib
from dataclasses import replace

import pytest
from recorded import decision, examination, snapshot, varied, with_changes, with_file

from provision import InputError
from provision.decide.refusals import check_fit
from provision.doctor.diagnose import diagnose
from provision.model.host_facts import Docker, Service
from provision.model.paths import (
    APPLIED_MIRRORS,
    CONTAINERD_CONFIG,
    CRIO_CONFIG,
    DOCKER_CONFIG,
    KUBELET_CONFIG,
    SELINUX_CONFIG,
)
from provision.model.spec import Teardown
from provision.model.version import Version
from provision.tasks.cluster.kubeadm_config import cluster_configuration
from provision.tasks.cluster.pod_network import make_way_for_pod_network
from provision.tasks.node import crio_config, docker_config
from provision.tasks.node.host import allow_signals_in_pods, configure_kernel, configure_proxy, relax_selinux
from provision.tasks.node.mirrors import retire_mirrors
from provision.tasks.node.packages import install_runtime
from provision.tasks.node.runtime import configure_crictl

BARE, RUNNING = snapshot("bare"), snapshot("running")
BRIDGE = "cni: bridge"
CONTAINERD, CRIO = {"containerd": Version(1, 7, 24)}, {"crio": Version(1, 34, 1)}
DOCKER = CONTAINERD | {"dockerd": Version(26, 1, 5), "docker": None}
ADAPTER = {"cri-dockerd": Version(0, 4, 3)}
UNVERIFIED = "{nodeRegistration: {ignorePreflightErrors: [SystemVerification]}}"
GATE = "ExtendWebSocketsToKubelet=false"
TOOLS = dict.fromkeys(("curl", "tar", "iptables"))


def having(programs, seen=BARE, name="cp1", **facts):
    seen = varied(seen, f"hosts|{name}|programs", lambda old: old | programs)
    return with_changes(seen, {f"hosts|{name}|{path.replace('__', '|')}": value for path, value in facts.items()})


def other(programs):
    return having(programs, system__package_manager=None)


def chosen(decided):
    return [node.runtime for node in decided.cluster.nodes]


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        (BARE, ["containerd"] * 3),
        (having(CRIO), ["cri-o"] * 3),
        (having(CONTAINERD, having(CRIO), "w1"), ["cri-o", "containerd", "cri-o"]),
        (having(DOCKER), ["containerd"] * 3),
        (having(DOCKER | ADAPTER, services={"containerd": Service("enabled", active=True)}), ["docker"] * 3),
        (having(DOCKER, having(DOCKER | ADAPTER), "w1"), ["docker"] * 3),
        (having(CONTAINERD | CRIO, services={"crio": Service("enabled", active=True)}), ["cri-o"] * 3),
        (having(CONTAINERD | CRIO, crictl_runtime="cri-o"), ["cri-o"] * 3),
        (having(DOCKER | ADAPTER, crictl_runtime="containerd"), ["containerd"] * 3),
        (having(CRIO, RUNNING), ["containerd"] * 3),
    ],
)
def test_an_omitted_runtime_is_the_hosts_own_or_else_the_clusters(tmp_path, seen, expected):
    assert chosen(decision(tmp_path, seen, BRIDGE)) == expected


def test_a_members_runtime_changes_only_in_a_rebuild(tmp_path):
    seen = having(CRIO, RUNNING, "w1", kubernetes__runtime="cri-o")
    assert chosen(decision(tmp_path, seen, rebuild=True)) == ["containerd", "cri-o", "containerd"]
    assert decision(tmp_path, seen, "runtime: containerd").conflicts == ("w1 runs its pods with cri-o, not containerd",)
    assert chosen(decision(tmp_path, seen, "runtime: containerd", rebuild=True)) == ["containerd"] * 3


@pytest.mark.parametrize(
    ("seen", "cluster", "message"),
    [
        (other({"curl": None}), "", "lacks tar, iptables"),
        (other(TOOLS), "kubernetes: 1.31", "lacks conntrack"),
        (other(TOOLS | {"containerd": Version(1, 5, 9)}), "", "containerd 1.5.9 is too old"),
        (having(CRIO), "kubernetes: 1.33", "CRI-O 1.34.1 is not for Kubernetes 1.33"),
        (BARE, "runtime: cri-o, kubernetes: 1.25", "repository has no 1.25"),
        (other(TOOLS), "runtime: cri-o", "Install it first"),
        (other(TOOLS), "runtime: docker", "cannot install Docker"),
        (having(DOCKER | ADAPTER, files={DOCKER_CONFIG: "{,}"}), "", "daemon.json is not valid"),
        (having(CRIO, files={f"{CRIO_CONFIG}.d/10-mine": "["}), "", "10-mine is not valid"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, seen, cluster, message):
    with pytest.raises(InputError, match=message):
        decision(tmp_path, seen, f"{BRIDGE}, {cluster}")


def test_an_upgrade_waits_for_a_crio_of_its_own_minor(tmp_path):
    seen = having({"crio": Version(1, 33, 4)}, RUNNING, "w1", kubernetes__runtime="cri-o")
    cluster = decision(tmp_path, seen).cluster
    with pytest.raises(InputError, match=r"w1: .* Install CRI-O 1\.34 first"):
        check_fit(cluster, seen, ())


def test_a_mirrors_password_never_reaches_a_runtime_that_would_show_it(tmp_path):
    extra = "mirrors: {registries: {docker.io: 'https://me:hunter2@mirror.test'}}\n"
    with pytest.raises(InputError, match="takes no password") as caught:
        decision(tmp_path, BARE, f"{BRIDGE}, runtime: docker", extra=extra)
    assert "hunter2" not in caught.value.message


@pytest.mark.parametrize(
    ("name", "runtime", "expected"),
    [
        ("rocky", "containerd", ["https://download.docker.com/linux/centos/$releasever/", " containerd.io "]),
        ("rhel", "docker", ["https://download.docker.com/linux/rhel/gpg", " docker-ce ", "Mirantis/cri-dockerd/"]),
        ("fedora", "containerd", [" containerd "]),
        ("almalinux", "cri-o", ["https://download.opensuse.org/repositories/isv:/cri-o:/stable:/v1.34/rpm/"]),
    ],
)
def test_the_dnf_family_gets_each_runtime_from_where_upstream_says(tmp_path, name, runtime, expected):
    seen = having({}, system__package_manager="dnf", system__families=(name,))
    cluster = decision(tmp_path, seen, f"{BRIDGE}, runtime: {runtime}").cluster
    text = "".join(c.script + c.stdin for c in install_runtime(seen.hosts["cp1"], cluster.node("cp1"), cluster))
    assert [part for part in expected if part not in text] == []


def test_selinux_is_relaxed_on_a_new_node_and_left_alone_on_a_member():
    facts = {"system__selinux_enforces": True, "files": {SELINUX_CONFIG: "SELINUX=enforcing\n"}}
    now, later = relax_selinux(having({}, **facts).hosts["cp1"], Teardown())
    assert (now.script, later.stdin.splitlines()[-1]) == ("setenforce 0", "SELINUX=permissive")
    assert list(relax_selinux(having({}, RUNNING, **facts).hosts["cp1"], Teardown())) == []


def test_the_proxy_goes_to_the_service_that_pulls_and_to_none_on_a_load_balancer(tmp_path):
    cluster = decision(
        tmp_path, BARE, f"{BRIDGE}, runtime: docker", extra="proxy: {http: 'http://proxy.test'}\n"
    ).cluster
    node, balancer = BARE.hosts["cp1"], replace(BARE.hosts["cp1"], name="lb1")
    assert "/docker.service.d/" in "".join(change.summary for change in configure_proxy(node, cluster))
    assert "service.d" not in "".join(change.summary for change in configure_proxy(balancer, cluster))


def test_docker_is_not_told_twice_what_a_flag_tells_it():
    assert docker_config.daemon("{ }", Docker("systemd", live_restore=True), "systemd", {}) == "{ }"
    assert docker_config.daemon("", Docker("systemd", in_swarm=True), "systemd", {}) == ""


def test_dockers_other_settings_are_kept():
    theirs = {"exec-opts": ["a=b", "native.cgroupdriver=cgroupfs"], "live-restore": False, "data-root": "/srv"}
    mirrors = {"docker.io": "http://hub.test:5000", "quay.io": "https://harbor.test/v2/quay"}
    text = docker_config.daemon(json.dumps(theirs), Docker("cgroupfs"), "systemd", mirrors)
    assert json.loads(text) == theirs | {
        "exec-opts": ["a=b", "native.cgroupdriver=systemd"],
        "insecure-registries": ["hub.test:5000"],
        "registry-mirrors": ["http://hub.test:5000"],
    }
    assert docker_config.daemon(text, Docker("cgroupfs"), "systemd", mirrors) == text


def test_the_adapters_other_flags_are_kept():
    theirs = (
        "/usr/bin/cri-dockerd --network-plugin= --log-level debug --cni-bin-dir /mine --pod-infra-container-image=x"
    )
    assert docker_config.drop_in(theirs, "pause:1").splitlines()[-1].split() == [
        *("ExecStart=/usr/bin/cri-dockerd", "--log-level", "debug", "--network-plugin=cni"),
        *("--cni-conf-dir=/etc/cni/net.d", "--cni-bin-dir=/opt/cni/bin,/mine", "--pod-infra-container-image=pause:1"),
    ]


def test_crio_keeps_its_other_plugin_folders_and_follows_a_mirrors_path():
    files = {CRIO_CONFIG: '[crio.network]\nplugin_dirs = ["/usr/libexec/cni/"]\n'}
    settings = tomllib.loads(crio_config.drop_in(files, "pause:1", "systemd"))
    assert settings["crio"]["network"]["plugin_dirs"] == ["/opt/cni/bin", "/usr/libexec/cni"]
    (registry,) = tomllib.loads(crio_config.registries({"quay.io": "https://harbor.test/v2/quay"}))["registry"]
    assert registry == {"location": "quay.io", "mirror": [{"location": "harbor.test/quay", "insecure": False}]}


def test_doctor_looks_below_cri_dockerd():
    changes = {
        "snapshot|hosts|w1|kubernetes|runtime": "docker",
        "vitals|w1|cri_sockets": lambda old: (*old, "/run/cri-dockerd.sock"),
        "snapshot|hosts|w1|services|cri-docker": Service("enabled", state="running"),
        "snapshot|hosts|w1|services|docker": Service("enabled", state="dead"),
    }
    (finding,) = diagnose(with_changes(examination(), changes)).findings
    assert (finding.code, finding.summary) == ("service-not-enabled", "docker is stopped")


def test_a_playbook_can_install_containerd_and_point_crictl_with_no_cluster():
    host = replace(BARE.hosts["cp1"], system=replace(BARE.hosts["cp1"].system, package_manager="apt"))
    assert install_runtime.requires == configure_crictl.requires == {"host"}
    assert "containerd" in next(iter(install_runtime(host))).summary
    assert "containerd.sock" in next(iter(configure_crictl(host))).stdin


def test_crios_bridge_makes_way_for_a_pod_network_that_is_not_known(tmp_path):
    seen = with_file(BARE, "cp1", "/etc/cni/net.d/100-crio-bridge.conf", '{"name": "crio", "type": "bridge"}')
    seen = with_file(seen, "cp1", "/etc/cni/net.d/05-mine.conf", '{"name": "mine", "type": "bridge"}')
    changes = make_way_for_pod_network(seen.hosts["cp1"], decision(tmp_path, seen, "cni: none").cluster)
    assert [change.summary for change in changes] == ["set aside /etc/cni/net.d/100-crio-bridge.conf"]


def test_an_upgrade_on_cgroup_v1_goes_by_the_kubelets_own_config(tmp_path):
    allowed = f"kubeadm: {{KubeletConfiguration: {{failCgroupV1: false}}, InitConfiguration: {UNVERIFIED}}}\n"
    cluster = replace(decision(tmp_path, RUNNING, extra=allowed).cluster, kubernetes=Version(1, 35))
    with pytest.raises(InputError, match="refuses cgroup v1"):
        check_fit(cluster, RUNNING, ["cp1", "w2"])
    check_fit(cluster, with_file(RUNNING, "w1", KUBELET_CONFIG, "failCgroupV1: false\n"), ["cp1", "w2"])


def test_the_kernels_plan_holds_when_installing_docker_turns_forwarding_on():
    planned = replace(BARE.hosts["w1"], sysctls=RUNNING.hosts["w1"].sysctls | {"net.ipv4.ip_forward": "0"})
    found = replace(planned, sysctls=RUNNING.hosts["w1"].sysctls)
    assert [c.summary for c in configure_kernel(found)] == [c.summary for c in configure_kernel(planned)]


def on_cgroup_v2(seen):
    return with_changes(seen, {f"hosts|{name}|system|cgroup_v2": True for name in seen.hosts})


def test_cgroup_v1_needs_leave_from_the_kubelet_and_from_each_nodes_kubeadm(tmp_path):
    def refused(*kinds):
        lines = "".join(f"  {kind}Configuration: {UNVERIFIED}\n" for kind in kinds)
        try:
            extra = f"kubeadm:\n  KubeletConfiguration: {{failCgroupV1: false}}\n{lines}"
            decision(tmp_path, BARE, f"{BRIDGE}, kubernetes: 1.36", extra=extra)
        except InputError as error:
            return error.hosts
        return ()

    assert [refused(), refused("Init"), refused("Init", "Join")] == [("cp1", "w1", "w2"), ("w1", "w2"), ()]


@pytest.mark.parametrize(("minor", "warned"), [("1.37", False), ("1.38", True)])
def test_containerd_1_is_never_refused_since_kubernetes_may_only_warn(tmp_path, minor, warned):
    notes = decision(tmp_path, on_cgroup_v2(having(CONTAINERD)), f"{BRIDGE}, kubernetes: {minor}").notes
    assert any("may refuse containerd 1.7.24" in note.text for note in notes) == warned


@pytest.mark.parametrize(
    ("runtime", "minor", "gates"),
    [("docker", 35, []), ("docker", 36, [GATE]), ("docker", 37, [GATE]), ("docker", 38, []), ("containerd", 36, [])],
)
def test_docker_gets_the_gate_that_exec_needs_where_it_exists(tmp_path, runtime, minor, gates):
    extra = "kubeadm: {ClusterConfiguration: {apiServer: {extraArgs: {feature-gates: Mine=true}}}}\n"
    cluster = decision(tmp_path, BARE, f"{BRIDGE}, runtime: {runtime}", extra=extra).cluster
    flags = cluster_configuration(cluster, Version(1, minor, 0))["apiServer"]["extraArgs"]
    assert [flag["value"] for flag in flags] == [*gates, "Mine=true"]


def test_an_upgrade_that_would_break_exec_under_docker_is_refused(tmp_path):
    seen = on_cgroup_v2(having(DOCKER | ADAPTER, RUNNING, "w1", kubernetes__runtime="docker"))
    cluster = decision(tmp_path, seen).cluster
    check_fit(replace(cluster, kubernetes=Version(1, 35)), seen, ())
    with pytest.raises(InputError, match=r"w1: under Docker.*--rebuild"):
        check_fit(replace(cluster, kubernetes=Version(1, 36)), seen, ())


@pytest.mark.parametrize(
    ("manager", "family", "package"),
    [("dnf", "rocky", "kernel-modules-extra-6.12.0-55.el10.x86_64"), ("apt", "ubuntu", "linux-modules-extra-6.12.0")],
)
def test_a_missing_module_brings_the_running_kernels_extra_ones(manager, family, package):
    facts = {"system__package_manager": manager, "system__families": (family,), "sysctls": {}}
    host = having({}, system__kernel="6.12.0-55.el10.x86_64", **facts).hosts["cp1"]
    (load,) = (change for change in configure_kernel(host) if change.summary == "modprobe br_netfilter")
    for script in (load.script, load.by_hand):
        assert re.fullmatch(rf"(?s)if ! modprobe br_netfilter; then.* {package}.*modprobe br_netfilter\nfi", script)
    assert "reboot" in load.advice


@pytest.mark.parametrize(("value", "changed"), [("1", True), ("0", False)])
def test_apparmors_stacking_is_turned_off_for_good_only_where_it_is_on(value, changed):
    name = "kernel.apparmor_restrict_unprivileged_unconfined"
    changes = list(allow_signals_in_pods(having({}, sysctls={name: value}).hosts["cp1"]))
    assert [f"{name} = 0" in change.stdin for change in changes] == ([True, False] if changed else [])


def test_a_docker_node_joins_only_a_cluster_that_has_the_gate(tmp_path):
    seen = on_cgroup_v2(
        replace(RUNNING, hosts={**RUNNING.hosts, "w2": having(DOCKER | ADAPTER, name="w2").hosts["w2"]})
    )
    cluster = decision(tmp_path, seen).cluster
    nodes = (*cluster.nodes[:2], replace(cluster.nodes[2], runtime="docker"))
    cluster = replace(cluster, kubernetes=Version(1, 36), nodes=nodes)
    with pytest.raises(InputError, match=f"w2: under Docker.* with the feature gate {GATE}"):
        check_fit(cluster, seen, ["cp1", "w1"])
    check_fit(cluster, with_file(seen, "cp1", "/etc/kubernetes/manifests/kube-apiserver.yaml", GATE), ["cp1", "w1"])


@pytest.mark.parametrize("runtime", ["docker", "containerd"])
def test_a_mirror_is_taken_out_of_a_file_that_has_the_users_too(tmp_path, runtime):
    mine, ours = "https://mine.test", "https://ours.test"
    inline = 'version = 2\n[plugins."io.containerd.grpc.v1.cri".registry.mirrors."docker.io"]\nendpoint = {}\n'
    path, text = (DOCKER_CONFIG, '{{"registry-mirrors": {}}}') if runtime == "docker" else (CONTAINERD_CONFIG, inline)

    def written(listed, mirror, record=""):
        seen = with_file(snapshot("bare"), "w1", path, text.format(json.dumps(listed)))
        seen = with_file(seen, "w1", APPLIED_MIRRORS, record)
        extra = f"mirrors: {{registries: {{docker.io: {mirror}}}}}" if mirror else ""
        cluster = decision(tmp_path, seen, f"runtime: {runtime}, cni: bridge", extra=extra).cluster
        return [
            change.stdin.partition("\n")[2] for change in retire_mirrors(seen.hosts["w1"], cluster.node("w1"), cluster)
        ]

    (record,) = written([mine], ours)
    edited, _ = written([ours, mine], None, record)
    assert mine in edited and ours not in edited
    assert path not in "".join(written([mine], mine))  # The user's own is never noted as ours.
