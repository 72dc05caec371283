# For the scripts of checks.
service_ip() { kubectl --namespace "$1" get service "$2" -o jsonpath='{.spec.clusterIP}'; }
http() { # The arguments are curl's.
    status=$(curl --silent --output /dev/null --max-time 2 --write-out '%{http_code}' "$@") || true
    if [ "$status" = 000 ]; then echo "no answer"; else echo "HTTP $status"; fi
}
in_pod() { # In the namespace $1, run the script $3 in the newest running pod of those that $2 selects.
    pods=$(kubectl --namespace "$1" get pods --selector "$2" --field-selector status.phase=Running \
        --sort-by .metadata.creationTimestamp -o name)
    if [ -z "$pods" ]; then echo "no pod of it runs"; return; fi
    kubectl --namespace "$1" exec --quiet "$(echo "$pods" | tail -n 1)" -- sh -c "$3"
}
