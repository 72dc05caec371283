"""Copy the disks of sandbox nodes, and put the copies back."""

import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from provision.machines.computer import run
from provision.machines.sandbox.node import SandboxNode
from provision.model.errors import InputError, TaskError
from provision.remote.fleet import in_parallel

_PARTS = ("disk", "var", "host_key", "host_key.pub")
_MOMENT = ".moment"  # No host has such a name.
# It lets the nodes go on when its input ends, which it also does if provision is killed.
_HOLD = """\
trap 'for node; do runc --root "$node/runc" resume node; done' EXIT
trap '' PIPE
for node; do runc --root "$node/runc" pause node || exit; done
echo held
read -r _"""


def check_rsync() -> None:
    if not shutil.which("rsync"):
        raise InputError("The sandbox needs one more program for checkpoints. Run: apt-get install rsync")


def copy_disks(nodes: Sequence[SandboxNode], folder: Path) -> None:
    def copy(node: SandboxNode) -> None:
        (target := folder / node.host.name).mkdir()
        run("cp", "--archive", "--reflink=auto", *(node.directory / part for part in _PARTS), target)

    folder.mkdir(mode=0o700)
    with _held_still([node for node in nodes if node.is_running]):
        (folder / _MOMENT).touch()
        try:
            in_parallel(copy, nodes)
        except TaskError:
            shutil.rmtree(folder)  # The nodes must not wake to a full disk.
            raise
    run("sync", "--file-system", folder)


def put_disk_back(node: SandboxNode, folder: Path) -> None:
    """The node is off. Only what has changed is copied."""
    for name in ("disk", "var", "root", "work"):
        (node.directory / name).mkdir(parents=True, exist_ok=True)
    # rsync goes by size and date, which an edit can keep. No edit can keep a file's ctime.
    changed = ("find", node.directory / "disk", node.directory / "var", "-newercm", folder / _MOMENT)
    with suppress(TaskError):  # Not every file system has these attributes.
        run(*changed, "-type", "f,d", "-exec", "chattr", "-f", "-ia", "{}", "+")
    run(*changed, "-type", "f", "-delete")
    exactly = ("--archive", "--hard-links", "--acls", "--xattrs", "--sparse", "--numeric-ids", "--modify-window=-1")
    run("rsync", *exactly, "--delete", *(folder / node.host.name / part for part in _PARTS), node.directory)


def delete_disks(folder: Path) -> None:
    try:
        shutil.rmtree(folder)
    except FileNotFoundError:
        pass
    except PermissionError:  # Somebody has made a file on a node immutable.
        run("find", folder, "-type", "f,d", "-exec", "chattr", "-f", "-ia", "{}", "+")
        shutil.rmtree(folder)


@contextmanager
def _held_still(nodes: Sequence[SandboxNode]) -> Iterator[None]:
    command = ["sh", "-c", _HOLD, "sh", *(str(node.directory) for node in nodes)]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True, start_new_session=True
    ) as holder:
        assert holder.stdout
        try:
            if (said := holder.stdout.readline()) != "held\n":
                raise TaskError(f"The sandbox could not hold its nodes still: {said}")
            yield
        finally:
            holder.communicate()
