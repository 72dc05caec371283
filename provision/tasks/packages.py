"""Packages, installed the way upstream documents, so that the cluster can be upgraded by hand."""

import shlex
from collections.abc import Iterator

from provision.engine.task import task
from provision.model.change import Change, Run
from provision.model.host_facts import HostFacts
from provision.model.spec import ClusterSpec, Teardown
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
# By program. A reset needs ipset and nft to see what a pod network made from inside its container.
_TOOLS = {name: name for name in ("curl", "iptables", "conntrack", "ethtool", "ipset")} | {
    "nft": "nftables",
    "modprobe": "kmod",
}
_LOCKED = "Could not get lock|Unable to acquire the dpkg"


def apt_install(summary: str, *packages: str) -> Change:
    script = (
        "export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1\n"
        "apt-get update || true  # Somebody else's dead repository must not stop us.\n"
        "apt-get install --yes --no-install-recommends --allow-downgrades --allow-change-held-packages "
        f"-o DPkg::Lock::Timeout=900 -o Dpkg::Options::=--force-confold {shlex.join(packages)}"
    )
    # Without an input of its own, apt would swallow the lines that are pasted after it.
    by_hand = (
        "apt-get update < /dev/null\nDEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "
        f"--allow-downgrades \\\n    --allow-change-held-packages {shlex.join(packages)} < /dev/null"
    )
    return Change(
        script, summary, timeout=3600, use_proxy=True, retry_on=f"{_LOCKED}|{NETWORK_HICCUP}", by_hand=by_hand
    )


def install_packages(host: HostFacts, *names: str) -> Change:
    """From the distribution."""
    return apt_install(f"install {', '.join(names)}", *names)


def fetch_programs(host: HostFacts, cluster: ClusterSpec, *names: str) -> Iterator[Change]:
    """Download these Kubernetes programs at the cluster's version, and leave the installed ones as they are."""
    version = cluster.kubernetes
    yield from _add_repository(host, _repository(cluster))
    yield apt_install(f"download {', '.join(names)} {version}", "--download-only", *_pinned(version, *names))


def replace_programs(host: HostFacts, cluster: ClusterSpec, *names: str) -> Iterator[Change]:
    """Install these Kubernetes programs at the cluster's version, on a member. Nothing is restarted on purpose."""
    version = cluster.kubernetes
    yield from _add_repository(host, _repository(cluster))
    yield apt_install(f"install {', '.join(names)} {version}", *_pinned(version, *names))
    yield _hold(*names)


def _repository(cluster: ClusterSpec) -> str:
    return f"{cluster.mirrors.packages.rstrip('/')}/core:/stable:/v{cluster.kubernetes.without_patch}/deb/"


def has_usable_containerd(host: HostFacts) -> bool:
    version = host.programs.get("containerd")
    return version is not None and not version.is_older_than(Version(1, 6))  # The first with CRI v1.


def _has_usable_kubernetes(host: HostFacts, cluster: ClusterSpec) -> bool:
    versions_fit = all(cluster.suitable_kubernetes.accepts(host.programs.get(name)) for name in ("kubeadm", "kubelet"))
    return versions_fit and "kubectl" in host.programs and set(host.cni_plugins) >= _PLUGINS


def _pinned(version: Version, *names: str) -> list[str]:
    return [f"{name}={version}{'.' if version.patch is None else '-'}*" for name in names]


def _install_all(version: Version, verb: str, *options: str) -> Change:
    # The pattern takes crictl where the repository has it, and is no error where it does not.
    packages = (*_pinned(version, *_KUBERNETES), "kubernetes-cni", "?exact-name(cri-tools)")
    return apt_install(f"{verb} Kubernetes {version}", *options, *packages)


def _hold(*names: str) -> Change:
    return Run("apt-mark", "hold", *names, retry_on=_LOCKED)


@task
def install_runtime(host: HostFacts) -> Iterator[Change]:
    """Containers need containerd, and the kubelet needs a few network tools."""
    missing = [package for program, package in _TOOLS.items() if program not in host.programs]
    missing += [package for package in ("ca-certificates", "bash-completion") if package not in host.packages]
    if not has_usable_containerd(host):
        missing.append("containerd.io" if "containerd.io" in host.packages else "containerd")
    elif "runc" not in host.programs:
        missing.append("runc")
    if missing:
        yield apt_install(f"install {', '.join(missing)}", *missing)


@task
def install_kubernetes(host: HostFacts, cluster: ClusterSpec, teardown: Teardown) -> Iterator[Change]:
    """Install kubeadm, the kubelet and kubectl, and hold them: an unplanned upgrade breaks a cluster."""
    version = cluster.kubernetes
    # Changing a member's programs is an upgrade, which has a procedure of its own.
    installing = not (teardown.spares(host) or _has_usable_kubernetes(host, cluster))
    if installing:
        yield from _add_repository(host, _repository(cluster))
        if host.name in teardown.hosts:  # The old cluster keeps its kubelet until everything is in hand.
            yield apt_install(f"install kubeadm {version}", *_pinned(version, "kubeadm"))
            yield _install_all(version, "download", "--download-only")
            return
        yield _install_all(version, "install")
    if unheld := [n for n in _KUBERNETES if installing or (n in host.packages and not host.packages[n].held)]:
        yield _hold(*unheld)
    if installing or not host.service("kubelet").enabled:
        yield Run("systemctl", "enable", "kubelet")
    if teardown.spares(host) and not host.service("kubelet").active:
        yield Run("systemctl", "restart", "kubelet")


@task
def finish_installing_kubernetes(host: HostFacts, cluster: ClusterSpec, teardown: Teardown) -> Iterator[Change]:
    """After a reset, install what was only downloaded while the old cluster ran."""
    if host.name in teardown.hosts and not _has_usable_kubernetes(host, cluster):
        yield _install_all(cluster.kubernetes, "install")
        yield _hold(*_KUBERNETES)
        yield Run("systemctl", "enable", "kubelet")


def _add_repository(host: HostFacts, url: str) -> Iterator[Change]:
    if any(url.rstrip("/").endswith(known) for known in host.kubernetes_sources):
        return  # apt refuses to work at all with one repository listed twice under different keys.
    yield Change(
        f"mkdir -p /etc/apt/keyrings\ncurl -fsSL --connect-timeout 30 -o {_KEY} -K -",
        redact(f"fetch the signing key of {url}"),
        stdin=f'url = "{url}Release.key"\n',  # Not an argument, since it may hold a password.
        use_proxy=True,
        retry_on=NETWORK_HICCUP,
        by_hand=f"mkdir -p /etc/apt/keyrings\ncurl -fsSL -o {_KEY} {shlex.quote(f'{url}Release.key')}",
    )
    source = f"deb [signed-by={_KEY}] {url} /\n"
    yield from ensure_file(host, _SOURCE, source, mode=0o600 if "@" in source else 0o644, backup=True)
