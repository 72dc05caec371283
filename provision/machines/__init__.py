"""Where hosts come from, when the inventory does not give their addresses."""

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from provision.inventory.settings import Inventory
from provision.model.errors import InputError

if TYPE_CHECKING:
    from provision.machines.sandbox.lifecycle import Sandbox


def can_run_sandbox() -> bool:
    return sys.platform == "linux" and os.geteuid() == 0


def sandbox_of(inventory: Inventory, progress: Callable[[str], None]) -> "Sandbox":
    if inventory.machines != "sandbox":
        raise InputError(f"{inventory.path.name} does not say `machines: sandbox`, so it has no sandbox.")
    if not can_run_sandbox():
        how = "Run the command with sudo" if sys.platform == "linux" else "Run it in a Linux VM"
        raise InputError(
            f"The sandbox needs Linux and root. {how}, or list machines of your own in the inventory, "
            "which works from any system without root."
        )
    from provision.machines.sandbox.lifecycle import Sandbox  # It imports modules that only Linux has.

    return Sandbox(inventory, progress)
