"""Faults that have no rule of their own, on a cluster that its owner has tuned."""
# ruff: noqa: E501

import json
from pathlib import Path

import pytest
from loop import assert_healthy, diagnosed, diagnosed_then_repaired, repaired
from recorded import ROOT
from running import eventually, proven, sandbox
from tuning import MANIFESTS, is_tuned, tuned

from provision.model.upstream import PROBE_IMAGE

pytestmark = [pytest.mark.long, pytest.mark.faults]

INVENTORY = "cluster: {name: test-unseen, cni: bridge}\ncontrol_planes: [cp1]\nworkers: [w1]\n"
IN_SYSTEM = "kubectl -n kube-system"


def public(name):
    """The cause of a public report."""
    return (ROOT / "tests/data/cases" / f"{name}.sh").read_text()


def edited(name, expression):
    return f"sed '{expression}' {MANIFESTS}/{name}.yaml > /root/new; cat /root/new > {MANIFESTS}/{name}.yaml"


def gone(program):
    return f"! pgrep -f '^(/)?{program} '"


# The host, the script, a command that succeeds once the fault shows, the code, and what the finding has to name.
CASES = {
    "webhook": ("cp1", public("webhook-left-behind"), "sleep 2", "webhook-left-behind", ["oldaddon-pods", "oldaddon/oldaddon-admission"]),
    "flag": ("cp1", public("scheduler-flag-removed"), "grep -rq 'unknown flag' /var/log/pods/*scheduler*", "control-plane-misconfigured", ["kube-scheduler.yaml", "`--address`"]),
    "directive": ("cp1", public("corefile-unknown-directive"), f"{IN_SYSTEM} get pods -l k8s-app=kube-dns | grep -E 'Error|Crash'", "coredns-misconfigured", ["Corefile", "`proxy`"]),
    "lost": ("w1", public("kubelet-client-cert-lost"), "sleep 1", "kubelet-client-cert-lost", ["kubelet-client-current.pem"]),
    "unparsable": ("cp1", public("controller-manager-manifest-unparsable"), gone("kube-controller-manager"), "control-plane-misconfigured", ["kube-controller-manager.yaml", "at line", "--terminated-pod-gc-threshold"]),
    "dns": ("w1", public("cluster-dns-wrong"), "sleep 3", "kubelet-misconfigured", ["clusterDNS", "config.yaml", "10.96.0.53", "10.96.0.10"]),
    "forward": ("cp1", f"{IN_SYSTEM} get configmap coredns -o yaml | sed 's#/etc/resolv.conf#/etc/resolve.conf#' | kubectl replace -f -; {IN_SYSTEM} delete pods -l k8s-app=kube-dns --force", f"{IN_SYSTEM} get pods -l k8s-app=kube-dns | grep -E 'Error|Crash'", "coredns-misconfigured", ["Corefile", "`forward`", "/etc/resolve.conf"]),
    "etcd-port": ("cp1", edited("kube-apiserver", "/--etcd-servers/s/2379/2380/"), "pgrep -f 'etcd-servers=.*238[0]'", "control-plane-misconfigured", ["kube-apiserver.yaml", "--etcd-servers", ":2380", ":2379"]),
    "quota": ("cp1", public("etcd-quota-full"), "true", "etcd-out-of-space", ["NOSPACE", "16777216"]),
    "selector": ("cp1", f"{IN_SYSTEM} set selector service kube-dns k8s-app=coredns", "sleep 2", "coredns-misconfigured", ["service/kube-dns", "selector.k8s-app"]),
    "program": ("w1", "sed -i 's#ExecStart=/usr/bin#ExecStart=/usr/local/bin#' $(systemctl show -P DropInPaths kubelet); systemctl daemon-reload; systemctl restart kubelet", "true", "kubelet-misconfigured", ["ExecStart", "/usr/local/bin/kubelet"]),
    "two-starts": ("w1", "sed -i '/^ExecStart=$/d' $(systemctl show -P DropInPaths kubelet); systemctl stop kubelet; systemctl daemon-reload", "! systemctl start kubelet", "kubelet-misconfigured", ["10-kubeadm.conf", "second `ExecStart`"]),
    "runtime-type": ("w1", "sed -i '/runtime_type/d' /etc/containerd/config.toml; systemctl restart containerd", "true", "runtime-misconfigured", ["config.toml", "runtime_type`"]),
    "no-driver": ("w1", "sed -i /^cgroupDriver/d /var/lib/kubelet/config.yaml; systemctl restart kubelet", "journalctl -u kubelet --since -1min | grep 'expected cgroupsPath'", "cgroup-driver-mismatch", ["`cgroupDriver`", "config.yaml"]),
    "etcd-probe": ("cp1", edited("etcd", "/startupProbe/,$s/port: .*/port: probe/") + "; pkill -KILL -f '^(etcd|kube-apiserver) '; systemctl restart kubelet", f"timeout 5 {IN_SYSTEM} get pod etcd-cp1 -o yaml | grep 'port: probe$'", "control-plane-misconfigured", ["etcd.yaml", "startupProbe.httpGet.port"]),
    "drop-in": ("w1", "rm $(systemctl show -P DropInPaths kubelet); systemctl daemon-reload; systemctl restart kubelet", "! kubectl --kubeconfig /etc/kubernetes/kubelet.conf get node w1 | grep -w Ready", "kubelet-misconfigured", ["10-kubeadm.conf", "is missing"]),
    "unit": ("w1", "sed -i 's#ExecStart=/usr/bin#ExecStart=/opt/bin#' $(systemctl show -P FragmentPath containerd); systemctl daemon-reload; systemctl restart containerd || true", "true", "runtime-misconfigured", ["containerd.service", "/opt/bin/containerd"]),
    "name": ("w1", "sed -i 's#server: .*#server: https://api.invalid:6443#' /etc/kubernetes/kubelet.conf; systemctl restart kubelet", "true", "kubelet-cannot-reach-api", ["api.invalid", "does not resolve"]),
    "listener": ("cp1", edited("kube-apiserver", "/--etcd-servers/s/2379/2479/"), "pgrep -f 'etcd-servers=.*247[9]'", "control-plane-misconfigured", ["--etcd-servers", ":2479", ":2379"]),
    "toml": ("w1", "echo 'oom_score == 0' >> /etc/containerd/config.toml; systemctl restart containerd || true", "true", "runtime-misconfigured", ["config.toml", "oom_score"]),
    "config-path": ("cp1", f"{IN_SYSTEM} get daemonset kube-proxy -o yaml | sed 's/config.conf/configuration.conf/' | kubectl replace -f -", f"{IN_SYSTEM} get pods -l k8s-app=kube-proxy | grep -E 'Error|Crash'", "kube-proxy-misconfigured", ["daemonset/kube-proxy", "--config", "configuration.conf"]),
    "key": ("cp1", "cd /etc/kubernetes/pki; cp front-proxy-client.key apiserver-etcd-client.key; pkill -KILL -f '^kube-apiserver'", "sleep 5", "control-plane-misconfigured", ["apiserver-etcd-client.crt", "does not match"]),
    "context": ("cp1", "sed -i '/^current-context/s/unseen/unsen/' /etc/kubernetes/scheduler.conf; pkill -f '^kube-scheduler '", "sleep 5", "control-plane-misconfigured", ["scheduler.conf", "`current-context`", "system:kube-scheduler@test-unsen", "system:kube-scheduler@test-unseen"]),
    "key-file": ("w1", "sed -i '/client-key/s/current/curent/' /etc/kubernetes/kubelet.conf; systemctl restart kubelet", "sleep 2", "kubelet-misconfigured", ["kubelet.conf", "`client-key`"]),
    "mount": ("cp1", "echo '{\"apiVersion\": \"kubescheduler.config.k8s.io/v1\", \"kind\": \"KubeSchedulerConfiguration\", \"clientConnection\": {\"kubeconfig\": \"/etc/kubernetes/scheduler.conf\"}}' > /etc/scheduler.json; " + edited("kube-scheduler", "/^    - kube-scheduler$/a\\    - --config=/etc/scheduler.json"), "grep -rq scheduler.json /var/log/pods/*scheduler*", "control-plane-misconfigured", ["--config", "is not mounted"]),
    "indent": ("cp1", f"{IN_SYSTEM} get configmap kube-proxy -o yaml | sed 's/^    clusterCIDR:/     clusterCIDR:/' | kubectl replace -f -; {IN_SYSTEM} delete pods -l k8s-app=kube-proxy", f"{IN_SYSTEM} get pods -l k8s-app=kube-proxy | grep -E 'Error|Crash'", "kube-proxy-misconfigured", ["config.conf", "at line", "clusterCIDR"]),
    "priority": ("cp1", f"{IN_SYSTEM} get daemonset kube-proxy -o yaml | sed 's/system-node-critical/node-critical/' | kubectl replace -f -", f"{IN_SYSTEM} get events | grep FailedCreate", "kube-proxy-misconfigured", ["daemonset/kube-proxy", "priorityClassName"]),
    "binding": ("cp1", f"kubectl delete clusterrolebinding system:coredns; {IN_SYSTEM} delete pods -l k8s-app=kube-dns --force", "sleep 5", "coredns-misconfigured", ["clusterrolebinding/system:coredns", "is missing"]),
    "role": ("cp1", "kubectl get clusterrole system:kube-scheduler -o yaml | sed 's#pods/binding#pods/bound#' | kubectl replace -f -", "true", "permission-missing", ["clusterrole/system:kube-scheduler", "create pods/binding"]),
}  # fmt: skip


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with sandbox(tmp_path_factory.mktemp("unseen"), INVENTORY) as machines:
        yield tuned(machines)


