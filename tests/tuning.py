"""What people change on purpose on a cluster of cp1 and w1. None of it is a fault, and no repair may touch it."""

from running import eventually, proven

MANIFESTS = "/etc/kubernetes/manifests"
TUNE = {
    "cp1": rf"""
mkdir -p /etc/kubernetes/pki/audit
echo '{{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{{"level": "None"}}]}}' > /etc/kubernetes/pki/audit/policy
kubectl -n kube-system get configmap coredns -o yaml |
    sed 's/^\( *\)reload$/&\n\1log . {{\n\1   class error\n\1}}/; s/cache [0-9]*/cache 7/' | kubectl replace -f -
kubectl -n kube-system scale deployment coredns --replicas 1
put() {{ sed "$2" {MANIFESTS}/$1.yaml > /root/new; cat /root/new > {MANIFESTS}/$1.yaml; }}
put kube-scheduler 's/^    - kube-scheduler$/&\n    # for the profiler\n    - --profiling=false/'
put kube-controller-manager 's/--bind-address=127.0.0.1/--bind-address=0.0.0.0/'
put kube-apiserver 's#^    - kube-apiserver$#&\n    - --audit-policy-file=/etc/kubernetes/pki/audit/policy\n    - --audit-log-path=-\n    - --oidc-issuer-url=https://127.0.0.1:9/realm\n    - --oidc-client-id=kubernetes#'
""",  # noqa: E501
    "w1": "printf 'kubeReserved:\\n  memory: 64Mi\\n' >> /var/lib/kubelet/config.yaml; systemctl restart kubelet",
}
SIGNS = {
    "cp1": (
        "--profiling=false",
        "# for the profiler",
        "=0.0.0.0",
        "--audit-policy",
        "--oidc-issuer",
        "cache 7",
        "log .",
    ),
    "w1": ("memory: 64Mi",),
}


def is_tuned(lab):
    corefile = lab.get("-n kube-system configmap coredns")["data"]["Corefile"]
    texts = {host: corefile + lab.sh(host, f"cat /var/lib/kubelet/config.yaml {MANIFESTS}/* || true") for host in SIGNS}
    return all(sign in texts[host] for host, signs in SIGNS.items() for sign in signs)


def tuned(lab):
    assert proven(lab.json("up"))
    for host in ("w1", "cp1"):
        lab.sh(host, TUNE[host])
    eventually(lambda: lab.attempt("cp1", "pgrep -f '^kube-apiserver.*oidc' && kubectl get --raw /readyz").ok, 180)
    assert proven(lab.json("verify")) and is_tuned(lab)
    return lab
