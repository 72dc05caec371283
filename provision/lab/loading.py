"""Read an inventory of any kind, and find the mistakes in it that show without its machines."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from provision.decide.ranges import Claim, choose_ranges
from provision.decide.refusals import check_inventory
from provision.files.manifests import read_manifest
from provision.files.yaml_file import YamlFile, explain, suggestion
from provision.inventory.ansible.limit import cuts_a_cluster, limited_to
from provision.inventory.ansible.machines import AnsibleMachines
from provision.inventory.ansible.sources import is_ansible
from provision.inventory.hosts import Entry, gather
from provision.inventory.own_format import GROUPS, InventoryFile, read_own
from provision.inventory.settings import GROUP_NAMES, ClusterSettings, Inventory, LabSettings
from provision.machines.vagrant.project import Ask, from_vagrant, is_vagrantfile, project_inventory
from provision.model.errors import InputError
from provision.model.events import Note
from provision.model.fields import is_url
from provision.model.hosts import Host


def load_inventory(
    path: Path,
    overrides: Mapping[str, Any],
    ask: Ask | None = None,
    limit: str | None = None,
    find_machines: bool = True,
) -> Inventory:
    """Read an inventory. `overrides` replaces keys of its `cluster` section. `ask` confirms a doubtful guess.

    `limit` is a host pattern of Ansible's that takes in one whole cluster.
    Without `find_machines`, Vagrant is not asked for its machines, and their hosts have no addresses.
    """
    try:
        return _load(project_inventory(path), overrides, ask, limit, find_machines)
    except OSError as error:  # Even asking whether a file exists can be refused.
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from None


def _load(
    path: Path, overrides: Mapping[str, Any], ask: Ask | None, limit: str | None, find_machines: bool
) -> Inventory:
    if is_vagrantfile(path):
        file, written = YamlFile(path), InventoryFile(machines="vagrant")
    elif is_ansible(path):
        file, written = YamlFile(path), InventoryFile().model_copy(update={"machines": path})
    else:
        file, written = read_own(path)
    settings = {name: getattr(written, name) for name in LabSettings.model_fields}
    cluster = _given(written.cluster) | {key: value for key, value in overrides.items() if value is not None}
    entries = list(_entries(file, written))
    if isinstance(written.machines, Path):
        if not written.machines.exists():
            raise file.error(
                ("machines",), f"machines is sandbox, vagrant or a path, and there is no {written.machines}"
            )
        settings |= _from_ansible(AnsibleMachines(written.machines), entries, written, cluster, limit)
    elif written.machines == "vagrant" and find_machines:
        settings |= {"cluster": _cluster(cluster)} | from_vagrant(path, entries, _given(written.ssh), ask)
    else:
        settings |= {"hosts": gather(entries), "cluster": _cluster(cluster)}
    inventory = Inventory.model_construct(path=path.absolute(), limit=limit, **settings)
    if limit is not None and not isinstance(written.machines, Path):
        groups = {group: [host.name for host in inventory.select(group)] for group in GROUP_NAMES}
        groups["all"] += inventory.left_alone
        _check_whole(limit, limited_to(limit, groups), inventory.hosts)
    return inventory


def _check_whole(limit: str, chosen: Collection[str], hosts: Iterable[Host]) -> None:
    if left_out := [host.name for host in hosts if host.name not in chosen]:
        raise cuts_a_cluster(limit, left_out)


def _entries(file: YamlFile, written: InventoryFile) -> Iterator[Entry]:
    for group, role in GROUPS.items():
        for name, host in getattr(written, group).items():
            if written.machines and host.address:
                problem = f"{name} has an address, but `machines: {written.machines}` chooses addresses"
                if written.machines == "vagrant":
                    node_ip = host.address if host.address.replace(".", "").isdigit() else "..."
                    problem += f". For its address on the private network, write `{name}: {{node_ip: {node_ip}}}`."
                raise file.error((group, name), problem)
            inherited = _given(written.ssh) | ({} if written.machines else {"address": name})
            yield Entry(name, role, file.origin((group, name)), _given(host), inherited)


def _from_ansible(
    machines: AnsibleMachines,
    entries: list[Entry],
    written: InventoryFile,
    cluster: Mapping[str, Any],
    limit: str | None,
) -> dict[str, Any]:
    """Our own file and the flags have the last word, so they also stand in for what cannot be read."""
    chosen = machines.origins.keys() if limit is None else machines.matching(limit)
    notes: list[Note] = []
    obstacles = {}
    if not entries:
        roles, part = machines.roles(limit)
        obstacles = machines.etcd_obstacles(roles, chosen)
        entries = [
            Entry(name, role, machines.origins[name], {}, _given(written.ssh))
            for role, names in roles.members.items()
            for name in names
        ]
        notes += roles.notes
        if part:  # Each cluster needs a kubeconfig and a context of its own.
            name = re.sub(r"[^a-z0-9]+", "-", f"{cluster.get('name', '')} {part}".lower())
            cluster = {**cluster, "name": name[-63:].strip("-") or "lab"}
    hosts = gather(_completed(entry, machines) for entry in entries)
    if limit is not None:
        _check_whole(limit, chosen, hosts)
    reading = machines.cluster(hosts[0].name)
    named = [host.name for host in hosts]
    notes += [Note(text, warning=True) for text in machines.warnings(named)]
    return {
        "hosts": hosts,
        "cluster": _cluster(reading.values | dict(cluster)),
        "obstacles": tuple(why for key, why in (obstacles | reading.obstacles).items() if key not in cluster),
        "left_alone": tuple(name for name in machines.origins if name in chosen and name not in named),
        "notes": tuple(notes),
    }


def _completed(entry: Entry, machines: AnsibleMachines) -> Entry:
    if entry.name not in machines.origins:
        hint = suggestion(entry.name, machines.origins)
        raise InputError(f"{entry.origin}: {machines.path} has no host {entry.name}.{hint}")
    reading = machines.host(entry.name)
    obstacles = {key: why for key, why in reading.obstacles.items() if key not in {**entry.inherited, **entry.given}}
    return replace(entry, inherited={**entry.inherited, **reading.values, "obstacles": obstacles})


def _cluster(values: Mapping[str, Any]) -> ClusterSettings:
    try:
        return ClusterSettings.model_validate(values)
    except ValidationError as error:
        raise InputError(explain(error, ClusterSettings)[1]) from None


def _given(settings: BaseModel) -> dict[str, Any]:
    return {key: value for key, value in settings if key in settings.model_fields_set}


def check_inventory_file(path: Path, limit: str | None = None) -> None:
    """Downloads nothing, and does not call Vagrant, which may be the caller."""
    inventory = load_inventory(path, {}, limit=limit, find_machines=False)
    check_inventory(inventory)
    cluster = inventory.cluster
    claims = [
        Claim(IPv4Network(host.node_ip), f"the node_ip of {host.name}", host.name)
        for host in inventory.hosts
        if host.node_ip
    ]
    pods, services = (given.network if given else None for given in (cluster.pod_cidr, cluster.service_cidr))
    choose_ranges(claims, max(len(inventory.nodes), 1), (pods, services))
    for source in inventory.manifests:
        if not is_url(source):
            read_manifest(source)
