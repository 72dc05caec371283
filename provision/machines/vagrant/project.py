"""A Vagrant project: its machines as hosts, and the files of a new one."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from provision.files.package import shipped
from provision.files.text import read_settings
from provision.files.yaml_file import suggestion
from provision.inventory.hosts import Entry, gather
from provision.inventory.own_format import GROUPS
from provision.machines.provider import Ask, Provider, Request
from provision.machines.vagrant.command import VagrantMachine, find_machines, vagrantfile_in
from provision.machines.vagrant.roles import guess_roles
from provision.model.errors import InputError
from provision.model.result import Note

# The Vagrantfile that `provision init` writes looks for its inventory in the same way.
INVENTORY_NAMES = ("inventory.yml", "inventories/vagrant.yml")
_SAYS_VAGRANT = re.compile(r"""^[^#\n]*\bmachines["']?\s*:\s*["']?vagrant\b""", re.I | re.M)


class Vagrant(Provider):
    finds_roles = True

    @classmethod
    def find(cls, request: Request) -> dict[str, Any]:
        entries, path = list(cls.entries(request)), request.file.path
        found = {"hosts": gather(entries)} if request.offline else _ask_vagrant(path, entries, request.ssh, request.ask)
        return {**found, "has_chosen_ssh_addresses": False}

    @classmethod
    def address_hint(cls, name: str, address: str) -> str:
        node_ip = address if address.replace(".", "").isdigit() else "..."
        return f". For its address on the private network, write `{name}: {{node_ip: {node_ip}}}`."


def is_vagrantfile(path: Path) -> bool:
    return path.name.lower() == "vagrantfile" and path.is_file()


def says_vagrant(file: Path) -> bool:
    """By its text, so that a mistake in the file is reported and does not get the file passed over."""
    return file.is_file() and bool(_SAYS_VAGRANT.search(read_settings(file)))


def project_inventory(path: Path) -> Path:
    """For a Vagrant project, its inventory, or else its Vagrantfile. Any other path stands for itself."""
    if not (vagrantfile := path if is_vagrantfile(path) else vagrantfile_in(path)):
        return path
    return next(filter(says_vagrant, (vagrantfile.parent / name for name in INVENTORY_NAMES)), vagrantfile)


def _ask_vagrant(path: Path, entries: list[Entry], ssh: Mapping[str, Any], ask: Ask | None) -> dict[str, Any]:
    """Settings of an Inventory. With no entries, roles come from the machines' names."""
    project = _project_of(path)
    try:
        machines = {machine.name: machine for machine in find_machines(project)}
    except InputError as error:
        if not entries:
            raise
        unknown = {"obstacles": {"address": error.message}}  # The hosts can still be shown.
        return {"hosts": gather(replace(entry, inherited={**entry.inherited, **unknown}) for entry in entries)}
    notes = []
    if is_vagrantfile(path) and (unused := project / INVENTORY_NAMES[0]).is_file():
        notes.append(Note(f"{unused.name} is not used, since it does not say `machines: vagrant`.", warning=True))
    if not entries:
        guess = guess_roles(list(machines))
        doubt = f"The machines' names do not make their roles clear. The guess: {guess}.\n{guess.why}".rstrip()
        remedy = "`provision init` writes that to an inventory.yml, where you can change it."
        if guess.is_clear:
            notes.append(Note(f"Roles from the machines' names: {guess}."))
        elif not (ask and ask(f"{doubt}\n{remedy}")):
            ssh = {**ssh, "obstacles": {"role": f"{doubt}\n{remedy}"}}
        entries = [Entry(name, role, str(path), {}, ssh) for name, role in guess.roles.items()]
    hosts = gather(_completed(entry, machines, project) for entry in entries)
    named = {host.name for host in hosts}
    return {"hosts": hosts, "left_alone": tuple(name for name in machines if name not in named), "notes": tuple(notes)}


def _project_of(inventory: Path) -> Path:
    """Like Vagrant, look upwards."""
    for folder in inventory.parent.resolve().joinpath(inventory.name).parents:
        if vagrantfile_in(folder):
            return folder
    raise InputError(
        f"{inventory} says `machines: vagrant`, but there is no Vagrantfile in its folder or above. "
        "`provision init` writes one."
    )


def _completed(entry: Entry, machines: Mapping[str, VagrantMachine], project: Path) -> Entry:
    if not (machine := machines.get(entry.name)):
        hint = suggestion(entry.name, machines) or f" It has: {', '.join(machines)}."
        raise InputError(f"{entry.origin}: the Vagrantfile has no machine {entry.name}.{hint}")
    if not machine.login:
        which = f" {machine.name}" if any(other.login for other in machines.values()) else ""
        where = "" if project == Path.cwd().resolve() else f" in {project}"
        verb = "reload" if machine.state == "not ready for SSH" else "up"
        why = f"{machine.name}: Vagrant says that it is {machine.state}. Run `vagrant {verb}{which}`{where}."
        return replace(entry, inherited={**entry.inherited, "absent": why})
    options = {
        key: value
        for source in (machine.login, entry.inherited, entry.given)
        for key, value in source.get("ssh_options", {}).items()
    }
    return replace(entry, inherited={**machine.login, **entry.inherited}, given={**entry.given, "ssh_options": options})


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
