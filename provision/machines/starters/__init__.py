"""The files of a new lab."""

import os
import re
from itertools import chain, count
from pathlib import Path

import yaml

from provision.files.package import shipped
from provision.inventory.own_format import GROUPS
from provision.machines.computer import STATE
from provision.machines.vagrant.command import find_machines, vagrantfile_in
from provision.machines.vagrant.project import INVENTORY_NAMES, is_vagrantfile, project_inventory, says_vagrant
from provision.machines.vagrant.roles import guess_roles
from provision.model.errors import InputError

_EXPORTS = b"*.save\n.*.save.*\n"  # They hold a cluster's keys. The second is one that was cut off.


def write_lab(folder: Path, machines: str) -> list[Path]:
    """Write what the folder lacks of a lab on such machines, and return it. Nothing is overwritten."""
    try:
        files = _for_vagrant(folder) if machines == "vagrant" else _inventory_alone(folder, machines)
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            with (folder / name).open("xb") as file:
                file.write(content)
    except OSError as error:
        raise InputError(f"Cannot write {error.filename or folder}: {error.strerror}.") from None
    return [folder / name for name in files]


def _inventory_alone(folder: Path, machines: str) -> dict[str, bytes]:
    name = INVENTORY_NAMES[0]
    if taken := vagrantfile_in(folder) or ((folder / name).exists() and folder / name):
        raise InputError(f"{taken} is there already. Edit it, or name an empty folder.")
    # Labs of one name would share one sandbox.
    stem = re.sub(r"[^a-z0-9]+", "-", folder.resolve().name.lower())[:40].strip("-") or "lab"
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    cluster = next(one for one in names if machines != "sandbox" or not os.path.exists(STATE / one))  # noqa: PTH110
    text = shipped(f"machines/starters/{machines}.yml").read_text(encoding="utf-8")
    ignored = {} if (folder / ".gitignore").exists() else {".gitignore": _EXPORTS}
    return {name: text.replace("name: lab", f'name: "{cluster}"').encode(), **ignored}


def _for_vagrant(folder: Path) -> dict[str, bytes]:
    name = INVENTORY_NAMES[0]
    if vagrantfile_in(folder):
        found = project_inventory(folder)
        if not is_vagrantfile(found) or (found := folder / name).exists():
            raise InputError(f"There is a Vagrantfile and {found} already. Edit those, or name an empty folder.")
        return {name: _inventory_of(folder.resolve()).encode()}
    if (folder / name).exists() and not says_vagrant(folder / name):
        raise InputError(
            f"{folder / name} is there already, and does not say `machines: vagrant`. Name an empty folder."
        )
    files = {
        "Vagrantfile": shipped("Vagrantfile").read_bytes(),
        name: shipped("inventories/vagrant.yml").read_bytes(),
        ".gitignore": b".vagrant/\n" + _EXPORTS,  # It holds the machines' private keys.
    }
    return {name: content for name, content in files.items() if not (folder / name).exists()}


def _inventory_of(project: Path) -> str:
    names = [machine.name for machine in find_machines(project)]
    guess = guess_roles(names)
    groups = {group: members for group, role in GROUPS.items() if (members := guess.named(role))}
    others = ", ".join(name for name in names if name not in guess.roles)
    return (
        "# The roles are a guess from the machines' names: check them. A machine that is not listed is left alone.\n"
        + yaml.safe_dump({"machines": "vagrant", **groups}, sort_keys=False)
        + (f"# Not listed: {others}\n" if others else "")
    )
