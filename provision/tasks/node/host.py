"""Settings of the operating system that Kubernetes and its downloads need, made to last across reboots."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from provision.engine.task import task
from provision.model.change import Change, Run, WriteFile, ensure_file
from provision.model.fields import Proxy
from provision.model.host_facts import HostFacts
from provision.model.needs import Packages
from provision.model.paths import PROXY_SETTINGS, SELINUX_CONFIG
from provision.model.runtimes import SERVICES
from provision.model.scripts import edit
from provision.model.spec import ClusterSpec, Teardown
from provision.tasks.node.distributions import distribution

SYSCTL_FILE = "/etc/sysctl.d/99-zz-provision.conf"  # After 99-sysctl.conf, where hardening guides turn forwarding off.
MODULES_FILE = "/etc/modules-load.d/provision.conf"
_SYSCTLS = ("net.ipv4.ip_forward", "net.bridge.bridge-nf-call-iptables", "net.bridge.bridge-nf-call-ip6tables")
_APPARMOR_STACKING = "kernel.apparmor_restrict_unprivileged_unconfined"
_HOSTS_TEMPLATES = "/etc/cloud/templates/hosts."
_BEGIN, _END = "# BEGIN provision: the cluster's nodes", "# END provision"


@task
def disable_swap(host: HostFacts) -> Iterator[Change]:
    """The kubelet refuses to start while swap is on."""
    if host.swap.active:
        yield Run("swapoff", "--all")
    fstab = host.files.get("/etc/fstab", "")
    without_swap = re.sub(r"(?m)^(?=[ \t]*[^#\s]\S*[ \t]+\S+[ \t]+swap\b)", "# ", fstab)
    if without_swap != fstab:
        by_hand = edit("/etc/fstab", fstab, without_swap)
        yield WriteFile(
            "/etc/fstab", without_swap, backup=True, summary="comment out swap in /etc/fstab", by_hand=by_hand
        )
    for unit, state in host.swap.units.items():
        yield Run("systemctl", "mask" if state == "generated" else "disable", "--", unit)


@task
def configure_kernel(host: HostFacts) -> Iterator[Change]:
    """Pods need overlay file systems, forwarding, and bridged traffic that passes through iptables."""
    # Test for the feature, not the module: modprobe can fail for what is built in.
    if not host.system.has_overlayfs:
        yield Run("modprobe", "overlay")
    if _SYSCTLS[1] not in host.sysctls:
        yield _load_module(host, "br_netfilter")
    yield from keep_kernel_settings(host)


def keep_kernel_settings(host: HostFacts) -> Iterator[Change]:
    """All that a container can do of that."""
    yield from ensure_file(host, MODULES_FILE, "overlay\nbr_netfilter\n")
    written = list(ensure_file(host, SYSCTL_FILE, "".join(f"{name} = 1\n" for name in _SYSCTLS)))
    yield from written
    # A new file is always loaded: installing Docker turns forwarding on, which a plan cannot foresee.
    if written or any(host.sysctls.get(name) != "1" for name in _SYSCTLS[:2]):
        yield Run("sysctl", "--ignore", f"--load={SYSCTL_FILE}", summary="turn on forwarding and bridge filtering")


def _load_module(host: HostFacts, name: str) -> Change:
    load = f"modprobe {name}"
    if not (install := distribution(host).install_kernel_modules()):
        return Change(load, load, advice=f"Install this kernel's package of extra modules, if it has no {name}.")
    advice = "If the repository no longer has the modules of this kernel, update the system and reboot it."
    script = f"if ! {load}; then\n{{}}\n{load}\nfi"
    by_hand = script.format(install.by_hand or install.script)
    if isinstance(install.needs, Packages):
        install = replace(install, needs=replace(install.needs, unless=f"modprobe --dry-run {name}"))
    return replace(install, script=script.format(install.script), summary=load, advice=advice, by_hand=by_hand)


@task
def allow_signals_in_pods(host: HostFacts) -> Iterator[Change]:
    """With this setting of Ubuntu's, AppArmor stops the processes of one container from signalling each other."""
    if host.sysctls.get(_APPARMOR_STACKING) == "1":
        path = "/etc/sysctl.d/99-zz-provision-apparmor.conf"
        yield from ensure_file(host, path, f"{_APPARMOR_STACKING} = 0\n")
        note = (
            f"{_APPARMOR_STACKING} is now 0, since it breaks signals in pods that start while it is 1. "
            "Containers stay confined by AppArmor."
        )
        yield Change(f"sysctl --load={path}", "let processes in a pod signal each other", note=note)


