"""The machine and its kernel."""

import shlex
import time
from collections.abc import Iterator

from provision.cni.networks import ON_A_BRIDGE, TUNNELS
from provision.doctor import steps
from provision.doctor.case import Case, Machine
from provision.doctor.cause import FaultStep, Layer, RepairContext, Sighting, cluster_cause, host_cause
from provision.model.change import Change, Later
from provision.model.host_facts import HostFacts
from provision.model.paths import CA_CERTIFICATE, KUBELET_CERTIFICATE
from provision.model.runtimes import SOCKETS
from provision.tasks.node.host import configure_kernel, disable_swap, keep_kernel_settings

FORWARDING, BRIDGE_FILTER = "net.ipv4.ip_forward", "net.bridge.bridge-nf-call-iptables"
SKEW_SECONDS = 120
_BOOT_SECONDS = 300
_CTR = "ctr --namespace k8s.io containers"
_NOT_A_SANDBOX = 'labels."io.cri-containerd.kind"==container'


@cluster_cause("host-unreachable", Layer.HOST, "Start the machine, or correct its address and login.")
def host_unreachable(case: Case) -> Iterator[Sighting]:
    """SSH could not log in to a host, so nothing on it was examined."""
    for name, why in case.examination.unreachable.items():
        node = case.cluster.nodes.get(name.lower()) if case.cluster else None
        seen = [f"the API server has the node as {'Ready' if node.ready else 'NotReady'}"] if node else []
        yield Sighting("it cannot be reached over SSH", [*why.splitlines(), *seen], host=name)


@host_cause(
    "clock-skew",
    Layer.HOST,
    "Set the clock, and turn time synchronisation on. Renew no certificate before that.",
    explains=("control-plane-certs-expired", "kubelet-client-cert-expired", "kubelet-cannot-reach-api"),
    permanent=True,
    comes_with_sleep=True,
)
def clock_skew(machine: Machine) -> Iterator[Sighting]:
    """A clock is wrong, as after a VM was suspended. Certificates then look expired, or not yet valid."""
    offset, now = machine.facts.system.clock_offset, machine.vitals.now
    if abs(offset) < SKEW_SECONDS:
        return
    broken = [
        f"by that clock, {path} is {'not yet valid' if now < certificate.not_before else 'expired'}"
        for path in (CA_CERTIFICATE, KUBELET_CERTIFICATE)
        if (certificate := machine.vitals.certificates.get(path))
        and not certificate.not_before <= now <= certificate.not_after
        and certificate.not_before <= now - offset <= certificate.not_after
    ]
    others = (other.facts.system.clock_offset for other in machine.case.members)
    # If all agree, this computer may be the one that is wrong, unless they run on it.
    if broken or machine.case.examination.expected.runs_here or any(abs(other) < SKEW_SECONDS for other in others):
        summary = f"its clock is {abs(offset) / 60:.0f} minutes {'ahead' if offset > 0 else 'behind'}"
        says = f"it says {time.strftime('%Y-%m-%d %H:%M', time.gmtime(now))} UTC"
        yield Sighting(summary, [says, *broken, *machine.said("not yet valid")], "error" if broken else "warning")


@clock_skew.repair()
def set_clock(context: RepairContext) -> Iterator[Change]:
    if not context.machine.vitals.kernel.in_container:  # That clock is the computer's.
        script = 'read -r now; date -s "@$now"; timedatectl set-ntp false || true; timedatectl set-ntp true || true'
        yield Change(script, "set the clock by this computer's", Later("the time", lambda _: f"{time.time():.0f}\n"))
        yield from _remove_exited_containers(context.machine.facts)
        yield steps.restart(context.machine, "kubelet")


@clock_skew.fault(shares_kernel=True)
def plant_clock_skew(machine: Machine) -> Iterator[FaultStep]:
    """Set the clock back by more than a year."""
    yield "timedatectl set-ntp false || true; date -s '-400 days'; systemctl restart kubelet"


@host_cause("swap-on", Layer.HOST, "Turn swap off, and keep it off across reboots.", permanent=True)
def swap_on(machine: Machine) -> Iterator[Sighting]:
    """The kubelet refuses to start while swap is on. `swapoff` alone lasts only until the next boot."""
    if machine.facts.swap.active and machine.vitals.kubelet.settings.get("fail-swap-on") != "false":
        evidence = [f"/proc/swaps lists {', '.join(machine.facts.swap.active)}", *machine.said("swap on")]
        shared = "That swap is the computer's, not this container's. Set failSwapOn: false for the kubelet."
        advice = shared if machine.vitals.kernel.in_container else ""
        yield Sighting("swap is on, and the kubelet does not start with it", evidence, advice=advice)


