# A node's first process: fence off the kernel that it shares with the computer, then start systemd.
set -e
mount --make-rshared /
mkdir /dev/.sandbox

cover() { # Show a private file, with the content on standard input, in place of a kernel file.
    copy=$(mktemp -p /dev/.sandbox)
    cat > "$copy"
    chmod 644 "$copy"
    mount --bind "$copy" "$1"
}

# Only network settings belong to the node. The rest of /proc/sys is the computer's.
mount --bind /proc/sys /proc/sys
mount --make-private /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
# The kubelet insists on writing these.
for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    echo "$(cat /proc/sys/$setting)" | cover /proc/sys/$setting
done
stacking=/proc/sys/kernel/apparmor_restrict_unprivileged_unconfined # A node would try to turn it off.
[ ! -e $stacking ] || echo 0 | cover $stacking
cat /proc/sys/kernel/random/uuid | cover /proc/sys/kernel/random/boot_id
[ ! -e /proc/swaps ] || head -n 1 /proc/swaps | cover /proc/swaps
[ ! -e /proc/sysrq-trigger ] || cover /proc/sysrq-trigger < /dev/null
[ -z "$MEMORY_KB" ] || sed -E "s/^(MemTotal|MemFree|MemAvailable):.*/\1: $MEMORY_KB kB/" /proc/meminfo | cover /proc/meminfo
sed -n 's/^Cpus_allowed_list:[[:space:]]*//p' /proc/self/status | cover /sys/devices/system/cpu/online
ln -s null /dev/kmsg # The kubelet opens it.

# A new namespace inherits these from the computer; a new VM has forwarding off.
echo 0 > /proc/sys/net/ipv4/ip_forward

exec /sbin/init "$@"
