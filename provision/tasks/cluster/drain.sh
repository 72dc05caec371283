# Drain $NODE. Each word of $AHEAD is namespace,workload,pod, and each of $MOVING is namespace,workload.
each() { for entry in $2; do (IFS=,; set -- "$1" $entry; unset IFS; "$@"); done; }
# A workload that stays short is no reason to stop: its pods may have nowhere else to go.
wait_for() { $KUBECTL -n "$1" rollout status "$2" --timeout=120s || true; }
send_ahead() {
    if echo "{\"apiVersion\": \"policy/v1\", \"kind\": \"Eviction\", \"metadata\": {\"name\": \"$3\"}}" |
        $KUBECTL create --raw "/api/v1/namespaces/$1/pods/$3/eviction" -f -; then
        $KUBECTL -n "$1" wait --for=delete "pod/$3" --timeout=120s || true
        wait_for "$1" "$2"
    fi
}
patch() { $KUBECTL patch node "$NODE" -p "{\"metadata\": {\"labels\": {\"$DRAINED\": $1}}, \"spec\": {\"unschedulable\": $2}}"; }

cordoned=$($KUBECTL get node "$NODE" -o 'jsonpath={.spec.unschedulable}')
[ -n "$cordoned" ] || patch '""' true
each send_ahead "$AHEAD"
if ! $KUBECTL drain "$NODE" --ignore-daemonsets --delete-emptydir-data --force --timeout=300s \
    --skip-wait-for-delete-timeout=60; then
    ours=$($KUBECTL get nodes -l "$DRAINED" --field-selector "metadata.name=$NODE" -o name)
    [ -z "$ours" ] || patch null null
    exit 1
fi
each wait_for "$MOVING"
