"""Write a Vagrant lab into a folder."""

from pathlib import Path

import yaml

from provision.files.package import shipped
from provision.inventory.own_format import GROUPS
from provision.machines.vagrant.command import find_machines, vagrantfile_in
from provision.machines.vagrant.project import INVENTORY_NAMES, is_vagrantfile, project_inventory, says_vagrant
from provision.machines.vagrant.roles import guess_roles
from provision.model.errors import InputError


def write_lab(folder: Path) -> list[Path]:
    """Write what the folder lacks of a Vagrantfile and its inventory, and return it. Nothing is overwritten."""
    try:
        files = _missing_files(folder)
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            with (folder / name).open("xb") as file:
                file.write(content)
    except OSError as error:
        raise InputError(f"Cannot write {error.filename or folder}: {error.strerror}.") from None
    return [folder / name for name in files]


def _missing_files(folder: Path) -> dict[str, bytes]:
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
        ".gitignore": b".vagrant/\n",  # It holds the machines' private keys.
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
