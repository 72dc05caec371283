"""A machine that has too little of something. `up` refuses a new host for some of the same reasons."""

import re
from collections.abc import Iterator

from provision.cni.networks import DEFAULT_CNI
from provision.decide import capacity
from provision.doctor import steps
from provision.doctor.case import Case, Machine
from provision.doctor.cause import FaultStep, Layer, RepairContext, Sighting, cluster_cause, host_cause
from provision.doctor.steps import wait_for_node
from provision.model.change import Change, Run, WriteFile

_NEARLY_FULL_MB = 100
_INOTIFY_FILE = "/etc/sysctl.d/99-zz-provision-inotify.conf"
_UNREACHABLE_THRESHOLD = 50


@host_cause("inotify-exhausted", Layer.HOST, "Raise fs.inotify.max_user_instances, for good.", permanent=True)
def inotify_exhausted(machine: Machine) -> Iterator[Sighting]:
    """Root has used up its inotify instances, so the kubelet or kube-proxy fails with "too many open files"."""
    kernel = machine.vitals.kernel
    if 0 < kernel.inotify_limit <= kernel.inotify_used:
        evidence = [f"root has {kernel.inotify_used} of {kernel.inotify_limit}", *machine.said("too many open files")]
        yield Sighting("no inotify instance is left", evidence)


@inotify_exhausted.repair()
def raise_inotify_limit(context: RepairContext) -> Iterator[Change]:
    kernel = context.machine.vitals.kernel
    if not kernel.in_container:
        limit = max(kernel.inotify_used * 2, 1024)
        yield WriteFile(_INOTIFY_FILE, f"fs.inotify.max_user_instances = {limit}\n", backup=True)
        yield Run("sysctl", f"--load={_INOTIFY_FILE}")
        yield steps.restart(context.machine, "kubelet")


@inotify_exhausted.fault(shares_kernel=True)
def plant_inotify_exhausted(machine: Machine) -> Iterator[FaultStep]:
    """Allow one inotify instance."""
    yield "sysctl -w fs.inotify.max_user_instances=1; systemctl restart kubelet"


@host_cause(
    "disk-pressure",
    Layer.HOST,
    "Trim the journal and the package cache, and drop an eviction threshold that no disk can meet. "
    "If that is not enough, grow the disk.",
    explains=("image-pull-failure", "sandbox-image-unpullable"),
)
def disk_pressure(machine: Machine) -> Iterator[Sighting]:
    """Short of space or inodes, the kubelet evicts pods and taints the node, so their replacements stay Pending."""
    disks = machine.vitals.disks
    reported = bool(machine.node and not machine.is_silent and "DiskPressure" in machine.node.pressures)
    if reported or any(disk.free_mb < _NEARLY_FULL_MB or not disk.free_inodes_percent for disk in disks):
        evidence = [
            f"{d.path}: {d.free_mb} MB ({d.free_percent}%) and {d.free_inodes_percent}% of inodes free" for d in disks
        ]
        limits = machine.vitals.kubelet.settings.get("eviction-hard", "its default, 10%")
        yield Sighting("the kubelet is short of disk", [*evidence, f"it evicts at {limits}"])


@disk_pressure.repair()
def free_disk(context: RepairContext) -> Iterator[Change]:
    machine = context.machine
    yield Change("journalctl --vacuum-size=50M\napt-get clean || dnf clean all || true", "trim the journal and caches")
    limits = dict(re.findall(r"([\w.]+)<([^,]+)", machine.vitals.kubelet.settings.get("eviction-hard", "")))
    shares = {signal: float(limit[:-1]) for signal, limit in limits.items() if limit.endswith("%")}
    if absurd := [signal for signal, share in shares.items() if _UNREACHABLE_THRESHOLD < share < 100]:
        value = ", ".join(f'{signal}: "{"10%" if signal in absurd else limit}"' for signal, limit in limits.items())
        yield steps.set_kubelet_setting(machine, "evictionHard", f"{{{value}}}")
    yield steps.restart(machine, "kubelet")  # Or the taint would stay for five more minutes.


@disk_pressure.fault(on="worker")
def plant_disk_pressure(machine: Machine) -> Iterator[FaultStep]:
    """Make the kubelet want 99% of the disk free. Nothing is filled, but its pods are evicted."""
    yield steps.set_kubelet_setting(machine, "evictionHard", '{nodefs.available: "99.9%"}')
    yield steps.restart(machine, "kubelet")
    yield wait_for_node(machine, ".status.conditions", "KubeletHasDiskPressure")


@host_cause("node-too-small", Layer.HOST, "Give the machine at least 2 CPUs and 2 GB. SSH cannot do that.")
def node_too_small(machine: Machine) -> Iterator[Sighting]:
    """A control plane needs 2 CPUs and 1700 MB. With less it starts slowly, or is killed for memory."""
    system, kernel = machine.facts.system, machine.vitals.kernel
    kills = 0 if kernel.in_container else kernel.oom_kills  # A container sees its host's count.
    starved = bool(machine.node and "MemoryPressure" in machine.node.pressures)
    if starved or (machine.is_control_plane and (system.cpus < 2 or system.memory_mb < 1700)):
        evidence = [f"the kernel has killed {kills} processes for memory"] if kills else []
        if starved:
            evidence.append("the node reports MemoryPressure")
        failing = starved or (kills and not machine.case.cluster)
        size = f"{system.cpus} CPU and {system.memory_mb} MB"
        yield Sighting(f"{size} are too little", evidence or [f"it has {size}"], "error" if failing else "warning")


@cluster_cause("disk-too-small", Layer.HOST, capacity.MORE_DISK)
def disk_too_small(case: Case) -> Iterator[Sighting]:
    """A host that is still to join has no room for the programs and images, beside the share of the disk that the
    kubelet keeps free. On a member, too little disk is `disk-pressure`."""
    for machine in case.machines.values():
        is_to_join = not (machine.is_member or machine.is_load_balancer)
        if is_to_join and (shortfalls := list(capacity.disk_shortfalls(machine.facts, load_of(machine)))):
            yield Sighting("its disk is too small for a node", shortfalls, host=machine.name)


def load_of(machine: Machine) -> capacity.Load:
    """By the cluster that there is, or else by the one that `up` would build."""
    case, expected = machine.case, machine.case.examination.expected
    plane = case.control_plane
    return capacity.Load(
        kubernetes=(plane and plane.version) or expected.kubernetes,
        cni=case.cni if case.members else expected.cni or DEFAULT_CNI,
        runtime=machine.facts.crictl_runtime or "containerd",
        is_control_plane=expected.roles.get(machine.name) == "control-plane",
        eviction=(case.lead and capacity.eviction_on(case.lead.facts)) or expected.eviction,
    )
