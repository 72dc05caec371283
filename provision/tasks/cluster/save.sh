# Copy a node's part of the cluster into $TARGET. The caller renames it once every node has its part.
umask 077
rm -rf "$TARGET"
mkdir -p "$TARGET"
chmod 700 "$(dirname "$TARGET")"
trap 'status=$?; release; [ $status = 0 ] || rm -rf "$TARGET"' EXIT
trap 'exit 1' HUP INT PIPE TERM

cd /
existing() { for path in "$@"; do [ ! -e "$path" ] && [ ! -L "$path" ] || echo ".$path"; done; }
existing $SETTINGS | tar --create --gzip --file "$TARGET/settings.tar.gz" --files-from -
existing $FILES | tar --create --file "$TARGET/files.tar" --files-from -
# Through links here, since a reset deletes through them. The kubelet's own links have to stay links.
[ ! -e /etc/kubernetes ] ||
    tar --append --dereference --exclude ./etc/kubernetes/tmp --file "$TARGET/files.tar" ./etc/kubernetes
gzip "$TARGET/files.tar"

if [ -n "$ETCD_DIRECTORY" ]; then
    if [ -n "$ETCD_COPY" ]; then mv "$ETCD_COPY" "$TARGET/member"; else hold; copy_held "$TARGET/member"; fi
    tar --create --sparse --use-compress-program 'gzip -1' --file "$TARGET/etcd.tar.gz" --directory "$TARGET" member
    rm -rf "$TARGET/member"
fi
cat > "$TARGET/save.json"
[ -s "$TARGET/save.json" ]
sync "$TARGET"/*