@task
def relax_selinux(host: HostFacts, teardown: Teardown) -> Iterator[Change]:
    """Pod networks have to reach the host's files, so kubeadm's guide sets SELinux to permissive."""
    if teardown.spares(host):  # Whoever runs a cluster under SELinux has seen to its policy.
        return
    if host.system.selinux_enforces:
        note = f"{host.name}: SELinux is now permissive, as kubeadm's guide asks."
        yield Change("setenforce 0", "setenforce 0", note=note)
    if config := host.files.get(SELINUX_CONFIG):
        permissive = re.sub(r"(?m)^SELINUX=enforcing\b", "SELINUX=permissive", config)
        yield from ensure_file(host, SELINUX_CONFIG, permissive, backup=True)


@task
def name_nodes(host: HostFacts, cluster: ClusterSpec) -> Iterator[Change]:
    """Let each node find the others by name."""
    entries = [f"{node.node_ip} {node.name}\n" for node in cluster.members]
    block = f"{_BEGIN}\n{''.join(entries)}{_END}\n"

    def renewed(old: re.Match[str]) -> str:
        return old[0] if sorted(old[1].splitlines(keepends=True)) == sorted(entries) else block

    # cloud-init may write /etc/hosts afresh from its template at each boot.
    for path in ("/etc/hosts", *(path for path in host.files if path.startswith(_HOSTS_TEMPLATES))):
        old = host.files.get(path, "")
        new, replaced = re.subn(rf"(?ms)^{re.escape(_BEGIN)}\n(.*?)^{_END}$\n?", renewed, old)
        if not replaced:  # Ahead of the line that puts the host's own name on 127.0.1.1, but after a template's header.
            new = re.sub(r"\A(## *template:.*\n)?", lambda header: header[0] + block, old)
        yield from ensure_file(host, path, new, backup=True)


@task
def configure_proxy(host: HostFacts, cluster: ClusterSpec) -> Iterator[Change]:
    """The package manager and the runtime have to know the proxy."""
    if cluster.proxy:
        # A file for root, because anyone can read a unit's Environment lines, and the URL may hold a password.
        yield from ensure_file(host, PROXY_SETTINGS, _environment(cluster.proxy, cluster), mode=0o600)
        for service in (SERVICES[node.runtime][0] for node in cluster.nodes if node.host == host.name):
            drop_in = f"/etc/systemd/system/{service}.service.d/provision-proxy.conf"
            yield from ensure_file(host, drop_in, f"[Service]\nEnvironmentFile=-{PROXY_SETTINGS}\n")
    elif PROXY_SETTINGS in host.digests:
        yield from ensure_file(host, PROXY_SETTINGS, "")  # Emptied, not removed: the runtime is then seen as stale.
    yield from distribution(host).use_proxy(cluster)


def proxy_will_change(host: HostFacts, cluster: ClusterSpec) -> bool:
    return any(True for _ in configure_proxy(host, cluster))


def _environment(proxy: Proxy, cluster: ClusterSpec) -> str:
    inside = [cluster.pod_cidr, cluster.service_cidr, *(n for node in cluster.nodes for n in (node.node_ip, node.name))]
    inside += [str(other.node_ip) for other in cluster.other_nodes] + (
        [cluster.endpoint.address] if cluster.endpoint else []
    )
    direct = ["localhost", "127.0.0.1", ".svc", ".cluster.local", *map(str, inside), *proxy.no_proxy]
    values = {f"{scheme}_proxy": url for scheme, url in proxy.urls.items()} | {"no_proxy": ",".join(direct)}
    return "".join(f"{key}={shlex.quote(value)}\n" for name, value in values.items() for key in (name, name.upper()))
