# Copy a node's part of the cluster into $TARGET. The caller renames it once every node has its part.
umask 077
rm -rf "$TARGET"
mkdir -p "$TARGET"
chmod 700 "$(dirname "$TARGET")"
frozen=
trap 'status=$?; [ -z "$frozen" ] || kill -CONT $frozen; [ $status = 0 ] || rm -rf "$TARGET"' EXIT
trap 'exit 1' HUP INT PIPE TERM

cd /
for path in $FILES; do [ ! -e "$path" ] || echo ".$path"; done | tar --create --file "$TARGET/files.tar" --files-from -
# Through links here, since a reset deletes through them. The kubelet's own links have to stay links.
[ ! -e /etc/kubernetes ] ||
    tar --append --dereference --exclude ./etc/kubernetes/tmp --file "$TARGET/files.tar" ./etc/kubernetes
gzip "$TARGET/files.tar"

if [ -n "$ETCD_DIRECTORY" ]; then
    # etcd recovers whole from its files as they are at any one instant, as after a power cut. So it is held still
    # for the copy, which needs neither a working etcd nor a program that the node lacks.
    running() { pgrep -x etcd || true; }
    frozen=$(running)
    for pid in $frozen; do
        kill -STOP "$pid"
        timeout 60 sh -c "while grep -qs '^State:.[RSD]' /proc/$pid/task/*/status; do sleep 0.01; done"
    done
    cp -a --sparse=always "$ETCD_DIRECTORY/member" "$TARGET/member"
    [ "$(running)" = "$frozen" ] || { echo "etcd started while its files were being copied" >&2; exit 1; }
    [ -z "$frozen" ] || kill -CONT $frozen
    frozen=
    tar --create --sparse --use-compress-program 'gzip -1' --file "$TARGET/etcd.tar.gz" --directory "$TARGET" member
    rm -rf "$TARGET/member"
fi
cat > "$TARGET/save.json"
[ -s "$TARGET/save.json" ]
sync "$TARGET"/*
