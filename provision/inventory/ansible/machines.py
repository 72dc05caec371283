"""The hosts of an Ansible inventory, as ours."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from provision.inventory.ansible.clusters import Nodes, find_clusters, several_clusters
from provision.inventory.ansible.kubespray import is_kubespray, with_dynamic_groups
from provision.inventory.ansible.limit import cuts_a_cluster, limited_to, touched_by
from provision.inventory.ansible.roles import Roles, find_roles
from provision.inventory.ansible.settings import Reading, cluster_settings, host_settings, misspellings
from provision.inventory.ansible.sources import Sources
from provision.inventory.ansible.templates import HostVariables
from provision.inventory.ansible.tree import Tree
from provision.model.errors import InputError
from provision.model.hosts import Hop, Role


class AnsibleMachines:
    def __init__(self, path: Path) -> None:
        self.path = path
        written = Sources.read(path)
        self._tree = written.tree  # Roles come only from the groups that are written.
        self.sources = replace(written, tree=with_dynamic_groups(written.tree))
        self.variables = HostVariables.of_all(self.sources)
        self.origins: Mapping[str, str] = self._tree.origins

    def groups_of(self, host: str) -> tuple[str, ...]:
        return tuple(sorted(self.sources.tree.groups_of(host)))

    def matching(self, limit: str) -> set[str]:
        tree = self.sources.tree
        return limited_to(limit, {name: tree.members(name) for name in tree.groups})

    def roles(self, limit: str | None) -> tuple[Roles, str]:
        """The roles in one cluster. With a limit that picks it from several, also a name for it."""
        if limit is None:
            return self._one_cluster(self._tree), ""
        chosen = self.matching(limit)
        try:
            unlimited = self._sure_roles(self._tree)
        except InputError:  # The limit may be there to settle the doubt.
            roles = self._one_cluster(self._tree.only(chosen))
            return roles, roles.members[Role.CONTROL_PLANE][0]
        clusters, nodes = find_clusters(self._tree, self.variables, unlimited), Nodes(unlimited.possible)
        touched = touched_by(limit, chosen, clusters, nodes)
        if len(touched) > 1:
            raise InputError(several_clusters(self.path, touched, unlimited))
        roles = self._one_cluster(self._tree.only(chosen))
        if len(clusters) == 1 and not touched and not roles.members[Role.WORKER]:  # Such as the Ansible machine.
            raise cuts_a_cluster(limit, clusters[0].hosts, clusters[0].hosts)
        is_whole = bool(touched) and nodes.planes_in(touched[0].hosts) <= chosen
        if is_whole and len(clusters) == 1:
            return roles, ""
        name = touched[0].name if is_whole else ""
        return roles, name if name and name.isascii() else roles.members[Role.CONTROL_PLANE][0]

    def _one_cluster(self, tree: Tree) -> Roles:
        roles = self._sure_roles(tree)
        if len(clusters := find_clusters(tree, self.variables, roles)) > 1:
            raise InputError(several_clusters(self.path, clusters, roles))
        if not roles.members[Role.CONTROL_PLANE]:
            groups = ", ".join(name for name in tree.groups if name not in ("all", "ungrouped"))
            within = "" if tree is self._tree else " among those that --limit takes in"
            raise InputError(
                f"{self.path}: no host is a control plane{within}. Put one in a group named control_plane or masters, "
                f"and the others in workers. {f'Its groups are: {groups}.' if groups else 'It has no groups.'}"
                + "".join(f"\n{note.text}" for note in roles.notes)
            )
        planes, balancers = roles.members[Role.CONTROL_PLANE], roles.members[Role.LOAD_BALANCER]
        if len(balancers) > 1 and "endpoint" in self.cluster(planes[0]).values:  # They share that address already.
            return replace(roles, members={**roles.members, Role.LOAD_BALANCER: []})
        return roles

    def _sure_roles(self, tree: Tree) -> Roles:
        roles = find_roles(tree, self.variables)
        if roles.doubt:
            raise InputError(
                f"{self.path}: it is not clear which hosts are control planes.\n{roles.doubt}\n"
                "Put the control planes, and only them, in a group named k8s_control_plane, and rename the other "
                "group or host. Or leave its hosts out, as in --limit '!HOST'."
            )
        return roles

    def host(self, name: str) -> Reading:
        if not re.fullmatch(r"\w[\w.:-]*", name, re.ASCII):
            raise InputError(
                f"{self.origins[name]}: {name!r} cannot name a node: use letters, digits, dots and dashes."
            )
        reading = host_settings(self.sources, self.variables[name])
        has_route = "jump" in reading.values or "proxycommand" in reading.values.get("ssh_options", {})
        if is_kubespray(self._tree) and "bastion" in self.variables and name != "bastion" and not has_route:
            self._through_bastion(reading)
        return reading

    def cluster(self, first_control_plane: str) -> Reading:
        return cluster_settings(self.sources, self.variables[first_control_plane])

    def etcd_obstacles(self, roles: Roles, among: Collection[str]) -> dict[str, str]:
        members = [host for host in self._tree.members("etcd") if host in among] if "etcd" in self._tree.groups else []
        if not (outside := [host for host in members if host not in roles.members[Role.CONTROL_PLANE]]):
            return {}
        origin = self._tree.groups["etcd"].origin
        return {
            "etcd": f"{origin}: provision cannot build external etcd on {', '.join(outside)}. "
            "It runs etcd on the control plane, so list only that in the group etcd."
        }

    def warnings(self, hosts: Iterable[str]) -> Iterator[str]:
        yield from self._tree.warnings
        yield from dict.fromkeys(text for host in hosts for text in misspellings(self.variables[host]))
        for file in self.sources.vaults:
            yield f"{file} is encrypted with ansible-vault, so nothing in it is used."

    def _through_bastion(self, reading: Reading) -> None:
        """kubespray reaches every node through the host of that name."""
        bastion = host_settings(self.sources, self.variables["bastion"])
        login: dict[str, Any] = {key: value for key, value in bastion.values.items() if key in Hop.model_fields}
        if obstacle := next(
            (why for key, why in bastion.obstacles.items() if key in ("address", "port", "user")), None
        ):
            reading.obstacles["jump"] = obstacle
        else:
            reading.values["jump"] = (Hop(**login),)