def test_tuning_is_no_finding(lab):
    assert proven(assert_healthy(lab, "tuned", probe=True))


@pytest.mark.parametrize("name", CASES)
def test_it_is_named_first_and_repaired_and_the_tuning_stays(lab, name):
    host, script, shows, code, words = CASES[name]
    lab.sh(host, script)
    eventually(lambda: lab.attempt(host, shows).ok)
    first, result = diagnosed_then_repaired(lab, f"{code}.{host}.{name}")
    assert (first["code"], first["hosts"]) == (code, [host]), first
    assert [word for word in words if word not in first["summary"]] == [], first
    assert (len(result.repaired), result.notes, result.findings) == (1, (), ())
    assert {check.name for check in result.checks if check.ok} >= {"dns", "scheduler"} and is_tuned(lab)


def test_a_repair_that_does_not_help_is_undone(lab):
    """The scheduler is frozen, which no file shows, beside a value that kubeadm would set otherwise."""
    path = "/etc/kubernetes/scheduler.conf"
    lab.sh("cp1", f"cp {path} /root/kept; sed -i 's#server: .*#server: https://cp1:6443#' {path}")
    freeze = "while :; do pkill -STOP -f '^kube-scheduler '; sleep 0.1; done"
    lab.sh("cp1", f'systemd-run --unit freeze sh -c "{freeze}"')
    try:
        result = lab.json("doctor", "--fix", "--yes", "--timeout", "15", expect=1)
        assert "https://cp1:6443" in lab.sh("cp1", f"grep server: {path}")
    finally:
        lab.sh("cp1", f"systemctl stop freeze; cp /root/kept {path}; pkill -CONT -f '^kube-scheduler ' || true")
    assert (result["repaired"], [f["code"] for f in result["findings"]]) == ([], ["unknown-cause"])
    assert ["is undone" in note and "scheduler.conf" in note for note in result["notes"]] == [True]
    assert proven(lab.json("verify"))


