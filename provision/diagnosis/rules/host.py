"""The machine and its kernel."""

import time
from collections.abc import Iterator

from provision.cni.paths import TUNNELS
from provision.diagnosis.case import Case, Machine
from provision.diagnosis.rule import Cause, Layer, cluster_rule, host_rule
from provision.model.paths import CA_CERTIFICATE, KUBELET_CERTIFICATE

FORWARDING, BRIDGE_FILTER = "net.ipv4.ip_forward", "net.bridge.bridge-nf-call-iptables"

_SKEW_SECONDS = 120
_BOOT_SECONDS = 300
_NEARLY_FULL_MB = 100


@cluster_rule("host-unreachable", Layer.HOST, "Start the machine, or correct its address and login.")
def host_unreachable(case: Case) -> Iterator[Cause]:
    """SSH could not log in to a host, so nothing on it was examined."""
    for name, why in case.examination.unreachable.items():
        node = case.cluster.nodes.get(name.lower()) if case.cluster else None
        seen = [f"the API server has the node as {'Ready' if node.ready else 'NotReady'}"] if node else []
        yield Cause("it cannot be reached over SSH", [*why.splitlines(), *seen], host=name)


@host_rule(
    "clock-skew",
    Layer.HOST,
    "Set the clock, and turn time synchronisation on. Renew no certificate before that.",
    explains=("control-plane-certs-expired", "kubelet-client-cert-expired", "kubelet-cannot-reach-api"),
    lasting=True,
)
def clock_skew(machine: Machine) -> Iterator[Cause]:
    """A clock is wrong, as after a VM was suspended. Certificates then look expired, or not yet valid."""
    offset, now = machine.facts.system.clock_offset, machine.vitals.now
    if abs(offset) < _SKEW_SECONDS:
        return
    broken = [
        f"by that clock, {path} is {'not yet valid' if now < certificate.not_before else 'expired'}"
        for path in (CA_CERTIFICATE, KUBELET_CERTIFICATE)
        if (certificate := machine.vitals.certificates.get(path))
        and not certificate.not_before <= now <= certificate.not_after
        and certificate.not_before <= now - offset <= certificate.not_after
    ]
    others = (other.facts.system.clock_offset for other in machine.case.members)
    if broken or any(abs(other) < _SKEW_SECONDS for other in others):  # If all agree, this computer may be wrong.
        summary = f"its clock is {abs(offset) / 60:.0f} minutes {'ahead' if offset > 0 else 'behind'}"
        says = f"it says {time.strftime('%Y-%m-%d %H:%M', time.gmtime(now))} UTC"
        yield Cause(summary, [says, *broken, *machine.said("not yet valid")], "error" if broken else "warning")


@host_rule("swap-on", Layer.HOST, "Turn swap off, and keep it off across reboots.", lasting=True)
def swap_on(machine: Machine) -> Iterator[Cause]:
    """The kubelet refuses to start while swap is on. `swapoff` alone lasts only until the next boot."""
    if machine.facts.swap.active and machine.vitals.kubelet.settings.get("fail-swap-on") != "false":
        evidence = [f"/proc/swaps lists {', '.join(machine.facts.swap.active)}", *machine.said("swap on")]
        shared = "That swap is the computer's, not this container's. Set failSwapOn: false for the kubelet."
        advice = shared if machine.vitals.kernel.in_container else ""
        yield Cause("swap is on, and the kubelet does not start with it", evidence, advice=advice)


@host_rule(
    "cgroup-v1-unsupported",
    Layer.HOST,
    "Set failCgroupV1: false for the kubelet, or boot with systemd.unified_cgroup_hierarchy=1.",
    lasting=True,
)
def cgroup_v1(machine: Machine) -> Iterator[Cause]:
    """From Kubernetes 1.35 the kubelet exits at once on a host that uses cgroup v1."""
    version, allowed = machine.facts.programs.get("kubelet"), machine.vitals.kubelet.settings.get("fail-cgroupv1")
    if version and version.series >= (1, 35) and not machine.facts.system.cgroup_v2 and allowed != "false":
        evidence = ["there is no /sys/fs/cgroup/cgroup.controllers", *machine.said("cgroup v1")]
        yield Cause(f"kubelet {version} refuses this host's cgroup v1", evidence)


def _turned_off(machine: Machine, setting: str) -> list[str]:
    files = machine.vitals.kernel.sysctls_turned_off.items()
    lasting = [f"{path} has {line.strip()}" for path, line in files if ("bridge" in line) == ("bridge" in setting)]
    return [f"{setting} is {machine.facts.sysctls.get(setting, 'absent: br_netfilter is not loaded')}", *lasting]


@host_rule("ip-forward-off", Layer.HOST, "Turn it on, and correct the file that turns it off.", lasting=True)
def ip_forward_off(machine: Machine) -> Iterator[Cause]:
    """A node is its pods' router. With forwarding off they stay Running, and reach nothing beyond the node."""
    kernel = machine.vitals.kernel
    # After a boot, a pod network that is still starting may yet turn it on.
    starting = kernel.seconds_since_boot < _BOOT_SECONDS and not (machine.has_ready_agent or kernel.sysctls_turned_off)
    if machine.facts.sysctls.get(FORWARDING) == "0" and not starting:
        yield Cause("IP forwarding is off, so its pods are cut off", _turned_off(machine, FORWARDING))


