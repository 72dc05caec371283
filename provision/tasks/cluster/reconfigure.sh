# Change a node's components one by one. If one does not come back, every step so far is taken back.
# The input has a line for each new text: its name, and the text in base64. The last is named "end".
umask 077
work=$(mktemp -d /run/provision-reconfigure.XXXXXX)
while read -r name text; do echo "$text" | base64 -d > "$work/$name"; done
: > "$work/undo"
[ -s "$work/end" ] || { rm -r "$work"; echo "the input did not arrive whole" >&2; exit 1; }

k() { $KUBECTL --request-timeout=10s --namespace kube-system "$@" < /dev/null; }
on_failure() { echo "$*" >> "$work/undo"; }
finish() {
    if [ $? != 0 ]; then
        trap '' TERM
        tac "$work/undo" > "$work/steps"; outcome="The old settings are back."
        while read -r step; do
            (eval "$step") < /dev/null > /dev/null 2>&1 || outcome="The old settings are back, but not all works again."
        done < "$work/steps"
        echo "$outcome" >&2
        rm -rf "$work"; exit 1
    fi
    rm -rf "$work"
}
trap finish EXIT

# Repeat a check until it has held for so many seconds on end. Its status 2 means that waiting is in vain.
steady() {
    seconds=$1; shift; since=; deadline=$(($(date +%s) + PATIENCE))
    while now=$(date +%s); [ $now -lt $deadline ]; do
        if "$@" 2> /dev/null; then since=${since:-$now}; else [ $? != 2 ] || return 1; since=; fi
        [ -z "$since" ] || [ $((now - since)) -lt $seconds ] || return 0
        sleep 1
    done
    return 1
}

# The kubelet would take a temporary file for a static pod, unless its name starts with a dot.
put() { target=$(readlink -m "$2"); cp -p "$1" "${target%/*}/.provision-new" && mv -f "${target%/*}/.provision-new" "$target"; }
keep() { kept=$(mktemp "$work/old.XXXXXX"); cp -p "$1" "$kept"; back_up "$1"; on_failure put "$kept" "$1"; }
replace() { keep "$2"; chmod --reference="$2" "$work/$1"; put "$work/$1" "$2"; }

renew_certificate() { # NAME. The API server and etcd notice new certificates by themselves.
    base=/etc/kubernetes/pki/$(echo "$1" | sed 's#^etcd-#etcd/#')
    keep "$base.crt"; keep "$base.key"; rm "$base.crt" "$base.key"
    kubeadm init phase certs "$1" --config "$work/config"
}

pod_state() { k get pod "$1-$NODE" -o 'jsonpath={.metadata.annotations.kubernetes\.io/config\.hash} {.status.conditions[?(@.type=="Ready")].status}'; }
new_logs() { find /var/log/pods/kube-system_"$1-$NODE"_* -name '*.log' -newer "$work/begun" ! -path "*_$2/*"; }
new_pod_runs() { # NAME OLD-HASH. Each start has a log of its own, so three of them mean a crash loop.
    new_logs "$1" "$2" >> "$work/$1.starts"
    [ "$(sort -u "$work/$1.starts" | wc -l)" -lt 3 ] || return 2
    state=$(pod_state "$1") && [ "${state#* }" = True ] && [ "${state% *}" != "$2" ]
}
old_pod_runs() { [ "$(pod_state "$1")" = "$2 True" ]; }
has_hash() { state=$(pod_state "$1") && [ -n "${state% *}" ]; }
change_static_pod() { # NAME SECONDS
    steady 0 has_hash "$1" || { echo "The API server does not know $1 on this node." >&2; exit 1; }
    hash=${state% *}
    on_failure steady 3 old_pod_runs "$1" "$hash"
    touch "$work/begun"
    replace "$1.yaml" "/etc/kubernetes/manifests/$1.yaml"
    steady "$2" new_pod_runs "$1" "$hash" && return
    echo "$1 did not come back with the new settings." >&2
    new_logs "$1" "$hash" | sort -V | tail -n 1 | xargs -r tail -n 3 | cut -c 1-400 >&2
    exit 1
}

kubelet_pid() { systemctl show --property=MainPID --value kubelet; }
lease() {
    server=$(sed -n 's/^ *server: //p' /etc/kubernetes/kubelet.conf)
    curl -fsS --noproxy '*' -m 10 --cacert /etc/kubernetes/pki/ca.crt --cert /var/lib/kubelet/pki/kubelet-client-current.pem \
        "$server/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/$NODE" | grep -o '"renewTime": *"[^"]*'
}
kubelet_reports() {
    [ "$pid" != 0 ] && [ "$(kubelet_pid)" = "$pid" ] || return 2
    renewed=$(lease) && [ "$renewed" != "$last_renewed" ]
}
restart_kubelet() {
    started=$(date +%s)
    systemctl restart kubelet; pid=$(kubelet_pid); last_renewed=$(lease 2> /dev/null || true)
    steady 5 kubelet_reports && return
    echo "The kubelet did not come back with the new settings." >&2
    journalctl -u kubelet -o cat --since "@$started" | grep -E '^[EF][0-9]|[Ee]rror' | tail -n 3 | cut -c 1-400 >&2
    exit 1
}

store() { # CONFIGMAP. Its new text is a patch of that name.
    k get configmap "$1" -o 'jsonpath={"{\"data\":"}{.data}{"}"}' > "$work/$1.old"
    on_failure k patch configmap "$1" --patch-file "$work/$1.old"
    k patch configmap "$1" --patch-file "$work/$1"
}

proxy_on() { node=$1; shift; k "$@" -l k8s-app=kube-proxy --field-selector "spec.nodeName=$node"; }
proxy_runs() { # kube-proxy has no readiness probe, so only a restart shows that it fails.
    case $(proxy_on "$1" get pods -o 'jsonpath={.items[*].status.containerStatuses[0].restartCount} {.items[*].status.containerStatuses[0].ready}') in
    '0 true') ;; [1-9]*) return 2 ;; *) return 1 ;;
    esac
}
restart_proxy() {
    proxy_on "$1" delete pods --request-timeout=0 --timeout="${PATIENCE}s"
    steady 5 proxy_runs "$1" && return
    echo "kube-proxy did not come back on $1 with the new settings." >&2
    k logs --tail=3 "$(proxy_on "$1" get pods -o name)" >&2
    exit 1
}
restart_proxies() { for each in $(cat "$work/proxies"); do restart_proxy "$each"; done; }
change_proxies() {
    : > "$work/proxies"; on_failure restart_proxies
    store kube-proxy
    for each in "$@"; do echo "$each" >> "$work/proxies"; restart_proxy "$each"; done
}

set_image() { # WORKLOAD IMAGE
    on_failure k set image "$1" "'*=$(k get "$1" -o 'jsonpath={.spec.template.spec.containers[0].image}')'"
    k set image "$1" "*=$2"
    k rollout status "$1" --request-timeout=0 --timeout="${PATIENCE}s" >&2
}
