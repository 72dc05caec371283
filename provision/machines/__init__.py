"""Where hosts come from: the table of providers, by the inventory's key `machines`."""

from collections.abc import Callable

from provision.inventory.settings import Inventory
from provision.machines.ansible import AnsibleInventory
from provision.machines.checkpoints import Checkpoint, Checkpoints
from provision.machines.owner import MachineOwner
from provision.machines.provider import Provider
from provision.machines.sandbox.lifecycle import Sandbox
from provision.machines.vagrant.project import Vagrant

PROVIDERS: dict[str, type[Provider]] = {"": Provider, "sandbox": Sandbox, "vagrant": Vagrant}


def provider_named(machines: str | None) -> type[Provider]:
    """Any other value is the path of an Ansible inventory."""
    return PROVIDERS.get((machines or "").strip().lower(), AnsibleInventory)


def provider_of(inventory: Inventory, progress: Callable[[str], None]) -> Provider:
    return provider_named(inventory.machines)(inventory, progress)


def checkpoints_of(inventory: Inventory) -> list[Checkpoint]:
    owner = provider_of(inventory, lambda _: None)
    return Checkpoints(owner).usable() if isinstance(owner, MachineOwner) else []