@host_rule("br-netfilter-missing", Layer.HOST, "Load br_netfilter and turn its setting on, for good.", lasting=True)
def br_netfilter_missing(machine: Machine) -> Iterator[Cause]:
    """Between pods on one bridge, a Service's answers bypass iptables and are lost. Flannel refuses to start."""
    uses_bridge = machine.case.cni in ("flannel", "bridge") or "cni0" in machine.facts.links
    if uses_bridge and "sysctls" not in machine.facts.unknown and machine.facts.sysctls.get(BRIDGE_FILTER) != "1":
        evidence = [*_turned_off(machine, BRIDGE_FILTER), *machine.said("br_netfilter")]
        shared = machine.vitals.kernel.in_container and BRIDGE_FILTER not in machine.facts.sysctls
        advice = "On the computer that runs this container: modprobe br_netfilter" if shared else ""
        yield Cause("bridged traffic bypasses iptables, so Services fail", evidence, advice=advice)


@host_rule(
    "kernel-module-missing",
    Layer.HOST,
    "Install the running kernel's extra modules (on Ubuntu: apt install linux-modules-extra-$(uname -r)), "
    "and remove any line about vxlan from /etc/modprobe.d.",
    lasting=True,
)
def kernel_module_missing(machine: Machine) -> Iterator[Cause]:
    """The pod network needs VXLAN, and the running kernel neither has it built in nor can load it."""
    case, kernel = machine.case, machine.vitals.kernel
    wanted = '"vxlan"' in case.details.settings.get("net-conf.json", "") or any(
        pool.modes["vxlanMode"] != "Never" for pool in case.details.calico_pools
    )
    if wanted and kernel.lacks_vxlan and not kernel.in_container and not set(TUNNELS[:2]) & set(machine.facts.links):
        evidence = ["modprobe finds no vxlan to load", *machine.said("operation not supported")]
        yield Cause("its kernel has no vxlan module", evidence)


@host_rule(
    "selinux-denies-cni",
    Layer.HOST,
    "Run: chcon -R -t container_file_t /etc/cni/net.d /opt/cni/bin, then delete the pod network's pod on that node.",
    explains=("cni-not-installed",),
    lasting=True,
)
def selinux_denies_cni(machine: Machine) -> Iterator[Cause]:
    """SELinux is enforcing, and has stopped the pod network from writing its config or its plugin."""
    words = ('"net.d"', "conflist", 'name="bin"', "/cni")
    denials = [line for line in machine.vitals.kernel.selinux_denials if any(word in line for word in words)]
    if denials and not (machine.cni_config and machine.cni_config.owner):
        yield Cause("SELinux stops the pod network from installing itself", denials[-2:])


@host_rule("inotify-exhausted", Layer.HOST, "Raise fs.inotify.max_user_instances, for good.", lasting=True)
def inotify_exhausted(machine: Machine) -> Iterator[Cause]:
    """Root has used up its inotify instances, so the kubelet or kube-proxy fails with "too many open files"."""
    kernel = machine.vitals.kernel
    if 0 < kernel.inotify_limit <= kernel.inotify_used:
        evidence = [f"root has {kernel.inotify_used} of {kernel.inotify_limit}", *machine.said("too many open files")]
        yield Cause("no inotify instance is left", evidence)


@host_rule(
    "disk-pressure",
    Layer.HOST,
    "Trim the journal and the package cache, and drop an eviction threshold that no disk can meet. "
    "If that is not enough, grow the disk.",
    explains=("image-pull-failure", "sandbox-image-unpullable"),
)
def disk_pressure(machine: Machine) -> Iterator[Cause]:
    """Short of space or inodes, the kubelet evicts pods and taints the node, so their replacements stay Pending."""
    disks = machine.vitals.disks
    reported = bool(machine.node and not machine.is_silent and "DiskPressure" in machine.node.pressures)
    if reported or any(disk.free_mb < _NEARLY_FULL_MB or not disk.free_inodes_percent for disk in disks):
        evidence = [
            f"{d.path}: {d.free_mb} MB ({d.free_percent}%) and {d.free_inodes_percent}% of inodes free" for d in disks
        ]
        limits = machine.vitals.kubelet.settings.get("eviction-hard", "its default, 10%")
        yield Cause("the kubelet is short of disk", [*evidence, f"it evicts at {limits}"])


@host_rule("node-too-small", Layer.HOST, "Give the machine at least 2 CPUs and 2 GB. SSH cannot do that.")
def node_too_small(machine: Machine) -> Iterator[Cause]:
    """A control plane needs 2 CPUs and 1700 MB. With less it starts slowly, or is killed for memory."""
    system, kernel = machine.facts.system, machine.vitals.kernel
    kills = 0 if kernel.in_container else kernel.oom_kills  # A container sees its host's count.
    starved = bool(machine.node and "MemoryPressure" in machine.node.pressures)
    if starved or (machine.is_control_plane and (system.cpus < 2 or system.memory_mb < 1700)):
        evidence = [f"the kernel has killed {kills} processes for memory"] * bool(kills)
        evidence += ["the node reports MemoryPressure"] * starved
        failing = starved or (kills and not machine.case.cluster)
        size = f"{system.cpus} CPU and {system.memory_mb} MB"
        yield Cause(f"{size} are too little", evidence or [f"it has {size}"], "error" if failing else "warning")
