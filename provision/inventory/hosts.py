"""Gather the hosts of a lab, whether a file lists them or the command line."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from provision.inventory.settings import GROUP_NAMES, Inventory
from provision.model.errors import InputError
from provision.model.hosts import Host, Role, SshSettings
from provision.model.limits import HOSTS


@dataclass(frozen=True)
class Entry:
    """One mention of a host in a role."""

    name: str
    role: Role
    origin: str
    given: Mapping[str, Any] = field(repr=False)
    inherited: Mapping[str, Any] = field(repr=False)


def gather(entries: Iterable[Entry]) -> tuple[Host, ...]:
    hosts: dict[str, Host] = {}
    ways: dict[object, str] = {}
    for entry in entries:
        name, origin = entry.name, entry.origin
        if name in GROUP_NAMES:
            raise InputError(f"{origin}: {name} is the name of a group, so a host cannot have it")
        if earlier := hosts.get(name.lower()):
            if (earlier.name, earlier.role, entry.role) != (name, Role.CONTROL_PLANE, Role.WORKER):
                raise InputError(f"{origin}: {name} is given twice; names that differ only in case are the same name")
            if differing := [key for key, value in entry.given.items() if getattr(earlier, key) != value]:
                raise InputError(f"{origin}: {name} is a control plane too, and its {differing[0]} differs there")
            hosts[name.lower()] = earlier.model_copy(update={"also_worker": True})
            continue
        # Every value was checked where it was read, and there its line was known.
        host = Host(name=name, role=entry.role).model_copy(update={**entry.inherited, **entry.given})
        if host.address and (other := ways.setdefault(_way_to(host), name)) != name:
            raise InputError(f"{origin}: {name} and {other} are the same machine: both are at {host.address}")
        if host.node_ip and (other := ways.setdefault(host.node_ip, name)) != name:
            raise InputError(f"{origin}: {name} and {other} both have node_ip {host.node_ip}")
        if len(hosts) == HOSTS:
            raise InputError(f"{origin}: the inventory has more than {HOSTS} hosts")
        hosts[name.lower()] = host
    return tuple(hosts.values())


def _way_to(host: Host) -> object:
    port = host.obstacles.get("port") and host.name  # One that cannot be read may be any.
    return host.address, port or host.port or 22, host.jump, host.ssh_options.get("proxycommand")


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
