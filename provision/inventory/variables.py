"""The groups and variables that an inventory of any kind gives to playbooks."""

import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from provision.inventory.ansible.sources import Sources
from provision.inventory.settings import Inventory


class HostsVariables:
    """With those in the `group_vars` and `host_vars` beside the inventory, and beside the playbook."""

    def __init__(self, inventory: Inventory, playbook_folder: Path) -> None:
        self._inventory = inventory
        self._hosts = {host.name: host for host in inventory.hosts}
        sources = inventory.ansible or _as_sources(inventory)
        self._sources = replace(sources, inventory_folders=[*sources.inventory_folders, playbook_folder])
        self._found: dict[str, Mapping[str, Any]] = {}
        written = {name: sources.tree.members(name) for name in sources.tree.groups} if inventory.ansible else {}
        self.groups = {"ungrouped": [], **inventory.groups(), **written}

    def of(self, name: str) -> Mapping[str, Any]:
        """Our own file's values are plain. The others are `Variable`s, which may hold templates."""
        if name not in self._found:
            written: Any = self._sources.variables(name) if name in self._sources.tree.hosts else {}
            if name in self._hosts and self._inventory.ansible:  # Our own file has the last word.
                written = ChainMap(self._hosts[name].vars, self._inventory.vars, written)
            self._found[name] = written
        return self._found[name]

    def implied(self, name: str) -> Mapping[str, Any]:
        host, tree = self._hosts.get(name), self._sources.tree
        login = {"host": host.address or name, "user": host.user, "port": host.port} if host else {}
        groups = tree.groups_of(name) if name in tree.hosts else []
        return {
            "inventory_hostname": name,
            "inventory_hostname_short": name if re.fullmatch(r"[\d.]+", name) else name.partition(".")[0],
            "inventory_dir": str(self._sources.inventory_folders[0].absolute()),
            "group_names": sorted(groups),
            **{f"ansible_{key}": value for key, value in login.items() if value},
        }


def _as_sources(inventory: Inventory) -> Sources:
    """As if it were the inventory that `--format ansible` prints."""
    sources = Sources(inventory.path.parent, [inventory.path.parent], None, {})
    tree, origin = sources.tree, str(inventory.path)
    tree.groups["all"].variables = inventory.vars
    own = {host.name: host.vars for host in inventory.hosts}
    for group, members in inventory.groups().items():
        tree.group(group, origin)
        for name in members:
            tree.add_host(group, name, None, own[name], origin)
    for group, parent in (("control_planes", "nodes"), ("workers", "nodes")):
        tree.add_child(parent, group, origin)
    for group in ("first_control_plane", "other_control_planes"):
        tree.add_child("control_planes", group, origin)
    return sources
