# What the scripts that run Helm share.
export KUBECONFIG KUBERC=off
h() { "$HELM" --namespace "$NAMESPACE" "$@"; }
k() { kubectl --namespace "$NAMESPACE" "$@"; }

# The values are the input's first line, and the chart is the rest. /run is in memory, so no value reaches the disk.
take_input() {
    work=$(mktemp -d /run/provision-helm.XXXXXX); trap 'kill $started 2> /dev/null || true; rm -rf "$work"' EXIT
    cat > "$work/input"
    head -n 1 "$work/input" > "$work/values.json"
    tail -n +2 "$work/input" | base64 -d > "$work/chart.tgz"
}

revision() { # The latest, of those whose labels fit $1 too.
    numbers=$(k get secrets -l "owner=helm,name=$NAME$1" -o jsonpath='{.items[*].metadata.labels.version}') || return
    printf '%s\n' $numbers | sort -n | tail -n 1
}
last_good() { revision ',status in (deployed,superseded)'; }

roll_back() { # To the revision $1. A hook that fails must not keep it from there.
    set -- rollback "$NAME" "$1" --server-side=true --force-conflicts
    h "$@" --timeout 2m || h "$@" --no-hooks
}

# Helm refuses to touch a release whose last operation never ended. This deletes nothing that was meant to stay.
end_the_unfinished() {
    if pgrep -x helm > /dev/null; then echo "A helm is at work on this host. Let it end, and run this again."; exit 1; fi
    latest=$(revision)
    if [ "$(revision ,status=uninstalling)" = "$latest" ]; then
        h uninstall "$NAME" --no-hooks --ignore-not-found
    else
        good=$(last_good)
        roll_back "${good:-$latest}"
    fi
}
