# Run a command in the toolbox. The caller made a mount namespace, so these mounts end with the command.
set -e
root=$1 cache=$2 state=$3 folder=$4
shift 4
for shared in /dev "$cache" "$state"; do
    mkdir -p "$shared" "$root$shared"
    mount --bind "$shared" "$root$shared"
done
[ -z "$folder" ] || mount --bind -o ro "$folder" "$root/mnt"
[ ! -e /etc/resolv.conf ] || mount --bind -o ro /etc/resolv.conf "$root/etc/resolv.conf"
mount -t proc proc "$root/proc"
mount -t tmpfs tmpfs "$root/run"
mount -t tmpfs tmpfs "$root/tmp"
exec chroot "$root" env -u TMPDIR LC_ALL=C HOME=/root PATH=/usr/sbin:/usr/bin "$@"
