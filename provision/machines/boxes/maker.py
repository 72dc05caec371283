"""What it takes to turn a cloud image into a box: a provider's own tool, and a disk that lets Vagrant in."""

import os
import subprocess
from io import BytesIO
from pathlib import Path
from typing import Protocol

import yaml
from pycdlib.pycdlib import PyCdlib

from provision.model.documents import Document
from provision.model.errors import TaskError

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
