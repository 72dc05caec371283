#!/bin/sh
# What a tutorial has you type, one command after another: `tutorial.sh prepare|reset|init|finish ...`.
# It runs in the folder that machines.py fills. Each host has one open connection, as it would have one terminal.
set -eu
. ./settings.env
NODES="cp1 w1 w2"

on() { ssh -F ssh_config "$1" sudo sh -e; }
put() { ssh -F ssh_config "$1" "sudo install -D -m 644 /dev/stdin $2"; }
kubectl() { ssh -F ssh_config cp1 sudo kubectl --kubeconfig /etc/kubernetes/admin.conf "$@"; }
address_of() { ssh -F ssh_config -G "$1" | sed -n 's/^hostname //p'; }

prepare() {
    for node in $NODES; do
        put $node /etc/containerd/certs.d/_default/hosts.toml < hosts.toml
        on $node <<END
printf 'net.ipv4.ip_forward = 1\nnet.bridge.bridge-nf-call-iptables = 1\n' > /etc/sysctl.d/k8s.conf
sysctl --load /etc/sysctl.d/k8s.conf
export DEBIAN_FRONTEND=noninteractive
apt-get update < /dev/null
apt-get install -y --no-install-recommends containerd curl ca-certificates iptables conntrack < /dev/null
curl -fsSL -o /etc/apt/keyrings/kubernetes.asc ${REPOSITORY}Release.key
echo 'deb [signed-by=/etc/apt/keyrings/kubernetes.asc] $REPOSITORY /' > /etc/apt/sources.list.d/kubernetes.list
apt-get update < /dev/null
apt-get install -y --no-install-recommends kubelet kubeadm kubectl kubernetes-cni < /dev/null
apt-mark hold kubelet kubeadm kubectl
echo KUBELET_EXTRA_ARGS=--node-ip=$(address_of $node) > /etc/default/kubelet
END
        put $node /etc/containerd/config.toml < containerd.toml
        echo 'systemctl restart containerd; systemctl enable kubelet' | on $node
    done
    put cp1 /root/kubeadm.yaml < kubeadm.yaml
}

reset() {
    for node in w1 w2 cp1; do
        on $node <<'END'
kubeadm reset --force
rm -f /etc/cni/net.d/*
ip link delete cni0 || true
ip route flush root 10.244.0.0/16
iptables -F; iptables -t nat -F; iptables -t mangle -F; iptables -X
END
    done
}

init() {
    echo 'kubeadm init --config /root/kubeadm.yaml' | on cp1
}

finish() {
    kubectl apply -f - < coredns.yml
    join=$(echo 'kubeadm token create --print-join-command' | on cp1)
    for node in w1 w2; do
        echo "$join --ignore-preflight-errors SystemVerification" | on $node
    done
    kubectl wait nodes --all --for 'jsonpath={.spec.podCIDR}' --timeout 5m
    ranges=$(kubectl get nodes --no-headers -o custom-columns=:.metadata.name,:.spec.podCIDR)
    for node in $NODES; do
        echo "$ranges" | while read -r other range; do
            if [ $other = $node ]; then
                sed "s|POD_RANGE|$range|" bridge.conflist | put $node /etc/cni/net.d/10-bridge.conflist
            else
                echo "ip route replace $range via $(address_of $other)" | on $node
            fi
        done
    done
    kubectl wait nodes --all --for condition=Ready --timeout 5m
    kubectl wait pods --all --namespace kube-system --for condition=Ready --timeout 5m
}

for step; do "$step"; done
