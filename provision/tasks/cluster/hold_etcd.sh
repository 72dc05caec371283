# etcd recovers whole from its files as they are at any one instant, as after a power cut. So it is held still for a
# copy, which needs neither a working etcd nor a program that the node lacks.
command -v pgrep > /dev/null || { echo "Install pgrep (procps): without it, etcd cannot be held still." >&2; exit 1; }
running() { pgrep -x etcd || true; }
hold() {
    for pid in $(running); do
        kill -STOP "$pid"
        timeout 60 sh -c "while grep -qs '^State:.[RSD]' /proc/$pid/task/*/status; do sleep 0.01; done"
    done
}
release() { pkill -CONT -x etcd || true; }
copy_held() {
    held=$(running)
    cp -a --sparse=always "$ETCD_DIRECTORY/member" "$1"
    for pid in $(running); do
        grep -qs '^State:.[TtZ]' "/proc/$pid/status" || held=lost
    done
    [ "$(running)" = "$held" ] || { echo "etcd started while its files were being copied" >&2; exit 1; }
    release
}
