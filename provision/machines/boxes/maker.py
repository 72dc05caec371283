"""Turn a cloud image into a box for libvirt or VirtualBox, with their own tools and a disk that lets Vagrant in."""

import os
import shutil
import subprocess
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from string import Template
from typing import Protocol
from uuid import uuid4

import yaml
from pycdlib.pycdlib import PyCdlib

from provision.model.documents import Document
from provision.model.errors import InputError, TaskError
from provision.model.version import Version

DISK_GB = 40  # A disk takes only the space that its machine has written.
# Every box accepts these published keys. At the first login Vagrant replaces them with one for that machine.
VAGRANT_KEYS = (
    "ssh-rsa AAAAB3NzaC1yc2EAAAABIwAAAQEA6NF8iallvQVp22WDkTkyrtvp9eWW6A8YVr+kz4TjGYe7gHzIw+niNltGEFHzD8+v1I2YJ6oXev"
    "ct1YeS0o9HZyN1Q9qgCgzUFtdOKLv6IedplqoPkcmF0aYet2PkEDo3MlTBckFXPITAMzF8dJSIFo9D8HfdOV0IAdx4O7PtixWKn5y2hMNG0zQP"
    "yUecp4pzC6kivAIhyfHilFR61RGL+GPXQ2MWZWFYbAGjyiYJnAmCP3NOTd0jMZEnDkbUvxhMmBYSdETk1rRgm+R4LOzFUGaHqHDLKLX+FIPKcF"
    "96hrucXzcWyLbIbEgE98OHlnVYCzRdK8jlqm8tehUc9c9WhQ== vagrant insecure public key",
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIN1YdxBpNlzxDqfJyw/QKow1F+wvG9hXGoqiysfJOn5Y vagrant insecure public key",
)
_USER_DATA = {
    "users": [
        {
            "name": "vagrant",
            "shell": "/bin/bash",
            "sudo": "ALL=(ALL) NOPASSWD:ALL",
            "ssh_authorized_keys": list(VAGRANT_KEYS),
        }
    ],
    # Vagrant names the machine, and cloud-init must not undo that at a later boot.
    "preserve_hostname": True,
    "manage_etc_hosts": False,
}
# The image has never booted, so each machine makes its own machine-id and host keys, and grows into its disk.
# The id stays the same from then on, so cloud-init does none of that twice.
_META_DATA = {"instance-id": "vagrant"}
SEED_BYTES = 10 * 2**20  # Much less does not make a valid VMDK.
# Written by hand, since `VBoxManage export` cannot export an Arm machine before 7.1.6.
_DESCRIPTION = Path(__file__).with_name("arm.ovf")
_FOR_IMPORT = ("--format", "VMDK", "--variant", "Stream")


class Maker(Protocol):
    def fill(self, contents: Path, image: Path, scratch: Path) -> Document:
        """Write the box's files in `contents`, and return what its metadata.json needs. The image is only read."""


def run_tool(*command: str | Path) -> str:
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        said = (done.stderr or done.stdout).strip()
        raise TaskError(f"Cannot make the box: `{Path(command[0]).name} {command[1]}` failed.\n{said}")
    return done.stdout


def write_seed(disk: Path) -> None:
    """A raw disk. cloud-init finds it by its label."""
    files = {"user-data": f"#cloud-config\n{yaml.safe_dump(_USER_DATA)}", "meta-data": yaml.safe_dump(_META_DATA)}
    iso = PyCdlib()
    iso.new(vol_ident="cidata", joliet=3, rock_ridge="1.09")
    for name, text in files.items():
        short_name = name.replace("-", "").upper()
        content = text.encode()
        iso.add_fp(BytesIO(content), len(content), f"/{short_name}.;1", rr_name=name, joliet_path=f"/{name}")
    iso.write(str(disk))
    iso.close()
    os.truncate(disk, SEED_BYTES)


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


class VirtualBoxOnArm:
    def __init__(self) -> None:
        # Its installer for Windows leaves PATH alone, and sets this instead.
        folders = (os.environ.get("PATH", ""), os.environ.get("VBOX_MSI_INSTALL_PATH", ""))
        if not (program := shutil.which("VBoxManage", path=os.pathsep.join(filter(None, folders)))):
            raise InputError("`VBoxManage` is not on your PATH. Install VirtualBox 7.1 or newer.")
        self._program = program
        version = Version.find(run_tool(program, "--version").strip().rpartition("\n")[2])  # Warnings come first.
        if version and version.series < (7, 1):
            raise InputError(f"VirtualBox {version} cannot run arm64 machines. Install 7.1 or newer.")

    def fill(self, contents: Path, image: Path, scratch: Path) -> Document:
        source, resizable, system = scratch / "image.qcow2", scratch / "system.vdi", contents / "system.vmdk"
        shutil.copyfile(image, source)  # VirtualBox may write even to a source.
        try:
            run_tool(self._program, "clonemedium", "disk", source, resizable, "--format", "VDI")
            run_tool(self._program, "modifymedium", "disk", resizable, "--resize", str(DISK_GB * 1024))
            run_tool(self._program, "clonemedium", "disk", resizable, system, *_FOR_IMPORT)
        finally:
            for disk in (source, resizable, system):  # VirtualBox lists each disk that it has seen, until it is closed.
                with suppress(TaskError):
                    run_tool(self._program, "closemedium", "disk", disk)
        write_seed(scratch / "seed.raw")
        run_tool(self._program, "convertfromraw", scratch / "seed.raw", contents / "seed.vmdk", *_FOR_IMPORT)
        (contents / "box.ovf").write_text(describe_machine(), encoding="utf-8")
        return {}


def describe_machine() -> str:
    return Template(_DESCRIPTION.read_text(encoding="utf-8")).substitute(
        machine_id=uuid4(), system_id=uuid4(), system_bytes=DISK_GB * 2**30, seed_id=uuid4(), seed_bytes=SEED_BYTES
    )
