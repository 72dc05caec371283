# dockerd, in namespaces of its own. The computer gains no service, socket, firewall rule or sysctl from it.
set -e
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /opt # containerd makes a folder there.
[ ! -d /sys/kernel/security ] || mount -t tmpfs tmpfs /sys/kernel/security # Or it would load an AppArmor profile.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
echo "{\"deprecated-key-path\": \"$DIRECTORY/key.json\"}" > /run/daemon.json
exec dockerd --config-file /run/daemon.json --data-root "$DIRECTORY/data" --host "$DOCKER_HOST" --group root \
    --iptables=false --oom-score-adjust 0 --cgroup-parent "$CGROUP" --exec-opt native.cgroupdriver=cgroupfs
