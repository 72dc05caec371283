"""A stand-in for Ubuntu's cloud image, from Debian's packages.

Like the real one it is a compressed, partitioned qcow2 with its own boot loader, cloud-init and netplan. It has no
user, host keys or machine-id, and too little room for a cluster. Unlike the real one, it has swap.
"""

import hashlib

from virtual_machine import FASTER_EMULATION

from provision.machines.computer import run, write_tree
from provision.machines.mirror.repositories import DEBIAN
from provision.model.upstream import BOX_SOURCES, CLOUD_IMAGES, SANDBOX_MIRROR

SWAP = "/dev/vda1"
_SWAP_MB, _ROOT_MB = 256, 1200
_PACKAGES = (
    "systemd systemd-sysv systemd-resolved systemd-timesyncd udev dbus openssh-server sudo iproute2 procps kmod "
    "iputils-ping linux-image-cloud-amd64 zstd cloud-init cloud-guest-utils netplan.io e2fsprogs fdisk grub-pc-bin"
)
_CLOUD_INIT = """\
datasource_list: [NoCloud, None]
apt: {preserve_sources_list: true}
"""
_GRUB = f"""\
linux /vmlinuz root=LABEL=cloudimg-rootfs console=ttyS0 {FASTER_EMULATION}
initrd /initrd.img
boot
"""
_SET_UP = """\
rm -f /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/*mmdebstrap* /etc/ssh/ssh_host_* /var/lib/dbus/machine-id
: > /etc/machine-id
ln -sf ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
systemctl enable systemd-networkd systemd-resolved ssh
systemctl mask apt-daily.timer apt-daily-upgrade.timer
grub-mkimage --format i386-pc --prefix '(hd0,msdos2)/boot/grub' --output /boot/grub/core.img \\
    biosdisk part_msdos ext2 linux normal boot
"""


def publish_cloud_image(site, scratch):
    """At Ubuntu's paths below `site`, with its checksum."""
    source = BOX_SOURCES["libvirt", "amd64"]
    image, sums = (site / url.removeprefix(f"{CLOUD_IMAGES}/") for url in (source.url, source.sums_url))
    image.parent.mkdir(parents=True)
    root, disk = scratch / "root", scratch / "disk"
    _install(root)
    _write_disk(root, disk)
    run("qemu-img", "convert", "-c", "-f", "raw", "-O", "qcow2", disk, image)
    run("rm", "-rf", root, disk)
    sums.write_text(f"{hashlib.sha256(image.read_bytes()).hexdigest()} *{image.name}\n")


def _install(root):
    options = ("--variant=minbase", "--dpkgopt=force-unsafe-io", f"--include={_PACKAGES}")
    run("unshare", "--mount", "mmdebstrap", *options, "trixie", root)
    files = {
        "boot/grub/grub.cfg": _GRUB,
        "etc/hostname": "debian\n",
        "etc/hosts": "127.0.0.1 localhost\n",
        "etc/fstab": f"LABEL=cloudimg-rootfs / ext4 defaults 0 1\n{SWAP} none swap sw 0 0\n",
        "etc/cloud/cloud.cfg.d/90_stand_in.cfg": _CLOUD_INIT,
        "etc/apt/sources.list": f"deb http://{SANDBOX_MIRROR}/debian ./\n",
        "etc/apt/trusted.gpg.d/sandbox.asc": (DEBIAN / "Release.key").read_text(),
    }
    write_tree(root, files)
    run("chroot", root, "sh", "-es", stdin=_SET_UP)


def _write_disk(root, disk):
    """With no loop device: each part is written at its place in the file."""
    root_at = 1 + _SWAP_MB
    run("truncate", f"--size={root_at + _ROOT_MB}M", disk)
    run("sfdisk", disk, stdin=f"label: dos\n1MiB,{_SWAP_MB}MiB,S\n{root_at}MiB,,L,*\n")
    file_system = ("-t", "ext4", "-L", "cloudimg-rootfs", "-E", f"offset={root_at * 2**20}")
    run("mke2fs", "-q", "-F", *file_system, "-d", root, disk, f"{_ROOT_MB}M")
    swap = root / "swap"
    run("truncate", f"--size={_SWAP_MB}M", swap)
    run("mkswap", swap)
    parts = {
        0: (root / "usr/lib/grub/i386-pc/boot.img").read_bytes()[:440],  # The partition table follows.
        512: (root / "boot/grub/core.img").read_bytes(),
        2**20: swap.read_bytes()[:4096],
    }
    with disk.open("r+b") as file:
        for offset, content in parts.items():
            file.seek(offset)
            file.write(content)
