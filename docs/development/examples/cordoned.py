"""A node that was closed to new pods, and never opened again."""

from collections.abc import Iterator

from provision.doctor import steps
from provision.doctor.case import Machine
from provision.doctor.cause import FaultStep, Layer, RepairContext, Sighting, host_cause
from provision.model.change import Change

_TAINT = "node.kubernetes.io/unschedulable:NoSchedule"


@host_cause("node-cordoned", Layer.WORKLOAD, "Run kubectl uncordon on the node.")
def node_cordoned(machine: Machine) -> Iterator[Sighting]:
    """A cordoned node keeps its pods but gets no new ones, so the other nodes carry all new work."""
    if machine.node and _TAINT in machine.node.taints:
        yield Sighting("it is cordoned, so it gets no new pods", [f"its Node has the taint {_TAINT}"], "warning")


@node_cordoned.repair()
def uncordon(context: RepairContext) -> Iterator[Change]:
    name = context.machine.node_name
    yield steps.change_object(context.case, "", f"node/{name}", "uncordon", summary=f"uncordon {name}")


@node_cordoned.fault(on="worker", nodes=3)
def plant_node_cordoned(machine: Machine) -> Iterator[FaultStep]:
    """Cordon a worker."""
    yield steps.kubectl(machine.case, "cordon", machine.node_name, summary="cordon the node")
    yield steps.wait_for_node(machine, ".spec.taints", "unschedulable")
