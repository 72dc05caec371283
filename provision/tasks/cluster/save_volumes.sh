# Copy the folders that standard input lists into $ARCHIVE. The pods that have them are held still meanwhile, so that
# a database finds its files as they were at one instant.
folders=$(cat)
writers() {
    echo "$folders" | sed 's#.*/#/#; s#.*#& \n&/#' | grep -lsFf - /proc/[0-9]*/mountinfo | sed 's/mountinfo$/cgroup/' |
        xargs -r grep -ls kubepods | cut -d / -f 3
}
containers() { for pid in $(writers); do readlink /proc/$pid/ns/mnt || true; done; }
held=
trap 'kill -CONT $held 2> /dev/null || true' EXIT
trap 'exit 1' HUP INT PIPE TERM
for _ in first "and what they forked meanwhile"; do
    held="$held $(writers)"
    # No trap runs if this script is killed outright, so systemd lets the pods go on when it ends.
    systemd-run --quiet --collect sh -c "tail --pid=$$ -f /dev/null; kill -CONT $(echo $held)"
    kill -STOP $held 2> /dev/null || true
done
held_containers=$(containers)
umask 077
echo "$folders" | sed 's/^/./' |
    tar --create --sparse --xattrs --numeric-owner --one-file-system --directory / --file "$ARCHIVE" --files-from -
if containers | grep -qvxF "$held_containers"; then # A liveness probe ends a pod that is held for too long.
    echo "A pod that has a volume restarted during the copy. Scale it down to 0, and save again." >&2
    exit 1
fi
kill -CONT $held 2> /dev/null || true
cd "${ARCHIVE%/*}"
sha256sum "${ARCHIVE##*/}" > "$ARCHIVE.sha256"
sync "$ARCHIVE" "$ARCHIVE.sha256"
