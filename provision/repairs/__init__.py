"""The changes that cure a finding. None resets anything, and each keeps a copy of a file before it changes it."""

from provision.repairs import (
    agents,
    cni_configs,
    control_plane,
    credentials,
    firewalls,
    host,
    links,
    moving,
    ranges,
    runtime,
    workloads,
)
from provision.repairs.repair import Repair

_MODULES = (agents, cni_configs, control_plane, credentials, firewalls, host, links, moving, ranges, runtime, workloads)
REPAIRS = {
    code: value
    for module in _MODULES
    for value in vars(module).values()
    if isinstance(value, Repair)
    for code in value.codes
}
