# Install or upgrade a release, and take that back if it fails. Each line that is printed starts with what it tells of.
take_input
before=$(revision); good=$(last_good)

# Helm says only that it waited in vain, and a failed hook may delete itself. So the new pods are watched from here.
k get pods -o jsonpath='{range .items[*]}{.metadata.uid}{"\n"}{end}' > "$work/old-pods"
marks='{.metadata.annotations.meta\.helm\.sh/release-name} {.metadata.annotations.helm\.sh/hook}'
k get deployments,statefulsets,daemonsets,cronjobs,jobs -o jsonpath="{range .items[*]}{.kind}/{.metadata.name} $marks;{end}" \
    | tr ';' '\n' | awk -v name="$NAME" '$2 != name && $NF !~ /^(pre|post)-/ { print $1 }' > "$work/others"
owner='{.metadata.ownerReferences[0].kind}/{.metadata.ownerReferences[0].name}'
line='{.metadata.name}|{.metadata.uid}|'$owner'|{.metadata.deletionTimestamp}|{.status}{"\n"}'
kubectl --namespace "$NAMESPACE" get pods --watch -o jsonpath="$line" > "$work/pods" 2> /dev/null &
started=$!
new_pods() { # The last state of each, before its deletion if it has gone. Not those of the namespace's other workloads.
    grep -vFf "$work/old-pods" "$work/pods" | awk -F '|' -v others="$work/others" '
        BEGIN { while ((getline workload < others) > 0) is_other[workload] }
        { top = $3; if (sub(/^ReplicaSet/, "Deployment", top) || sub(/^Job/, "CronJob", top)) sub(/-[^-]*$/, "", top) }
        !($3 in is_other || top in is_other) && $4 == "" && /}$/ { last[$1] = $0 }
        END { for (pod in last) print last[pod] }'
}
keep_logs() {
    for pod in $(new_pods | grep '"exitCode":[1-9]' | cut -d '|' -f 1); do
        [ -s "$work/log.$pod" ] || k logs "$pod" --all-containers --ignore-errors --tail 3 > "$work/log.$pod" 2> /dev/null || true
    done
}

"$HELM" upgrade --install "$NAME" "$work/chart.tgz" --namespace "$NAMESPACE" --create-namespace \
    --reset-values --values "$work/values.json" --labels "$LABELS" --server-side=true --force-conflicts \
    --wait --wait-for-jobs --timeout "${SECONDS_TO_WAIT}s" > /dev/null 2> "$work/said" &
helm=$!; started="$started $helm"
while kill -0 $helm 2> /dev/null; do
    sleep 0.3
    keep_logs
    if new_pods | grep -qE "$HOPELESS"; then kill $helm 2> /dev/null || true; break; fi
done
if wait $helm; then exit 0; fi

set +e
keep_logs
sed 's/^/helm /' "$work/said"
new_pods | sed 's/^/pod /'
(cd "$work" && grep -H . log.* 2> /dev/null) | sed 's/^log\./log /'
k get events --field-selector type=Warning --sort-by .lastTimestamp \
    -o jsonpath='{range .items[*]}event {.involvedObject.name}:{.reason}: {.message}{"\n"}{end}'

if [ "$(revision)" = "$before" ]; then
    echo "outcome untouched"
elif [ -n "$good" ]; then
    if roll_back "$good" > "$work/said" 2>&1; then echo "outcome rolled-back"; else echo "outcome not-rolled-back"; fi
    # A StatefulSet waits for its broken pod for ever, even once it has its old settings again.
    for pod in $(new_pods | grep '^[^|]*|[^|]*|StatefulSet/.*"ready":false' | cut -d '|' -f 1); do
        k delete pod "$pod" --wait=false > /dev/null
    done
elif [ -z "$before" ] && h uninstall "$NAME" --no-hooks --wait --timeout 1m > /dev/null; then
    echo "outcome removed"
else
    echo "outcome left"
fi
exit 1
