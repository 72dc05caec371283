"""A source of machines."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import BaseModel, ValidationError

from provision.files.yaml_file import YamlFile, explain
from provision.inventory.ansible.limit import cuts_a_cluster, limited_to
from provision.inventory.hosts import Entry, gather
from provision.inventory.own_format import GROUPS, InventoryFile
from provision.inventory.settings import ClusterSettings, Inventory, LabSettings
from provision.model.errors import InputError
from provision.model.hosts import Host

Ask = Callable[[str], bool]


@dataclass(frozen=True)
class Request:
    """An inventory as it was written, and how it is to be read."""

    file: YamlFile
    written: InventoryFile
    cluster: Mapping[str, Any]
    """The keys of its `cluster` section, with the flags on top."""
    ask: Ask | None
    limit: str | None
    offline: bool
    """No program may be asked for the machines."""

    @property
    def ssh(self) -> dict[str, Any]:
        return given_keys(self.written.ssh)

    def inventory(self, found: Mapping[str, Any]) -> Inventory:
        """`found` has fields of an Inventory. Its `cluster`, if any, takes the place of the request's."""
        try:
            cluster = ClusterSettings.model_validate(found.get("cluster", self.cluster))
        except ValidationError as error:
            raise InputError(explain(error, ClusterSettings)[1]) from None
        fields: dict[str, Any] = {name: getattr(self.written, name) for name in LabSettings.model_fields}
        fields |= {**found, "cluster": cluster}
        return Inventory.model_construct(path=self.file.path.absolute(), limit=self.limit, **fields)


class Provider:
    """The user's own machines, at the addresses that the inventory gives. Other sources override what differs."""

    finds_roles: ClassVar[bool] = False
    """An inventory may then list no host at all."""
    start_step: ClassVar[str] = ""
    """For one that starts its machines itself: what to call the step in which `up` does that."""

    def __init__(self, inventory: Inventory, progress: Callable[[str], None]) -> None:
        self._inventory = inventory
        self._progress = progress

    @classmethod
    def load(cls, request: Request) -> Inventory:
        inventory = request.inventory(cls.find(request))
        if request.limit is not None:
            groups = inventory.groups()
            groups["all"] += inventory.left_alone
            check_whole(request.limit, limited_to(request.limit, groups), inventory.hosts)
        return inventory

    @classmethod
    def find(cls, request: Request) -> dict[str, Any]:
        """The hosts, and any other fields of the Inventory that come with them."""
        return {"hosts": gather(cls.entries(request))}

    @classmethod
    def entries(cls, request: Request) -> Iterator[Entry]:
        """The hosts that the file itself lists."""
        file, written = request.file, request.written
        if not (written.control_planes or (cls.finds_roles and not (written.workers or written.load_balancer))):
            raise file.error(("control_planes",), "the inventory needs `control_planes:` with at least one host")
        for group, role in GROUPS.items():
            for name, host in getattr(written, group).items():
                if written.machines and host.address:
                    problem = f"{name} has an address, but `machines: {written.machines}` chooses addresses"
                    raise file.error((group, name), problem + cls.address_hint(name, host.address))
                inherited = request.ssh | ({} if written.machines else {"address": name})
                yield Entry(name, role, file.origin((group, name)), given_keys(host), inherited)

    @classmethod
    def address_hint(cls, name: str, address: str) -> str:
        return ""

    def up(self) -> None:
        """Start whatever is not running."""

    def described(self) -> Inventory:
        """The inventory with all that is known of the machines without asking them."""
        return self._inventory

    def located(self, hosts: Iterable[Host]) -> Inventory:
        """The inventory for a run that needs these hosts."""
        return self._inventory


def check_whole(limit: str, chosen: Collection[str], hosts: Iterable[Host]) -> None:
    names = [host.name for host in hosts]
    if left_out := [name for name in names if name not in chosen]:
        raise cuts_a_cluster(limit, left_out, names)


def given_keys(settings: BaseModel) -> dict[str, Any]:
    return {key: value for key, value in settings if key in settings.model_fields_set}
