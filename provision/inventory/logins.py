"""An inventory of hosts that are only named: user@host."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from provision.inventory.hosts import Entry, gather
from provision.model.errors import InputError
from provision.model.inventory import Inventory, Role, SshSettings


def inventory_of(logins: Sequence[str], key: Path | None) -> Inventory:
    entries: list[Entry] = []
    for login in logins:
        try:
            (hop,) = SshSettings.model_validate({"jump": login}).jump  # A jump host is written the same way.
        except (ValidationError, ValueError):
            raise InputError(f"{login!r} is not a host. Write it like user@host or user@host:port.") from None
        name = f"{hop.address}:{hop.port}" if hop.port else hop.address
        given = {"address": hop.address, "user": hop.user, "port": hop.port, "key": key}
        entries.append(Entry(name, Role.WORKER if entries else Role.CONTROL_PLANE, "The command line", given, {}))
    if not entries:
        raise InputError("Name at least one host.")
    return Inventory.model_construct(path=Path.home() / "hosts", hosts=gather(entries), has_roles=False)
