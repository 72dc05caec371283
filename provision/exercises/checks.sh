# For the scripts of checks.
service_ip() { kubectl --namespace "$1" get service "$2" -o jsonpath='{.spec.clusterIP}'; }
http() { # The arguments are curl's.
    status=$(curl --silent --output /dev/null --max-time 2 --write-out '%{http_code}' "$@") || true
    if [ "$status" = 000 ]; then echo "no answer"; else echo "HTTP $status"; fi
}