def test_an_object_is_put_back_when_its_repair_does_not_help(lab):
    """DNS is blocked in a way that no rule reads, beside a change to its Service."""
    port = '{"spec": {"ports": [{"port": 9153, "targetPort": %d}]}}'
    block = "blackhole to 10.96.0.10 priority 7; ip rule add blackhole dport 53 priority 8"
    lab.sh("cp1", f"{IN_SYSTEM} patch service kube-dns -p '{port % 9154}'")
    lab.sh("all", f"ip rule add {block}")
    try:
        result = lab.json("doctor", "--fix", "--yes", "--timeout", "15", expect=1)
        assert 9154 in [entry["targetPort"] for entry in lab.get("-n kube-system service kube-dns")["spec"]["ports"]]
    finally:
        lab.sh("all", "ip rule del priority 7; ip rule del priority 8")
        lab.sh("cp1", f"{IN_SYSTEM} patch service kube-dns -p '{port % 9153}'")
    assert result["repaired"] == [] and "is undone" in result["notes"][0]


def test_an_object_that_was_made_to_no_effect_is_deleted_again(lab):
    lab.sh("cp1", f"{IN_SYSTEM} get rolebinding kube-proxy -o yaml > /root/kept; kubectl delete -f /root/kept")
    lab.sh("all", "ip rule add blackhole dport 53 priority 8")
    try:
        result = lab.json("doctor", "--fix", "--yes", "--timeout", "15", expect=1)
        assert not lab.attempt("cp1", f"{IN_SYSTEM} get rolebinding kube-proxy").ok
    finally:
        lab.sh("all", "ip rule del priority 8")
        lab.attempt("cp1", "kubectl create -f /root/kept")
    assert [note for note in result["notes"] if "is undone" in note and "rolebinding/kube-proxy" in note]


