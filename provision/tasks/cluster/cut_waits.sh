# Cut two waits short while a new, restored or booted node starts. It runs in the background, and nothing depends on it.
for _ in $(seq 30); do
    sleep 0.5
    # A pod that calls the API's Service before kube-proxy is up would keep that dead path until it gives up.
    conntrack -D -p tcp --state SYN_SENT --orig-port-dst 443
    # The old leaders are gone, and their successors would wait 15 s for them.
    [ -z "$KUBECTL" ] || ! $KUBECTL -n kube-system --request-timeout=2s delete --ignore-not-found --wait=false \
        leases.coordination.k8s.io kube-controller-manager kube-scheduler || KUBECTL=
done > /dev/null 2>&1
