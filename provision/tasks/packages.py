"""Packages, installed the way upstream documents, so that the cluster can be upgraded by hand."""

import shlex
from collections.abc import Iterator

from provision.engine.task import task
from provision.model.change import Change, Run
from provision.model.host_facts import HostFacts
from provision.model.spec import ClusterSpec
from provision.model.version import Version
from provision.remote.log import redact
from provision.tasks.files import ensure_file

NETWORK_HICCUP = (
    r"connection reset|unexpected EOF|Hash Sum mismatch|Empty reply|Temporary failure|TLS handshake timeout|"
    r"\b50[234]\b +(Bad|Service|Gateway)|error: 50[234]"
)

_KEY = "/etc/apt/keyrings/provision-kubernetes.asc"
_SOURCE = "/etc/apt/sources.list.d/kubernetes.list"
_KUBERNETES = ("kubelet", "kubeadm", "kubectl")
_PLUGINS = {"bridge", "host-local", "loopback", "portmap"}
_TOOLS = {"curl": "curl", "iptables": "iptables", "conntrack": "conntrack", "ethtool": "ethtool", "modprobe": "kmod"}
_LOCKED = "Could not get lock|Unable to acquire the dpkg"


def apt_install(summary: str, *packages: str) -> Change:
    script = (
        "export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1\n"
        "apt-get update || true  # Somebody else's dead repository must not stop us.\n"
        "apt-get install --yes --no-install-recommends --allow-downgrades --allow-change-held-packages "
        f"-o DPkg::Lock::Timeout=900 -o Dpkg::Options::=--force-confold {shlex.join(packages)}"
    )
    return Change(script, summary, timeout=3600, use_proxy=True, retry_on=f"{_LOCKED}|{NETWORK_HICCUP}")


def has_usable_containerd(host: HostFacts) -> bool:
    version = host.programs.get("containerd")
    return version is not None and not version.is_older_than(Version(1, 6))  # The first with CRI v1.


def has_usable_kubernetes(host: HostFacts, cluster: ClusterSpec) -> bool:
    if host.kubernetes.joined:
        return True  # Changing a member's programs is an upgrade, which has a procedure of its own.
    versions_fit = all(cluster.suitable_kubernetes.accepts(host.programs.get(name)) for name in ("kubeadm", "kubelet"))
    return versions_fit and "kubectl" in host.programs and set(host.cni_plugins) >= _PLUGINS


@task
def install_runtime(host: HostFacts) -> Iterator[Change]:
    """Containers need containerd, and the kubelet needs a few network tools."""
    missing = [package for program, package in _TOOLS.items() if program not in host.programs]
    missing += [] if "ca-certificates" in host.packages else ["ca-certificates"]
    if not has_usable_containerd(host):
        missing.append("containerd.io" if "containerd.io" in host.packages else "containerd")
    elif "runc" not in host.programs:
        missing.append("runc")
    if missing:
        yield apt_install(f"install {', '.join(missing)}", *missing)


@task
def install_kubernetes(host: HostFacts, cluster: ClusterSpec) -> Iterator[Change]:
    """Install kubeadm, the kubelet and kubectl, and hold them: an unplanned upgrade breaks a cluster."""
    installing = not has_usable_kubernetes(host, cluster)
    if installing:
        version = cluster.kubernetes
        repository = f"{cluster.mirrors.packages.rstrip('/')}/core:/stable:/v{version.without_patch}/deb/"
        yield Change(
            f"mkdir -p /etc/apt/keyrings\ncurl -fsSL --connect-timeout 30 -o {_KEY} -K -",
            redact(f"fetch the signing key of {repository}"),
            stdin=f'url = "{repository}Release.key"\n',  # Not an argument, since it may hold a password.
            use_proxy=True,
            retry_on=NETWORK_HICCUP,
        )
        source = f"deb [signed-by={_KEY}] {repository} /\n"
        yield from ensure_file(host, _SOURCE, source, mode=0o600 if "@" in source else 0o644, backup=True)
        pinned = [f"{name}={version}{'.' if version.patch is None else '-'}*" for name in _KUBERNETES]
        # The pattern takes crictl where the repository has it, and is no error where it does not.
        yield apt_install(f"install Kubernetes {version}", *pinned, "kubernetes-cni", "?exact-name(cri-tools)")
    if unheld := [n for n in _KUBERNETES if installing or (n in host.packages and not host.packages[n].held)]:
        yield Run("apt-mark", "hold", *unheld, retry_on=_LOCKED)
    if installing or not host.service("kubelet").enabled:
        yield Run("systemctl", "enable", "kubelet")
    if host.kubernetes.joined and not host.service("kubelet").active:
        yield Run("systemctl", "restart", "kubelet")