def test_a_setting_stays_when_a_restart_is_the_cure(lab):
    """The scheduler is frozen once, beside a value that kubeadm would set otherwise."""
    path = "/etc/kubernetes/scheduler.conf"
    server = "server: https://127.0.0.1:6443\\n    tls-server-name: kubernetes"
    lab.sh("cp1", f"cp {path} /root/kept; sed -i 's#server: .*#{server}#' {path}; pkill -STOP -f '^kube-scheduler '")
    try:
        result = lab.json("doctor", "--fix", "--yes")
        assert "https://127.0.0.1:6443" in lab.sh("cp1", f"grep server: {path}")
    finally:
        lab.sh("cp1", f"cp /root/kept {path}; pkill -CONT -f '^kube-scheduler ' || true")
    assert proven(result) and result["findings"] == []
    assert [note.startswith("A restart was enough") for note in result["notes"]] == [True]


def test_a_lost_etcd_manifest_is_not_made_again_for_older_data(lab):
    newer = "/var/lib/etcd-restored"
    lab.sh(
        "cp1",
        f"mv {MANIFESTS}/etcd.yaml /root/kept; until {gone('etcd')}; do sleep 1; done; cp -r /var/lib/etcd {newer}",
    )
    try:
        (finding,) = lab.json("doctor", "--fix", "--yes", expect=1)["findings"]
        assert "etcd.yaml is missing" in finding["summary"] and newer in finding["summary"]
        lab.sh("cp1", f"test ! -e {MANIFESTS}/etcd.yaml; rm -r {newer}")
        repaired(lab, "control-plane-misconfigured")
    finally:
        lab.sh("cp1", f"[ -e {MANIFESTS}/etcd.yaml ] || cp /root/kept {MANIFESTS}/etcd.yaml")


def test_a_dns_address_that_is_wrong_in_the_clusters_config_too(lab):
    swap = (
        f"{IN_SYSTEM} get configmap kubelet-config -o yaml | sed 's/- 10.96.0.%d/- 10.96.0.%d/' | kubectl replace -f -"
    )
    lab.sh("cp1", swap % (10, 53))
    lab.sh("w1", public("cluster-dns-wrong"))
    try:
        first, result = diagnosed_then_repaired(lab)
    finally:
        lab.sh("cp1", swap % (53, 10))
    assert "is 10.96.0.53, and should be 10.96.0.10" in first["summary"] and result.findings == ()


