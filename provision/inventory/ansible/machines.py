"""The hosts of an Ansible inventory, as ours."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from provision.inventory.ansible.kubespray import is_kubespray, with_dynamic_groups
from provision.inventory.ansible.roles import Roles, find_roles
from provision.inventory.ansible.settings import Reading, cluster_settings, host_settings, misspellings
from provision.inventory.ansible.sources import Sources
from provision.inventory.ansible.templates import HostVariables
from provision.model.errors import InputError
from provision.model.inventory import Hop, Role


class AnsibleMachines:
    def __init__(self, path: Path) -> None:
        self.path = path
        written = Sources.read(path)
        self._tree = written.tree  # Roles come only from the groups that are written.
        self._sources = replace(written, tree=with_dynamic_groups(written.tree))
        self._variables = HostVariables.of_all(self._sources)
        self.origins: Mapping[str, str] = self._tree.origins

    def roles(self) -> Roles:
        roles = find_roles(self._tree, self._variables)
        if not roles.members[Role.CONTROL_PLANE]:
            groups = ", ".join(name for name in self._tree.groups if name not in ("all", "ungrouped"))
            raise InputError(
                f"{self.path}: no host is a control plane. Put one in a group named control_plane or masters, and "
                f"the others in workers. {f'Its groups are: {groups}.' if groups else 'It has no groups.'}"
                + "".join(f"\n{note.text}" for note in roles.notes)
            )
        return roles

    def host(self, name: str) -> Reading:
        if not re.fullmatch(r"\w[\w.:-]*", name, re.ASCII):
            raise InputError(
                f"{self.origins[name]}: {name!r} cannot name a node: use letters, digits, dots and dashes."
            )
        reading = host_settings(self._sources, self._variables[name])
        has_route = "jump" in reading.values or "proxycommand" in reading.values.get("ssh_options", {})
        if is_kubespray(self._tree) and "bastion" in self._variables and name != "bastion" and not has_route:
            self._through_bastion(reading)
        return reading

    def cluster(self, first_control_plane: str) -> Reading:
        return cluster_settings(self._sources, self._variables[first_control_plane])

    def etcd_obstacles(self, roles: Roles) -> dict[str, str]:
        members = self._tree.members("etcd") if "etcd" in self._tree.groups else []
        if not (outside := [host for host in members if host not in roles.members[Role.CONTROL_PLANE]]):
            return {}
        origin = self._tree.groups["etcd"].origin
        return {
            "etcd": f"{origin}: provision cannot build external etcd on {', '.join(outside)}. "
            "It runs etcd on the control plane, so list only that in the group etcd."
        }

    def warnings(self, hosts: Iterable[str]) -> Iterator[str]:
        yield from self._tree.warnings
        yield from dict.fromkeys(text for host in hosts for text in misspellings(self._variables[host]))
        for file in self._sources.vaults:
            yield f"{file} is encrypted with ansible-vault, so nothing in it is used."

    def _through_bastion(self, reading: Reading) -> None:
        """kubespray reaches every node through the host of that name."""
        bastion = host_settings(self._sources, self._variables["bastion"])
        login: dict[str, Any] = {key: value for key, value in bastion.values.items() if key in Hop.model_fields}
        if obstacle := next(
            (why for key, why in bastion.obstacles.items() if key in ("address", "port", "user")), None
        ):
            reading.obstacles["jump"] = obstacle
        else:
            reading.values["jump"] = (Hop(**login),)
