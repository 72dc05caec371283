"""provision's own inventory format."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from provision.inventory.yaml_file import YamlFile, explain, read_yaml
from provision.model.errors import InputError
from provision.model.fields import Name
from provision.model.inventory import (
    GROUP_NAMES,
    ClusterSettings,
    Host,
    HostSettings,
    Inventory,
    LabSettings,
    Role,
    SshSettings,
)

_GROUPS = {"control_planes": Role.CONTROL_PLANE, "workers": Role.WORKER, "load_balancer": Role.LOAD_BALANCER}


class InventoryFile(LabSettings):
    version: Literal["1"] = "1"
    ssh: SshSettings = SshSettings()
    control_planes: dict[Name, HostSettings] = {}
    workers: dict[Name, HostSettings] = {}
    load_balancer: dict[Name, HostSettings] = {}


def load_inventory(path: Path, overrides: Mapping[str, Any]) -> Inventory:
    """Read an inventory. `overrides` replaces keys of its `cluster` section."""
    file = read_yaml(path, typed_under=("kubeadm", "vars"))
    if not isinstance(file.data, dict):
        raise file.error((), "this is not an inventory: it needs `control_planes:` with at least one host")
    written = file.validate(InventoryFile, _spelt_out(file))
    if not written.control_planes:
        raise file.error(("control_planes",), "the inventory needs `control_planes:` with at least one host")
    settings = {name: getattr(written, name) for name in LabSettings.model_fields}
    settings["cluster"] = _overridden(written.cluster, overrides)
    return Inventory(path=path.absolute(), hosts=_hosts(file, written), **settings)


def _spelt_out(file: YamlFile) -> dict[str, Any]:
    """Drop empty sections, and turn the short ways to list hosts into the long one."""
    data = _without_empty(file.data)
    for section in ("cluster", "ssh", "sandbox", "mirrors", "proxy"):
        if section in data:
            data[section] = _without_empty(data[section])
    for group in _GROUPS:
        hosts = data.get(group, {})
        if isinstance(hosts, list) and all(isinstance(name, str) for name in hosts):
            if twice := [name for name in hosts if hosts.count(name) > 1]:
                raise file.error((group,), f"{twice[0]} is given twice")
            hosts = dict.fromkeys(hosts)
        if isinstance(hosts, dict):
            data[group] = {
                name: {"address": entry} if isinstance(entry, str) else _without_empty(entry or {})
                for name, entry in hosts.items()
            }
    return dict(data)


def _without_empty(section: Any) -> Any:
    return {key: value for key, value in section.items() if value is not None} if isinstance(section, dict) else section


def _overridden(cluster: ClusterSettings, overrides: Mapping[str, Any]) -> ClusterSettings:
    try:
        return ClusterSettings.model_validate(dict(cluster) | _without_empty(dict(overrides)))
    except ValidationError as error:
        raise InputError(explain(error, ClusterSettings)[1]) from None


def _entries(written: InventoryFile) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for group in _GROUPS:
        for name, entry in getattr(written, group).items():
            yield group, name, {key: getattr(entry, key) for key in entry.model_fields_set}


def _hosts(file: YamlFile, written: InventoryFile) -> tuple[Host, ...]:
    hosts: dict[str, Host] = {}
    for group, name, given in _entries(written):
        place = (group, name)
        if name in GROUP_NAMES:
            raise file.error(place, f"{name} is the name of a group, so a host cannot have it")
        if earlier := hosts.get(name.lower()):
            if (earlier.name, earlier.role, _GROUPS[group]) != (name, Role.CONTROL_PLANE, Role.WORKER):
                raise file.error(place, f"{name} is given twice; names that differ only in case are the same name")
            if differing := [key for key, value in given.items() if getattr(earlier, key) != value]:
                raise file.error(place, f"{name} is a control plane too, and its {differing[0]} differs there")
            hosts[name.lower()] = earlier.model_copy(update={"also_worker": True})
            continue
        if written.machines and "address" in given:
            raise file.error(place, f"{name} has an address, but `machines: {written.machines}` chooses addresses")
        address = {} if written.machines else {"address": name}
        host = Host.model_validate({"name": name, "role": _GROUPS[group], **dict(written.ssh), **address, **given})
        for other in hosts.values():
            if host.address and (host.address, host.port or 22) == (other.address, other.port or 22):
                raise file.error(place, f"{name} and {other.name} are the same machine: both are at {host.address}")
            if host.node_ip and host.node_ip == other.node_ip:
                raise file.error(place, f"{name} and {other.name} both have node_ip {host.node_ip}")
        hosts[name.lower()] = host
    return tuple(hosts.values())
