"""Find the inventory that a command means when none is typed."""

import os
from pathlib import Path

from provision.inventory.ansible.sources import is_ansible
from provision.machines.vagrant.command import vagrantfile_in
from provision.model.errors import InputError

_VARIABLE = "PROVISION_INVENTORY"
_NAMES = ("inventory.yml", "inventory.yaml", "Vagrantfile", "vagrantfile")


def nearest_inventory() -> Path | None:
    if named := os.environ.get(_VARIABLE):
        path = Path(os.path.expanduser(named)).absolute()  # noqa: PTH111 (it leaves an unknown user alone)
        if not os.path.exists(path):  # noqa: PTH110 (it does not raise for a folder that is closed to us)
            raise InputError(f"{_VARIABLE} names {path}, and there is no such file.")
        return path
    here = Path.cwd()
    candidates = (folder / name for folder in (here, *here.parents) for name in _NAMES)
    found = next(filter(os.path.isfile, candidates), None)
    if found and (vagrantfile := vagrantfile_in(found.parent)) and found.suffix and is_ansible(found):
        found = vagrantfile  # As for a dot: such an inventory is the Vagrantfile's own, for its provisioner.
    # An inventory can run programs, and anybody can leave one in /tmp.
    if found and found.stat().st_uid not in (0, _own_id(), here.stat().st_uid):
        raise InputError(f"{found} belongs to another user, so it is used only if you name it.")
    return found


def find_inventory() -> Path:
    if not (found := nearest_inventory()):
        raise InputError(
            f"There is no inventory.yml or Vagrantfile in {Path.cwd()} or above it.\n"
            f"Go to your lab's folder, name its inventory, or set {_VARIABLE}. `provision init` starts a new lab."
        )
    return found


def _own_id() -> int:
    return os.geteuid() if hasattr(os, "geteuid") else 0
