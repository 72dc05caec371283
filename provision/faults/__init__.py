"""Faults to plant, for exercises and for the tests. Each has the code that `doctor` should give it."""

from provision.faults import control_plane, network, node
from provision.faults.fault import Fault

FAULTS = {
    value.code: value
    for module in (node, network, control_plane)
    for value in vars(module).values()
    if isinstance(value, Fault)
}
