# Turn a fresh Debian system into the disk that every node starts from.
useradd --create-home --shell /bin/bash --uid 1000 lab
echo 'lab ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/lab
chmod 440 /etc/sudoers.d/lab
rm -f /etc/ssh/ssh_host_* /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/*mmdebstrap* /var/lib/dbus/machine-id
ln -sf ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
systemctl enable systemd-networkd systemd-resolved ssh

# These would act on the kernel or the devices that the node shares with the computer.
systemctl mask systemd-udevd.service systemd-modules-load.service systemd-binfmt.service systemd-firstboot.service \
    proc-sys-fs-binfmt_misc.automount proc-sys-fs-binfmt_misc.mount systemd-journald-audit.socket \
    systemd-pstore.service sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount \
    sys-fs-fuse-connections.mount dev-hugepages.mount console-getty.service getty@.service getty-static.service \
    fstrim.timer apt-daily.timer apt-daily-upgrade.timer
mkdir -p /etc/systemd/journald.conf.d
printf '[Journal]\nReadKMsg=no\nAudit=\nSystemMaxUse=200M\n' > /etc/systemd/journald.conf.d/sandbox.conf
