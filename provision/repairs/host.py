"""Repairs of the machine and of the kubelet's settings."""

import re
import shlex
import time
from collections.abc import Iterator

from provision.model.change import Change, Later, Run, WriteFile, backup_script
from provision.model.host_facts import HostFacts
from provision.model.runtimes import SOCKETS
from provision.repairs import steps
from provision.repairs.repair import Site, repair
from provision.tasks.host import configure_kernel, disable_swap

_INOTIFY_FILE = "/etc/sysctl.d/99-zz-provision-inotify.conf"
_UNREACHABLE_THRESHOLD = 50
_CTR = "ctr --namespace k8s.io containers"
_NOT_A_SANDBOX = 'labels."io.cri-containerd.kind"==container'


@repair("swap-on", part_of_up=True)
def turn_swap_off(site: Site) -> Iterator[Change]:
    yield from disable_swap(site.machine.facts)
    yield steps.restart(site.machine, "kubelet")


@repair("ip-forward-off", "br-netfilter-missing", part_of_up=True)
def turn_forwarding_on(site: Site) -> Iterator[Change]:
    machine = site.machine
    if files := list(machine.vitals.kernel.sysctls_turned_off):
        expression = r"/^ *-?net.(ipv4.(ip_forward|conf.all.forwarding)|bridge.bridge-nf-call-iptables) *= *0/s/^/# /"
        yield steps.edit(machine, files, expression, f"comment the setting out in {', '.join(files)}")
    changes = configure_kernel(machine.facts)
    yield from (c for c in changes if not (machine.vitals.kernel.in_container and c.summary.startswith("modprobe")))
    yield from steps.recreate(site.case, (pod for pod in steps.agent_pods(machine) if not pod.ready))


@repair("clock-skew")
def set_clock(site: Site) -> Iterator[Change]:
    if not site.machine.vitals.kernel.in_container:  # That clock is the computer's.
        script = 'read -r now; date -s "@$now"; timedatectl set-ntp false || true; timedatectl set-ntp true || true'
        yield Change(script, "set the clock by this computer's", Later("the time", lambda _: f"{time.time():.0f}\n"))
        yield from _remove_exited_containers(site.machine.facts)
        yield steps.restart(site.machine, "kubelet")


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


@repair("inotify-exhausted")
def raise_inotify_limit(site: Site) -> Iterator[Change]:
    kernel = site.machine.vitals.kernel
    if not kernel.in_container:
        limit = max(kernel.inotify_used * 2, 1024)
        yield WriteFile(_INOTIFY_FILE, f"fs.inotify.max_user_instances = {limit}\n", backup=True)
        yield Run("sysctl", f"--load={_INOTIFY_FILE}")
        yield steps.restart(site.machine, "kubelet")


@repair("cgroup-v1-unsupported")
def allow_cgroup_v1(site: Site) -> Iterator[Change]:
    yield steps.set_kubelet_setting(site.machine, "failCgroupV1", "false")
    yield steps.restart(site.machine, "kubelet")


@repair("disk-pressure")
def free_disk(site: Site) -> Iterator[Change]:
    machine = site.machine
    yield Change("journalctl --vacuum-size=50M\napt-get clean || dnf clean all || true", "trim the journal and caches")
    limits = dict(re.findall(r"([\w.]+)<([^,]+)", machine.vitals.kubelet.settings.get("eviction-hard", "")))
    shares = {signal: float(limit[:-1]) for signal, limit in limits.items() if limit.endswith("%")}
    if absurd := [signal for signal, share in shares.items() if _UNREACHABLE_THRESHOLD < share < 100]:
        value = ", ".join(f'{signal}: "{"10%" if signal in absurd else limit}"' for signal, limit in limits.items())
        yield steps.set_kubelet_setting(machine, "evictionHard", f"{{{value}}}")
    yield steps.restart(machine, "kubelet")  # Or the taint would stay for five more minutes.


@repair("hostname-changed", "duplicate-hostname", part_of_up=True)
def pin_node_name(site: Site) -> Iterator[Change]:
    yield steps.set_kubelet_flag(site.machine, "hostname-override", site.machine.node_name)
    yield steps.restart(site.machine, "kubelet")


@repair("duplicate-machine-id")
def new_machine_id(site: Site) -> Iterator[Change]:
    script = (
        f"{backup_script('/etc/machine-id')}\ntr -d - < /proc/sys/kernel/random/uuid > /etc/machine-id\n"
        "systemctl restart systemd-journald"  # It files the journal under the id.
    )
    yield Change(script, "make a new machine id", note=f"{site.machine.name} asks DHCP anew when you reboot it.")


@repair("node-ip-is-nat")
def set_node_ip(site: Site) -> Iterator[Change]:
    if address := site.machine.lab_address:
        yield steps.set_kubelet_flag(site.machine, "node-ip", address)
        yield steps.restart(site.machine, "kubelet")
        if site.machine.node and site.machine.node.address != address:
            query = f"k get node {site.machine.node_name} -o jsonpath={{.status.addresses}} | grep -qF '\"{address}\"'"
            yield steps.on_the_api(site.case, steps.until(query, 120, "the new address"), "wait for the new address")
            yield from steps.recreate(site.case, steps.agent_pods(site.machine))


@repair("kubelet-flag-removed")
def drop_flag(site: Site) -> Iterator[Change]:
    yield steps.drop_kubelet_flag(site.machine, site.cause.subject)
    if site.cause.subject == site.machine.vitals.kubelet.unknown_flags[-1]:
        yield steps.restart(site.machine, "kubelet")


@repair("port-held-by-other-process")
def stop_holder(site: Site) -> Iterator[Change]:
    unit = shlex.quote(site.cause.subject)
    yield Change(f"systemctl disable {unit} || true\nsystemctl stop {unit}", f"stop and disable {site.cause.subject}")
    if site.machine.is_member:
        yield steps.restart(site.machine, "kubelet")
