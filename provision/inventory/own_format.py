"""provision's own inventory format."""

import re
from collections import Counter
from pathlib import Path
from typing import Any, Literal

from provision.files.yaml_file import YamlFile, read_yaml
from provision.inventory.settings import LabSettings
from provision.model.documents import dig
from provision.model.fields import Name
from provision.model.hosts import HostSettings, Role, SshSettings
from provision.model.limits import HOSTS

GROUPS = {"control_planes": Role.CONTROL_PLANE, "workers": Role.WORKER, "load_balancer": Role.LOAD_BALANCER}


class InventoryFile(LabSettings):
    """The machines of a lab, and the cluster that provision builds on them."""

    version: Literal["1"] = "1"
    """The version of this file's format."""
    ssh: SshSettings = SshSettings()
    """How to log in to every host."""
    control_planes: dict[Name, HostSettings] = {}
    """The hosts that run Kubernetes itself: each name with its address or its keys, or a list of names."""
    workers: dict[Name, HostSettings] = {}
    """The hosts that run your pods, written in the same way."""
    load_balancer: dict[Name, HostSettings] = {}
    """One host that is to run haproxy in front of several control planes."""


def read_own(path: Path) -> tuple[YamlFile, InventoryFile]:
    file = read_yaml(path, typed_under=("kubeadm", "vars", "values"))
    if not isinstance(file.data, dict):
        raise file.error((), "this is not an inventory: it needs `control_planes:` with at least one host")
    return file, file.validate(InventoryFile, _spelt_out(file))


def _spelt_out(file: YamlFile) -> dict[str, Any]:
    """Drop empty sections, and turn the short ways to list hosts into the long one."""
    data = _without_empty(file.data)
    if "charts" in file.data:  # The key is what is left when its last entry is deleted.
        data.setdefault("charts", [])
    for section in ("cluster", "ssh", "sandbox", "vagrant", "mirrors", "proxy", "playbooks"):
        if section in data:
            data[section] = _without_empty(data[section])
    for group in GROUPS:
        hosts = data.get(group, {})
        if isinstance(hosts, list) and all(isinstance(name, str) for name in hosts):
            if twice := [name for name, times in Counter(hosts).items() if times > 1]:
                raise file.error((group,), f"{twice[0]} is given twice")
            hosts = dict.fromkeys(hosts)
        if isinstance(hosts, dict):
            if len(hosts) > HOSTS:
                raise file.error((group,), f"the inventory has more than {HOSTS} hosts")
            data[group] = {
                name: {"address": entry} if isinstance(entry, str) else _without_empty(entry or {})
                for name, entry in hosts.items()
            }
            for name, entry in data[group].items():
                _check_address(file, group, name, str(dig(entry, "address")))
    return dict(data)


def _check_address(file: YamlFile, group: str, name: str, address: str) -> None:
    """People write one as they would for ssh. It is not quoted, since it may hold a password."""
    parts = {"user": "@" in address, "port": re.fullmatch(r"([^:]+|.*\]):\d+", address)}
    if keys := [key for key, found in parts.items() if found]:
        example = ", ".join(f"{key}: ..." for key in ("address", *keys))
        problem = f"{name}: an address has no {' or '.join(keys)} in it. Write {{{example}}}."
        raise file.error((group, name, "address"), problem)


def _without_empty(section: Any) -> Any:
    return {key: value for key, value in section.items() if value is not None} if isinstance(section, dict) else section