@swap_on.repair(part_of_up=True)
def turn_swap_off(context: RepairContext) -> Iterator[Change]:
    yield from disable_swap(context.machine.facts)
    yield steps.restart(context.machine, "kubelet")


@swap_on.fault(shares_kernel=True)
def plant_swap_on(machine: Machine) -> Iterator[FaultStep]:
    """Turn swap on."""
    yield "dd if=/dev/zero of=/exercise.swap bs=1M count=64; chmod 600 /exercise.swap; mkswap /exercise.swap"
    yield "swapon /exercise.swap; systemctl restart kubelet"


@host_cause(
    "cgroup-v1-unsupported",
    Layer.HOST,
    "Set failCgroupV1: false for the kubelet, or boot with systemd.unified_cgroup_hierarchy=1.",
    permanent=True,
)
def cgroup_v1(machine: Machine) -> Iterator[Sighting]:
    """From Kubernetes 1.35 the kubelet exits at once on a host that uses cgroup v1."""
    version, allowed = machine.facts.programs.get("kubelet"), machine.vitals.kubelet.settings.get("fail-cgroupv1")
    if version and version.series >= (1, 35) and not machine.facts.system.cgroup_v2 and allowed != "false":
        evidence = ["there is no /sys/fs/cgroup/cgroup.controllers", *machine.said("cgroup v1")]
        yield Sighting(f"kubelet {version} refuses this host's cgroup v1", evidence)


@cgroup_v1.repair()
def allow_cgroup_v1(context: RepairContext) -> Iterator[Change]:
    yield steps.set_kubelet_setting(context.machine, "failCgroupV1", "false")
    yield steps.restart(context.machine, "kubelet")


def _turned_off(machine: Machine, setting: str) -> list[str]:
    files = machine.vitals.kernel.sysctls_turned_off.items()
    lasting = [f"{path} has {line.strip()}" for path, line in files if ("bridge" in line) == ("bridge" in setting)]
    return [f"{setting} is {machine.facts.sysctls.get(setting, 'absent: br_netfilter is not loaded')}", *lasting]


@host_cause("ip-forward-off", Layer.HOST, "Turn it on, and correct the file that turns it off.", permanent=True)
def ip_forward_off(machine: Machine) -> Iterator[Sighting]:
    """A node is its pods' router. With forwarding off they stay Running, and reach nothing beyond the node."""
    kernel = machine.vitals.kernel
    # After a boot, a pod network that is still starting may yet turn it on.
    starting = kernel.seconds_since_boot < _BOOT_SECONDS and not (machine.has_ready_agent or kernel.sysctls_turned_off)
    if machine.facts.sysctls.get(FORWARDING) == "0" and not starting:
        yield Sighting("IP forwarding is off, so its pods are cut off", _turned_off(machine, FORWARDING))


@ip_forward_off.fault()
def plant_ip_forward_off(machine: Machine) -> Iterator[FaultStep]:
    """Turn forwarding off, as a hardening guide does."""
    file = "/etc/sysctl.d/zz-hardening.conf"
    yield f"echo 'net.ipv4.ip_forward = 0' | tee {file} | sysctl --load=-"
    # The bridge plugin turns it on for each new pod, so the file is applied again until somebody corrects it.
    again = f"while grep -q '^net.*= *0' {file}; do sysctl --quiet --load={file}; sleep 0.2; done"
    yield f"systemd-run --quiet --collect sh -c {shlex.quote(again)}"


@host_cause("br-netfilter-missing", Layer.HOST, "Load br_netfilter and turn its setting on, for good.", permanent=True)
def br_netfilter_missing(machine: Machine) -> Iterator[Sighting]:
    """Between pods on one bridge, a Service's answers bypass iptables and are lost. Flannel refuses to start."""
    uses_bridge = machine.case.cni in ON_A_BRIDGE or "cni0" in machine.facts.links
    if uses_bridge and "sysctls" not in machine.facts.unknown and machine.facts.sysctls.get(BRIDGE_FILTER) != "1":
        evidence = [*_turned_off(machine, BRIDGE_FILTER), *machine.said("br_netfilter")]
        shared = machine.vitals.kernel.in_container and BRIDGE_FILTER not in machine.facts.sysctls
        advice = "On the computer that runs this container: modprobe br_netfilter" if shared else ""
        yield Sighting("bridged traffic bypasses iptables, so Services fail", evidence, advice=advice)


