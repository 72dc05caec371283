"""Rocky, Alma, CentOS Stream, RHEL and Fedora."""

import shlex
from collections.abc import Iterator, Sequence

from provision.model.change import Change
from provision.model.runtimes import Runtime
from provision.model.spec import ClusterSpec
from provision.remote.log import redact
from provision.tasks.distributions import base
from provision.tasks.distributions.base import KUBERNETES, Distribution
from provision.tasks.downloads import CURL, NETWORK_HICCUP
from provision.tasks.files import ensure_file

# By program. Minimal images lack even tar, which a save needs.
_TOOLS = {name: name for name in ("curl", "ethtool", "ipset", "tar")} | {
    "iptables": "iptables-nft",
    "conntrack": "conntrack-tools",
    "nft": "nftables",
    "modprobe": "kmod",
}
_WITH_THEIR_OWN_RUNTIMES = ("fedora", "amzn")  # The others get containerd and Docker from Docker's repository.
_INSTALL = "dnf install --assumeyes --setopt=install_weak_deps=False"
_PAST_THE_EXCLUDE_LINE = "--setopt=disable_excludes=kubernetes"  # The one spelling that both dnf 4 and dnf 5 know.
_MAY_PASS = rf"{NETWORK_HICCUP}|Curl error \((18|28|56)\)|Status code: 50[234]|Failed to obtain .* lock"


class Dnf(Distribution):
    def install(self, *packages: str) -> Change:
        return _change(f"install {', '.join(packages)}", _install(*packages))

    def install_runtime(self, cluster: ClusterSpec, runtime: Runtime) -> Iterator[Change]:
        host, name = self.host, self.host.system.families[0]
        missing = [package for program, package in _TOOLS.items() if program not in host.programs]
        missing += [package for package in ("bash-completion",) if package not in host.packages]
        from_docker = name not in _WITH_THEIR_OWN_RUNTIMES or "containerd.io" in host.packages
        if runtime == "cri-o" and "crio" not in host.programs:
            url = f"{base.crio_repository(cluster)}/rpm/"
            yield from self._add_repository("cri-o", url, f"{url}repodata/repomd.xml.key")
            missing += ["container-selinux", "cri-o"]
        elif runtime == "docker" and "dockerd" not in host.programs:
            missing.append("docker-ce" if from_docker else "moby-engine" if name == "fedora" else "docker")
        elif runtime == "containerd" and not host.has_usable_containerd:
            missing.append("containerd.io" if from_docker else "containerd")
        elif runtime == "containerd" and "runc" not in host.programs:
            missing.append("runc")
        if {"docker-ce", "containerd.io"} & set(missing):
            url = f"{cluster.mirrors.docker.rstrip('/')}/linux/{name if name in ('fedora', 'rhel') else 'centos'}"
            yield from self._add_repository("provision-docker", f"{url}/$releasever/$basearch/stable", f"{url}/gpg")
        if missing:
            yield self.install(*missing)

    def add_kubernetes_repository(self, cluster: ClusterSpec) -> Iterator[Change]:
        url = f"{base.kubernetes_repository(cluster)}/rpm/"
        held = f"exclude={' '.join(KUBERNETES)} cri-tools kubernetes-cni\n"  # Out of reach of `dnf upgrade`.
        return self._add_repository("kubernetes", url, f"{url}repodata/repomd.xml.key", held)

    def install_kubernetes(self, cluster: ClusterSpec, names: Sequence[str] = (), fetch_only: bool = False) -> Change:
        version, options = cluster.kubernetes, [_PAST_THE_EXCLUDE_LINE, *["--downloadonly"] * fetch_only]
        packages = [f"{name}-{version}{'.' if version.patch is None else '-'}*" for name in names or KUBERNETES]
        script = _install("--refresh", *options, *packages, *([] if names else ["kubernetes-cni"]))
        if not names:
            script += f"\n{_install(*options, 'cri-tools')} || true  # A mirror may lack crictl."
        return _change(base.summary(cluster, names, fetch_only), script)

    def _add_repository(self, name: str, url: str, key: str, more: str = "") -> Iterator[Change]:
        text = f"[{name}]\nname={name}\nbaseurl={url}\nenabled=1\ngpgcheck=1\ngpgkey={key}\n{more}"
        path = f"/etc/yum.repos.d/{name}.repo"
        for change in ensure_file(self.host, path, text, mode=0o600 if "@" in text else 0o644, backup=True):
            yield Change(  # With one repository that does not exist, every dnf command fails.
                f"! command -v curl || {CURL} -o /dev/null -K -",
                redact(f"look for {url}"),
                stdin=f'url = "{key}"\n',  # Not an argument, since it may hold a password.
                use_proxy=True,
                retry_on=NETWORK_HICCUP,
                by_hand="",
            )
            yield change


def _install(*arguments: str) -> str:
    return f"{_INSTALL} {shlex.join(arguments)} < /dev/null"


def _change(summary: str, script: str) -> Change:
    return Change(script, summary, timeout=3600, use_proxy=True, retry_on=_MAY_PASS)
