"""Ten clusters, each tuned in its own way. Tuning is no finding, and it outlasts the repair of a fault beside it."""
# ruff: noqa: E501

import pytest
from loop import diagnosed_then_repaired
from running import eventually, hand_built, proven, sandbox
from test_hand_built import build_by_hand
from test_unseen_faults import IN_SYSTEM, edited, public
from tuning import MANIFESTS

pytestmark = [pytest.mark.long, pytest.mark.faults]

INVENTORY = "cluster: {{name: test-tuned}}\nsandbox: {{images: '{images}'}}\ncontrol_planes: [cp1]\n"
KUBELET = "/var/lib/kubelet/config.yaml"
POLICY = '{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "None"}]}'
PATCH = '{"spec": {"containers": [{"name": "kube-scheduler", "resources": {"requests": {"cpu": "70m"}}}]}}'


def with_flags(program, *flags):
    """And wait until it runs with them."""
    lines = "".join(f"\\n    - {flag}" for flag in flags)
    wait = f"until pgrep -f '^{program} .*{flags[0]}' && kubectl get --raw /readyz; do sleep 1; done"
    return edited(program, f"s#^    - {program}$#&{lines}#") + f"\n{wait}"


def in_object(name, expression, namespace="kube-system"):
    return f"kubectl -n {namespace} get {name} -o yaml | sed '{expression}' | kubectl replace -f -"


def restarted(label, namespace="kube-system"):
    return f"kubectl -n {namespace} delete pods -l {label} --force"


def crashes(label, namespace="kube-system"):
    return f"kubectl -n {namespace} get pods -l {label} | grep -E 'Error|Crash'"


def in_kubelet(expression):
    return f"sed -i '{expression}' {KUBELET}; systemctl restart kubelet"


def rebuilt(lab, *options):
    assert proven(lab.json("up", "--rebuild", "--yes", "--no-save", *(options or ("--cni", "bridge"))))


def patched(lab):
    lab.put("cp1", "/root/patches/kube-scheduler.json", PATCH.encode())
    rebuilt(
        lab.variant(
            "patched.yml",
            "control_planes",
            "kubeadm: {InitConfiguration: {patches: {directory: /root/patches}}}\ncontrol_planes",
        )
    )


def by_hand(lab):
    lab.json("reset", "--yes", "--no-save")
    build_by_hand(lab)
    assert proven(lab.json("up", "--cni", "bridge"))


def upgraded(lab):
    rebuilt(lab, "--cni", "bridge", "--kubernetes", "1.33")
    assert proven(lab.json("upgrade", "--kubernetes", "1.34", "--no-save"))


def on_flannel(lab):
    hand_built("images")
    rebuilt(lab, "--cni", "flannel")


SCHEDULER_FLAG = (public("scheduler-flag-removed"), "grep -rq 'unknown flag' /var/log/pods/*scheduler*", "--address")
WRONG_DNS = (in_kubelet("s/10.96.0.10/10.96.0.53/"), "sleep 3", "clusterDNS")
# How it is built, the tuning, a command that succeeds while that lasts; the fault, its sign, and what has to be named.
CLUSTERS = {
    "audit-log": (rebuilt, f"echo '{POLICY}' > /etc/kubernetes/pki/policy\n" + with_flags("kube-apiserver", "--audit-policy-file=/etc/kubernetes/pki/policy", "--audit-log-path=-"), f"grep audit-policy {MANIFESTS}/*", edited("kube-apiserver", "/--etcd-servers/s/2379/2380/"), "pgrep -f 'etcd-servers=.*238[0]'", "--etcd-servers"),
    "oidc": (rebuilt, with_flags("kube-apiserver", "--oidc-client-id=kubernetes", "--oidc-issuer-url=https://127.0.0.1:9/realm"), f"grep oidc-issuer {MANIFESTS}/*", edited("kube-apiserver", "s/--allow-privileged/--allow-priviliged/"), "grep -rq 'unknown flag' /var/log/pods/*apiserver*", "--allow-priviliged"),
    "corefile": (rebuilt, in_object("configmap coredns", r"s/^\( *\)reload$/&\n\1hosts {\n\1   192.0.2.7 git.lab\n\1   fallthrough\n\1}/; s/cache [0-9]*/cache 7/"), f"{IN_SYSTEM} get configmap coredns -o yaml | grep git.lab", public("corefile-unknown-directive"), crashes("k8s-app=kube-dns"), "proxy"),
    "nftables": (rebuilt, in_object("configmap kube-proxy", 's/mode: .*/mode: nftables/') + f"; {restarted('k8s-app=kube-proxy')}", f"{IN_SYSTEM} get configmap kube-proxy -o yaml | grep 'mode: nftables'", in_object("configmap kube-proxy", "s#proxy/kubeconfig.conf#proxy/kube.conf#") + f"; {restarted('k8s-app=kube-proxy')}", crashes("k8s-app=kube-proxy"), "kubeconfig"),
    "reserved": (rebuilt, in_kubelet("$a kubeReserved: {memory: 64Mi, cpu: 50m}"), f"grep 64Mi {KUBELET}", *WRONG_DNS),
    "metrics": (rebuilt, with_flags("kube-controller-manager", "--terminated-pod-gc-threshold=50") + "\n" + edited("kube-controller-manager", "s/bind-address=127.0.0.1/bind-address=0.0.0.0/"), f"grep =0.0.0.0 {MANIFESTS}/kube-controller-manager.yaml", edited("kube-controller-manager", "s#private-key-file=.*#&x#"), "grep -rq sa.keyx /var/log/pods/*controller-manager*", "--service-account-private-key-file"),
    "patches": (patched, "true", f"grep 70m {MANIFESTS}/kube-scheduler.yaml", f"rm {MANIFESTS}/kube-scheduler.yaml", "! pgrep -f '^kube-scheduler '", "is missing"),
    "flannel": (on_flannel, in_object("configmap kube-flannel-cfg", 's/"vxlan"/"host-gw"/', "kube-flannel"), "kubectl -n kube-flannel get configmap kube-flannel-cfg -o yaml | grep host-gw", in_object("daemonset kube-flannel-ds", "s/--ip-masq/--ip-mask/", "kube-flannel"), crashes("app=flannel", "kube-flannel"), "--ip-mask"),
    "by-hand": (by_hand, "true", "kubectl get node student", *WRONG_DNS),
    "upgraded": (upgraded, "true", f"grep v1.34 {MANIFESTS}/kube-scheduler.yaml", *SCHEDULER_FLAG),
}  # fmt: skip


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    with sandbox(folder, INVENTORY.format(images=hand_built("images", or_else=folder))) as machines:
        yield machines


@pytest.mark.parametrize("name", CLUSTERS)
def test_tuning_is_no_finding_and_survives_a_repair(lab, name):
    build, tuning, lasts, fault, shows, key = CLUSTERS[name]
    build(lab)
    lab.sh("cp1", tuning)
    assert proven(lab.json("verify"))
    assert lab.json("doctor")["findings"] == []
    lab.sh("cp1", f"{lasts}\n{fault}")
    eventually(lambda: lab.attempt("cp1", shows).ok)
    first, result = diagnosed_then_repaired(lab, "manifest-misconfigured.cp1" if name == "flannel" else None)
    assert key in first["summary"], first
    assert (len(result.repaired), result.notes, result.findings) == (1, (), ())
    lab.sh("cp1", lasts)
