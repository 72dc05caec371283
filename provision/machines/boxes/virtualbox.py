"""A box for VirtualBox on Apple Silicon and other arm64 computers: two disks, and a description of the machine."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from string import Template
from uuid import uuid4

from provision.machines.boxes.maker import DISK_GB, SEED_BYTES, run_tool, write_seed
from provision.model.documents import Document
from provision.model.errors import InputError, TaskError
from provision.model.version import Version

# Written by hand, since `VBoxManage export` cannot export an Arm machine before 7.1.6.
_DESCRIPTION = Path(__file__).with_name("arm.ovf")
_FOR_IMPORT = ("--format", "VMDK", "--variant", "Stream")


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
