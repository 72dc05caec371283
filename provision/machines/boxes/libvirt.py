"""A box for vagrant-libvirt: the image and the seed, as two qcow2 disks."""

import shutil
from pathlib import Path

from provision.machines.boxes.maker import DISK_GB, run_tool, write_seed
from provision.model.documents import Document
from provision.model.errors import InputError


class Libvirt:
    def __init__(self) -> None:
        if not shutil.which("qemu-img"):
            raise InputError(
                "A box for libvirt is made with `qemu-img`, which is not on your PATH. "
                "Install the package qemu-utils (Debian, Ubuntu) or qemu-img (Fedora, Arch)."
            )

    def fill(self, contents: Path, image: Path, scratch: Path) -> Document:
        system, seed = contents / "system.qcow2", contents / "seed.qcow2"
        shutil.copyfile(image, system)
        run_tool("qemu-img", "resize", "-f", "qcow2", system, f"{DISK_GB}G")
        write_seed(scratch / "seed.raw")
        run_tool("qemu-img", "convert", "-f", "raw", "-O", "qcow2", scratch / "seed.raw", seed)
        return {"disks": [{"path": system.name}, {"path": seed.name}]}
