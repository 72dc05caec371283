# Take Kubernetes off a host, whatever state it is in. Nothing here needs the API server.
if [ -n "$(mounts_below /etc/kubernetes/pki)$(mounts_below /etc/kubernetes/manifests)" ]; then
    echo "Something is mounted inside /etc/kubernetes, and kubeadm would delete through it. Unmount it first." >&2
    exit 1
fi
systemctl stop kubelet 2> /dev/null || true

# Stopping a pod asks its network to let go of it, which fails or hangs once the API server has gone. Until the
# pods are gone, the first config is one that always agrees.
trap 'rm -f $FIRST_CONFIG' EXIT
trap 'exit 1' HUP INT PIPE TERM
mkdir -p /etc/cni/net.d
echo "$PLACEHOLDER_TEXT" > $FIRST_CONFIG
systemctl start $RUNTIME_SERVICES 2> /dev/null || true
# CRI-O would go by the config that each pod started with. These two networks ask the API server.
[ "$RUNTIME_SERVICES" != crio ] || rm -f /var/lib/cni/results/k8s-pod-network-* /var/lib/cni/results/cilium-*

# Volumes. Detached here, because kubeadm empties this folder even when it could not unmount them.
kubelet=$(readlink -m /var/lib/kubelet)
mounts_below "$kubelet" | sort -r | while IFS= read -r point; do umount --lazy "$point" || true; done
[ -z "$(mounts_below "$kubelet")" ] || { echo "Cannot unmount: $(mounts_below "$kubelet")" >&2; exit 1; }

# kubeadm would kill one pod after another. A cluster inside a container, as kind makes, has shims that are not ours.
shims=$(pgrep -d , --ns $$ --nslist pid -f '^[^ ]*containerd-shim.* -namespace k8s.io .*-address /run/containerd/') &&
    pkill -KILL -P "$shims" || true

# With no kubeconfig it does not wait for the API. Its exit status says little, so the facts are read again later.
socket=$(cat "$kubelet"/*.env "$kubelet"/*.yaml 2> /dev/null | grep -o 'unix://[^ "]*\.sock' | head -n 1)
if command -v kubeadm > /dev/null; then
    timeout 300 kubeadm reset --force --cri-socket "${socket:-$CRI_SOCKET}" --kubeconfig /nonexistent \
        --skip-phases remove-etcd-member || true
fi

# Before 1.32, kubeadm leaves the containers running where crictl is missing.
containers=$(ctr --namespace k8s.io containers list --quiet 2> /dev/null || true)
if [ -n "$containers" ]; then
    for id in $containers; do ctr --namespace k8s.io tasks delete --force "$id" > /dev/null 2>&1 & done
    wait
    ctr --namespace k8s.io containers delete $containers || true
    systemctl restart containerd # It remembers pods that were deleted behind its back.
fi
if [ "$RUNTIME_SERVICES" = "docker cri-docker" ]; then # The label spares the containers that are not pods.
    docker ps --all --quiet --filter label=io.kubernetes.docker.type | xargs -r docker rm --force --volumes || true
    rm -f /var/lib/cri-dockerd/sandbox/*
fi

for path in "$ETCD_DIRECTORY/member" /var/lib/etcd/member /etc/kubernetes/*.conf /etc/kubernetes/pki/* \
    /etc/kubernetes/pki/.provision-unfinished /etc/kubernetes/manifests/* /etc/kubernetes/tmp "$kubelet"/* \
    /var/lib/provision/upgrading.json /var/lib/provision/overrides.json /var/lib/provision/exercises \
    /var/log/pods/* /var/log/containers/*; do
    remove "$path"
done
