"""A Debian VM under QEMU's emulation. It stands on a sandbox's network, and so reaches nothing but the mirror."""

import subprocess
import sys
from contextlib import contextmanager, suppress

import yaml
from recorded import ROOT
from running import eventually

from provision import Lab, ProvisionError
from provision.machines.computer import CACHE, run, write_tree
from provision.machines.mirror.debian import BUILT
from provision.machines.mirror.repositories import DEBIAN
from provision.machines.sandbox.switch import MIRROR_ADDRESS
from provision.model.upstream import SANDBOX_MIRROR

NAME = "test-vm"
BOOT_SECONDS = 900

# With random addresses QEMU translates libc anew for each process, and scripts run some 45 times slower, not 17.
# An emulated CPU does not speculate, so it needs no mitigations.
FASTER_EMULATION = "norandmaps mitigations=off"
_KERNEL_ARGUMENTS = f"root=/dev/vda console=ttyS0 net.ifnames=0 {FASTER_EMULATION}"
_SWITCH = f"provision-{NAME}"
_PACKAGES = (
    "systemd systemd-sysv systemd-resolved systemd-timesyncd udev dbus openssh-server sudo iproute2 procps kmod "
    "iputils-ping linux-image-cloud-amd64 zstd "
    "python3 runc mmdebstrap"  # For the sandbox inside it.
)
_CARD = "[Match]\nName={}\n\n[Network]\nLinkLocalAddressing=no\nIPv6AcceptRA=no\nAddress={}/24\n"
_SET_UP = """\
useradd --create-home --shell /bin/bash lab
install -D -o lab /root/key.pub /home/lab/.ssh/authorized_keys
echo 'lab ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/lab
rm -f /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/*mmdebstrap*
ln -sf ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
systemctl enable systemd-networkd systemd-resolved ssh
systemctl mask apt-daily.timer apt-daily-upgrade.timer
"""


def in_place_of_the_node(sandbox):
    """An inventory for the VM, which takes the address of the sandbox's one node and makes none of its allowances."""
    machines = sandbox.as_own_machines("vm.yml")
    settings = yaml.safe_load(machines.inventory.read_text())
    settings["kubeadm"] = {"ClusterConfiguration": settings["kubeadm"]["ClusterConfiguration"]}  # etcd's true tag.
    machines.inventory.write_text(yaml.safe_dump(settings))
    sandbox.json("sandbox down", "cp1")
    run("ip", "-n", _SWITCH, "-batch", "-", stdin="tuntap add vm mode tap\nlink set vm master lab up\n")
    return machines


def build_disks(folder, machines):
    (host,) = Lab.load(machines.inventory).hosts()
    root = folder / "root"
    run("unshare", "--mount", "mmdebstrap", "--variant=minbase", f"--include={_PACKAGES}", "trixie", root)
    files = {
        "etc/hostname": "cp1\n",
        "etc/hosts": "127.0.0.1 localhost\n127.0.1.1 cp1\n",
        "etc/fstab": "/dev/vda / ext4 defaults 0 0\n/dev/vdb none swap sw 0 0\n",
        "etc/systemd/network/eth0.network": _CARD.format("eth0", "10.0.2.15")
        + f"Gateway=10.0.2.2\nDNS={MIRROR_ADDRESS}\n",
        "etc/systemd/network/eth1.network": _CARD.format("eth1", host.address),
        "etc/apt/sources.list": f"deb http://{SANDBOX_MIRROR}/debian ./\n",
        "etc/apt/trusted.gpg.d/sandbox.asc": (DEBIAN / "Release.key").read_text(),
        "root/key.pub": host.key.with_suffix(".pub").read_text(),
        "usr/local/bin/provision": '#!/bin/sh\nPYTHONPATH=/opt/provision exec python3 -m provision "$@"\n',
    }
    write_tree(root, files)
    run("chroot", root, "sh", "-es", stdin=_SET_UP)
    _add_provision(root)
    for name in ("vmlinuz", "initrd.img"):
        run("cp", root / name, folder)
    run("mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk", "16G")
    run("rm", "-rf", root)
    run("truncate", "--size=1G", folder / "swap")
    run("mkswap", folder / "swap")


def _add_provision(root):
    """With this computer's cache, since the VM can download nothing."""
    python = run("chroot", root, "python3", "--version").split()[1]
    pip = (sys.executable, "-m", "pip", "install", "--only-binary=:all:", f"--python-version={python}")
    run(*pip, "--no-compile", f"--target={root}/opt/provision", ROOT)
    run("chroot", root, "python3", "-m", "compileall", "-q", "/opt/provision")
    (cache := root / CACHE.relative_to("/")).mkdir()
    run("cp", "-a", BUILT, cache)


@contextmanager
def booted(folder, machines):
    """What the VM writes is dropped when it ends."""
    command = [
        *("nsenter", f"--net=/run/netns/{_SWITCH}", "qemu-system-x86_64", "-nodefaults", "-display", "none"),
        *("-accel", "tcg,thread=multi", "-cpu", "Nehalem", "-smp", "2", "-m", "3072", "-device", "virtio-rng"),
        *("-kernel", "vmlinuz", "-initrd", "initrd.img", "-append", _KERNEL_ARGUMENTS),
        *("-snapshot", "-drive", "file=disk,format=raw,if=virtio", "-drive", "file=swap,format=raw,if=virtio"),
        *("-nic", "user,model=virtio-net-pci,ipv6=off", "-nic", "tap,model=virtio-net-pci,ifname=vm,script=no"),
        *("-serial", "file:console.log"),
    ]
    with subprocess.Popen(command, cwd=folder) as qemu:
        try:
            eventually(lambda: qemu.poll() is not None or boot_id(machines), BOOT_SECONDS)
            assert qemu.poll() is None
            yield machines
        finally:
            qemu.kill()


def boot_id(machines):
    """None until the VM has finished booting."""
    with suppress(ProvisionError):
        output = machines.attempt("cp1", "systemctl is-system-running --wait >&2; cat /proc/sys/kernel/random/boot_id")
        return output.text.strip() if output.complaint in ("running", "degraded") else None
    return None
