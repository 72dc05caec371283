"""Read an inventory of any kind, and find the mistakes in it that show without its machines."""

from collections.abc import Mapping
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

from provision.addons import ADDONS
from provision.cache.bundle import Bundle, manifest_key
from provision.cni.networks import NETWORKS
from provision.decide.ranges import Claim, choose_ranges
from provision.decide.refusals import check_inventory
from provision.files.charts import check_chart_path, read_values
from provision.files.downloads import cached_copy
from provision.files.manifests import read_manifest
from provision.files.text import write_private
from provision.files.yaml_file import YamlFile
from provision.inventory.ansible.sources import is_ansible
from provision.inventory.own_format import InventoryFile, read_own
from provision.inventory.settings import Inventory
from provision.machines import provider_named
from provision.machines.provider import Ask, Request, given_keys
from provision.machines.vagrant.project import is_vagrantfile, project_inventory
from provision.model.errors import InputError
from provision.model.fields import file_name_in, is_url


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
        file, written = _read(project_inventory(path))
        cluster = given_keys(written.cluster) | {key: value for key, value in overrides.items() if value is not None}
        return provider_named(written.machines).load(Request(file, written, cluster, ask, limit, not find_machines))
    except OSError as error:  # Even asking whether a file exists can be refused.
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}.") from None


def _read(path: Path) -> tuple[YamlFile, InventoryFile]:
    """Another tool's file counts as one of ours that only names it."""
    if is_vagrantfile(path):
        return YamlFile(path), InventoryFile(machines="vagrant")
    return (YamlFile(path), InventoryFile(machines=str(path.absolute()))) if is_ansible(path) else read_own(path)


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
    for chart in filter(None, (inventory.network_chart, *(inventory.charts or ()))):
        read_values(chart)
        if chart.is_local:
            check_chart_path(Path(chart.chart))


def with_bundled_manifests(inventory: Inventory) -> Inventory:
    """Put the bundle's manifests where downloaded ones are kept, and have the inventory name those copies."""
    if not inventory.bundle:
        return inventory
    bundle = Bundle.at(inventory.bundle)

    def unpack(url: str, name: str | None = None) -> bool:
        if sha256 := bundle.index.manifests.get(manifest_key(url)):
            write_private(cached_copy(url, name), bundle.content(sha256))
        return bool(sha256)

    def local(source: str) -> str:
        if is_url(source) and not unpack(source):
            name = file_name_in(source)
            raise InputError(f"The bundle {bundle.path} lacks the manifest {name}. `provision bundle` makes a new one.")
        return str(cached_copy(source)) if is_url(source) else source

    releases = [*(one.releases for one in NETWORKS.values()), *(one.releases for one in ADDONS.values())]
    for pinned in (file for several in releases for release in several for file in release.manifests):
        unpack(pinned.url, pinned.file_name)
    cni = inventory.cluster.cni
    if cni and cni.manifest:
        cni = cni.model_copy(update={"manifest": local(cni.manifest)})
    return inventory.model_copy(
        update={
            "cluster": inventory.cluster.model_copy(update={"cni": cni}),
            "manifests": tuple(map(local, inventory.manifests)),
            "default_kubernetes": bundle.kubernetes,
        }
    )