@ip_forward_off.repair(part_of_up=True)
@br_netfilter_missing.repair(part_of_up=True)
def turn_forwarding_on(context: RepairContext) -> Iterator[Change]:
    machine = context.machine
    if files := list(machine.vitals.kernel.sysctls_turned_off):
        expression = r"/^ *-?net.(ipv4.(ip_forward|conf.all.forwarding)|bridge.bridge-nf-call-iptables) *= *0/s/^/# /"
        yield steps.edit(machine, files, expression, f"comment the setting out in {', '.join(files)}")
    yield from (keep_kernel_settings if machine.vitals.kernel.in_container else configure_kernel)(machine.facts)
    yield from steps.recreate(context.case, (pod for pod in steps.agent_pods(machine) if not pod.ready))


@br_netfilter_missing.fault(cni=ON_A_BRIDGE)
def plant_br_netfilter_missing(machine: Machine) -> Iterator[FaultStep]:
    """Let bridged traffic bypass iptables."""
    yield "sysctl -w net.bridge.bridge-nf-call-iptables=0"


@host_cause(
    "kernel-module-missing",
    Layer.HOST,
    "Install the running kernel's extra modules (on Ubuntu: apt install linux-modules-extra-$(uname -r)), "
    "and remove any line about vxlan from /etc/modprobe.d.",
    permanent=True,
)
def kernel_module_missing(machine: Machine) -> Iterator[Sighting]:
    """The pod network needs VXLAN, and the running kernel neither has it built in nor can load it."""
    case, kernel = machine.case, machine.vitals.kernel
    wanted = case.network.needs_vxlan(case.details.settings, case.pools)
    has_tunnel = any(tunnel.port and name in machine.facts.links for name, tunnel in TUNNELS.items())
    if wanted and kernel.lacks_vxlan and not kernel.in_container and not has_tunnel:
        evidence = ["modprobe finds no vxlan to load", *machine.said("operation not supported")]
        yield Sighting("its kernel has no vxlan module", evidence)


@kernel_module_missing.fault(shares_kernel=True, cni=("flannel",))
def plant_kernel_module_missing(machine: Machine) -> Iterator[FaultStep]:
    """Unload vxlan, and forbid it in /etc/modprobe.d."""
    yield "ip link delete flannel.1; rmmod vxlan; echo 'install vxlan /bin/false' > /etc/modprobe.d/exercise.conf"
    yield from steps.recreate(machine.case, steps.agent_pods(machine))


@host_cause(
    "selinux-denies-cni",
    Layer.HOST,
    "Run: chcon -R -t container_file_t /etc/cni/net.d /opt/cni/bin, then delete the pod network's pod on that node.",
    explains=("cni-not-installed",),
    permanent=True,
)
def selinux_denies_cni(machine: Machine) -> Iterator[Sighting]:
    """SELinux is enforcing, and has stopped the pod network from writing its config or its plugin."""
    words = ('"net.d"', "conflist", 'name="bin"', "/cni")
    denials = [line for line in machine.vitals.kernel.selinux_denials if any(word in line for word in words)]
    if denials and not (machine.cni_config and machine.cni_config.owner):
        yield Sighting("SELinux stops the pod network from installing itself", denials[-2:])


def _remove_exited_containers(host: HostFacts) -> Iterator[Change]:
    """The kubelet takes a pod's newest container for the current one, and by a wrong clock that may be a dead one."""
    runtime, summary = host.kubernetes.runtime, "remove the pods' exited containers"
    if runtime == "containerd":  # ctr refuses those that run, and containerd notices only when it starts.
        script = (
            f"{_CTR} list --quiet '{_NOT_A_SANDBOX}' | xargs -r {_CTR} delete || true\nsystemctl try-restart containerd"
        )
        yield Change(script, summary)
    elif "crictl" in host.programs:
        crictl = f"crictl --runtime-endpoint {SOCKETS[runtime]}"
        yield Change(f"{crictl} ps --quiet --state exited | xargs -r {crictl} rm || true", summary)
