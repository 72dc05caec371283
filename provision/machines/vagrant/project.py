"""A Vagrant project: its machines as hosts, and what can be done with them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from provision.files.text import read_settings
from provision.files.yaml_file import suggestion
from provision.inventory.hosts import Entry, gather
from provision.machines.owner import MachineOwner
from provision.machines.provider import Ask, Request
from provision.machines.vagrant.command import (
    VagrantMachine,
    find_machines,
    has_snapshot,
    identity,
    state_folder,
    tell,
    vagrantfile_in,
)
from provision.machines.vagrant.roles import guess_roles
from provision.model.errors import InputError
from provision.model.hosts import Host
from provision.model.result import MachineState, Note

# The Vagrantfile that `provision init` writes looks for its inventory in the same way.
INVENTORY_NAMES = ("inventory.yml", "inventories/vagrant.yml")
_SAYS_VAGRANT = re.compile(r"""^[^#\n]*\bmachines["']?\s*:\s*["']?vagrant\b""", re.I | re.M)
_ASLEEP = ("saved", "paused", "suspended")


class Vagrant(MachineOwner):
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

    @property
    def creating_command(self) -> str:
        return "vagrant up"

    def states(self) -> dict[str, MachineState]:
        return {host.name: _state_of(host) for host in self._inventory.hosts}

    def start(self) -> None:
        self._boot(self._names)

    def stop(self) -> None:
        if asleep := [host.name for host in self._inventory.hosts if host.provider_state in _ASLEEP]:
            self._tell("resume", "--no-provision", *asleep)  # VirtualBox would throw their memory away.
        self._tell("halt", *self._names)

    def destroy(self) -> None:
        self._tell("destroy", "--force", *self._names)

    @property
    def checkpoint_folder(self) -> Path:
        return state_folder(self._project) / "provision-checkpoints"

    def identities(self) -> dict[str, str]:
        return {name: identity(self._project, name) for name in self._names}

    def copy_machines(self, copy: str) -> None:
        """Vagrant takes one machine after another, so they are of one moment only if all are off."""
        has_snapshot(self._project, self._names[0], copy)  # Nothing is stopped for a provider that has none.
        running = [name for name, state in self.states().items() if state != "stopped"]
        self.stop()
        try:
            for name in self._names:
                self._tell("snapshot", "save", name, copy)
        finally:
            if running:
                self._boot(running)

    def check_copy(self, copy: str) -> None:
        if lacking := [name for name in self._names if not has_snapshot(self._project, name, copy)]:
            raise InputError(f"Vagrant no longer has the snapshot {copy} of {', '.join(lacking)}.", lacking)

    def put_back(self, copy: str) -> None:
        self._tell("halt", "--force", *self._names)
        for name in self._names:
            self._tell("snapshot", "restore", "--no-provision", "--no-start", name, copy)

    def delete_copy(self, copy: str) -> None:
        for name in self._names:
            with suppress(InputError):  # A provider with no snapshots has none to delete.
                if has_snapshot(self._project, name, copy):
                    self._tell("snapshot", "delete", name, copy)

    @property
    def _project(self) -> Path:
        return _project_of(self._inventory.path)

    @property
    def _names(self) -> list[str]:
        return [host.name for host in self._inventory.hosts]

    def _boot(self, names: list[str]) -> None:
        # Our own Vagrantfile would go on to `provision up`. Another may have scripts that belong to every boot.
        vagrantfile = vagrantfile_in(self._project)
        is_ours = vagrantfile and b'system("provision", "up"' in vagrantfile.read_bytes()
        self._tell("up", *(["--no-provision"] if is_ours else []), *names)

    def _tell(self, *arguments: str) -> None:
        self._progress(f"vagrant {' '.join(arguments)}")
        tell(self._project, *arguments)


def _state_of(host: Host) -> MachineState:
    known: dict[str, MachineState] = {"": "running", "not created": "not created", "not ready for SSH": "unreachable"}
    return known.get(host.provider_state, "stopped")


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
        return replace(entry, inherited={**entry.inherited, "absent": why, "provider_state": machine.state})
    options = {
        key: value
        for source in (machine.login, entry.inherited, entry.given)
        for key, value in source.get("ssh_options", {}).items()
    }
    return replace(entry, inherited={**machine.login, **entry.inherited}, given={**entry.given, "ssh_options": options})
