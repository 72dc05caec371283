"""The machines of an Ansible inventory, alone or named by a file of ours."""

import re
from dataclasses import replace
from pathlib import Path

from provision.files.yaml_file import suggestion
from provision.inventory.ansible.machines import AnsibleMachines
from provision.inventory.hosts import Entry, gather
from provision.inventory.settings import Inventory
from provision.machines.provider import Provider, Request, check_whole
from provision.model.errors import InputError
from provision.model.fields import LocalPath, Settings
from provision.model.result import Note


class _Named(Settings):
    machines: LocalPath


class AnsibleInventory(Provider):
    finds_roles = True

    @classmethod
    def load(cls, request: Request) -> Inventory:
        """Our own file and the flags have the last word, so they also stand in for what cannot be read."""
        entries, cluster, limit = list(cls.entries(request)), request.cluster, request.limit
        machines = AnsibleMachines(_path(request))
        chosen = machines.origins.keys() if limit is None else machines.matching(limit)
        notes: list[Note] = []
        obstacles = {}
        if not entries:
            roles, part = machines.roles(limit)
            obstacles = machines.etcd_obstacles(roles, chosen)
            entries = [
                Entry(name, role, machines.origins[name], {}, request.ssh)
                for role, names in roles.members.items()
                for name in names
            ]
            notes += roles.notes
            if part:  # Each cluster needs a kubeconfig and a context of its own.
                name = re.sub(r"[^a-z0-9]+", "-", f"{cluster.get('name', '')} {part}".lower())
                cluster = {**cluster, "name": name[-63:].strip("-") or "lab"}
        hosts = gather(_completed(entry, machines) for entry in entries)
        if limit is not None:
            check_whole(limit, chosen, hosts)
        reading = machines.cluster(hosts[0].name)
        named = [host.name for host in hosts]
        notes += [Note(text, warning=True) for text in machines.warnings(named)]
        return request.inventory(
            {
                "hosts": hosts,
                "cluster": reading.values | dict(cluster),
                "obstacles": tuple(why for key, why in (obstacles | reading.obstacles).items() if key not in cluster),
                "left_alone": tuple(name for name in machines.origins if name in chosen and name not in named),
                "notes": tuple(notes),
                "ansible": machines.sources,
            }
        )


def _path(request: Request) -> Path:
    if request.file.data is None:  # There is no file of ours.
        return request.file.path
    path = request.file.validate(_Named, {"machines": request.written.machines}).machines
    if not path.exists():
        raise request.file.error(("machines",), f"machines is sandbox, vagrant or a path, and there is no {path}")
    return path


def _completed(entry: Entry, machines: AnsibleMachines) -> Entry:
    if entry.name not in machines.origins:
        hint = suggestion(entry.name, machines.origins)
        raise InputError(f"{entry.origin}: {machines.path} has no host {entry.name}.{hint}")
    reading = machines.host(entry.name)
    obstacles = {key: why for key, why in reading.obstacles.items() if key not in {**entry.inherited, **entry.given}}
    found = {"obstacles": obstacles, "groups": machines.groups_of(entry.name)}
    return replace(entry, inherited={**entry.inherited, **reading.values, **found})
