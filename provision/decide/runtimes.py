"""Choose each node's container runtime."""

from collections.abc import Iterator

from provision.model.host_facts import HostFacts
from provision.model.inventory import Inventory
from provision.model.runtimes import Runtime
from provision.model.snapshot import Snapshot
from provision.model.spec import NodeSpec


def choose_runtime(inventory: Inventory, snapshot: Snapshot, name: str) -> Runtime:
    return "containerd"


def runtime_conflicts(node: NodeSpec, member: HostFacts) -> Iterator[str]:
    """Why this member of the cluster cannot have the runtime that it should without a rebuild."""
    yield from ()
