# Make a Docker container of a sandbox node's disk look like a Vagrant box, then boot it as the sandbox does.
set -e
for file in /etc/hosts /etc/hostname /etc/resolv.conf; do # Docker's mounts cannot be replaced, as a file can.
    cat $file > /run/copy && umount $file && cat /run/copy > $file
done
printf '127.0.0.1 localhost\n127.0.1.1 %s\n' "$(hostname)" > /etc/hosts
echo "nameserver $MIRROR" > /etc/resolv.conf
find /sys/fs/cgroup -maxdepth 1 -type d -exec mountpoint -q {} \; -exec mount -o remount,bind,rw {} \;
[ -s /etc/machine-id.own ] || tr -d - < /proc/sys/kernel/random/uuid | tee /etc/machine-id.own > /etc/machine-id
systemctl mask systemd-networkd systemd-networkd-wait-online # Docker sets up the cards, so the wait would time out.
ssh-keygen -A
id vagrant || {
    useradd --create-home --shell /bin/bash vagrant
    echo 'vagrant ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/vagrant
    install -d -o vagrant -g vagrant -m 700 ~vagrant/.ssh
    install -o vagrant -g vagrant -m 600 /usr/local/lib/vagrant.pub ~vagrant/.ssh/authorized_keys
}
exec sh /usr/local/lib/sandbox-init "$@"