def test_a_quota_is_named_without_asking_again(lab):
    lab.sh("cp1", "kubectl -n kube-public create quota none --hard pods=0")
    try:
        eventually(lambda: lab.get("-n kube-public quota none")["status"].get("used"))
        result = lab.json("verify", expect=1)
        (finding,) = diagnosed(lab, "pods-refused.cp1")["findings"]
    finally:
        lab.sh("cp1", "kubectl -n kube-public delete quota none")
    assert [f["code"] for f in result["findings"]] == [finding["code"]] == ["pods-refused"]
    assert "exceeded quota: none" in finding["summary"]
    assert Path(result["log"]).read_text().count("kubectl apply --namespace=kube-public") == 1


def test_an_api_service_left_behind(lab):
    spec = {"group": "old.test", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec |= {"insecureSkipTLSVerify": True, "service": {"namespace": "default", "name": "old"}}
    api = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.old.test"}}
    lab.sh(
        "cp1",
        f"kubectl create service clusterip old --tcp 443; echo '{json.dumps(api | {'spec': spec})}' | kubectl apply -f -",
    )
    found = eventually(lambda: diagnosed(lab, "api-service-unavailable.cp1", "--no-probe")["findings"])
    assert [(f["code"], f["severity"]) for f in found] == [("api-service-unavailable", "warning")]
    lab.sh("cp1", "kubectl delete service old")
    (finding,) = diagnosed(lab, "api-service-left-behind.cp1", "--no-probe")["findings"]
    assert "delete apiservice/v1.old.test" in lab.json("doctor", "--fix", "--no-probe", expect=4)["error"]["message"]
    repaired(lab, finding["code"])


APPLICATIONS = """
kubectl create namespace shop; k() { kubectl -n shop "$@"; }
until k get serviceaccount default; do sleep 0.5; done
k create secret generic db --from-literal=password=Zq7hunter2Zq7
pod() { k run $1 --image IMAGE --overrides "{\\"spec\\": {\\"terminationGracePeriodSeconds\\": 0$2}}" --override-type strategic --command -- httpd -f -p 8080; }
pod web
pod key ', "containers": [{"name": "key", "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": "pass"}}}]}]'
pod disk ', "volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "data"}}]'
pod picky ', "nodeSelector": {"disk": "ssd"}'
k expose pod web --name right --port 80 --target-port 8080
k expose pod web --name port --port 80
k expose pod web --name labels --port 80 --selector run=wbe
echo '{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "closed"},
    "spec": {"podSelector": {"matchLabels": {"run": "web"}}, "policyTypes": ["Egress"]}}' | k apply -f -
k wait --for condition=Ready pod/web --timeout 90s
k create quota full --hard pods=4; until k get quota full | grep -q 4/4; do sleep 0.5; done
k create job batch --image IMAGE; until k get events | grep -q FailedCreate; do sleep 0.5; done
""".replace("IMAGE", PROBE_IMAGE)


def test_applications_give_warnings_and_only_when_asked(lab):
    lab.sh("cp1", APPLICATIONS)
    try:
        result = diagnosed(lab, "applications", "--no-probe", "--namespace", "shop")
        assert "Zq7hunter2Zq7" not in lab.inventory.with_name("report.json").read_text()
        assert lab.json("doctor", "--no-probe")["findings"] == [] and proven(lab.json("verify"))
    finally:
        lab.sh("cp1", "kubectl delete namespace shop --wait=false")
    told = {f["code"]: " ".join([f["summary"], *f["evidence"]]) for f in result["findings"]}
    assert result["ok"] and len(told) == 5
    assert "key pass, which the Secret db lacks" in told["app-setting-missing"]
    assert "claim data" in told["app-claim-unbound"]
    assert "shop/picky" in told["app-pod-not-placed"] and "shop/disk" not in told["app-pod-not-placed"]
    assert "refuses the pods of job shop/batch" in told["app-pod-not-placed"]
    services = told["app-service-leads-nowhere"]
    assert "run=wbe" in services and "shop/port sends to port 80" in services and "shop/right" not in services
    assert "closed" in told["app-policy-blocks"]
    assert "no namespace shpo" in lab.json("doctor", "--no-probe", "-n", "shpo", expect=2)["error"]["message"]
