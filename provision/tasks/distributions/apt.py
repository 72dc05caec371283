"""Debian, Ubuntu and their kin."""

import shlex
from collections.abc import Collection, Iterator, Sequence

from provision.engine.runner import LEAST_ATTEMPTS
from provision.model.change import Change, Run
from provision.model.runtimes import Runtime
from provision.model.spec import ClusterSpec
from provision.remote.log import redact
from provision.tasks.distributions import base
from provision.tasks.distributions.base import KUBERNETES, Distribution
from provision.tasks.downloads import CURL, NETWORK_HICCUP
from provision.tasks.files import ensure_file

# By program. A reset needs ipset and nft to see what a pod network made from inside its container.
_TOOLS = {name: name for name in ("curl", "iptables", "conntrack", "ethtool", "ipset")} | {
    "nft": "nftables",
    "modprobe": "kmod",
}
_LOCKED = "Could not get lock|Unable to acquire the dpkg"
_LOCK_SECONDS = 15 * 60 // LEAST_ATTEMPTS
_PROXY = "/etc/apt/apt.conf.d/90provision-proxy"


class Apt(Distribution):
    def install(self, *packages: str) -> Change:
        return _install(f"install {', '.join(packages)}", *packages)

    def install_basics(self, runtime: Runtime) -> Iterator[Change]:
        """What comes from the repositories that the host has: the tools, and containerd if that is the runtime."""
        host = self.host
        missing = [package for program, package in _TOOLS.items() if program not in host.programs]
        missing += [package for package in ("ca-certificates", "bash-completion") if package not in host.packages]
        if runtime == "containerd" and not host.has_usable_containerd:
            missing.append("containerd.io" if "containerd.io" in host.packages else "containerd")
        elif runtime == "containerd" and "runc" not in host.programs:
            missing.append("runc")
        if missing:
            yield self.install(*missing)

    def install_runtime(self, cluster: ClusterSpec, runtime: Runtime) -> Iterator[Change]:
        host, from_docker = self.host, "containerd.io" in self.host.packages
        yield from self.install_basics(runtime)  # First, since a repository's key is fetched with curl.
        if runtime == "cri-o" and "crio" not in host.programs:
            yield from self._add_repository("cri-o", f"{base.crio_repository(cluster)}/deb/")
            yield self.install("cri-o")
        elif runtime == "docker" and "dockerd" not in host.programs:
            # Docker's packages and the distribution's do not mix. Only some releases pack the command apart.
            yield _install(
                "install Docker", *(["docker-ce"] if from_docker else ["docker.io", "?exact-name(docker-cli)"])
            )

    def add_kubernetes_repository(self, cluster: ClusterSpec) -> Iterator[Change]:
        return self._add_repository("kubernetes", f"{base.kubernetes_repository(cluster)}/deb/")

    def install_kubernetes(self, cluster: ClusterSpec, names: Sequence[str] = (), fetch_only: bool = False) -> Change:
        version = cluster.kubernetes
        packages = [f"{name}={version}{'.' if version.patch is None else '-'}*" for name in names or KUBERNETES]
        # The pattern takes crictl where the repository has it, and is no error where it does not.
        packages += [] if names else ["kubernetes-cni", "?exact-name(cri-tools)"]
        return _install(base.summary(cluster, names, fetch_only), *["--download-only"] * fetch_only, *packages)

    def settle_kubernetes(self, installed: Collection[str]) -> Iterator[Change]:
        packages = self.host.packages
        if unheld := [
            name for name in KUBERNETES if name in installed or (name in packages and not packages[name].held)
        ]:
            yield Run("apt-mark", "hold", *unheld, retry_on=_LOCKED)

    def use_proxy(self, cluster: ClusterSpec) -> Iterator[Change]:
        if cluster.proxy is None:
            if _PROXY in self.host.digests:
                yield Run("rm", "-f", _PROXY, summary="stop using the proxy for apt")
            return
        plain_hosts = [name for name in cluster.proxy.no_proxy if name[0].isalnum() and not {*"/:*"} & {*name}]
        text = "".join(
            f'Acquire::{scheme}::Proxy "{url}";\n'
            + "".join(f'Acquire::{scheme}::Proxy::{name} "DIRECT";\n' for name in plain_hosts)
            for scheme, url in cluster.proxy.urls.items()
        )
        yield from ensure_file(self.host, _PROXY, text, mode=0o600 if "@" in text else 0o644)

    def _add_repository(self, name: str, url: str) -> Iterator[Change]:
        if any(url.rstrip("/").endswith(known) for known in self.host.kubernetes_sources):
            return  # apt refuses to work at all with one repository listed twice under different keys.
        keyring = f"/etc/apt/keyrings/provision-{name}.asc"
        yield Change(
            f"mkdir -p /etc/apt/keyrings\n{CURL} -o {keyring}.new -K -\nmv {keyring}.new {keyring}",
            redact(f"fetch the signing key of {url}"),
            stdin=f'url = "{url}Release.key"\n',  # Not an argument, since it may hold a password.
            use_proxy=True,
            retry_on=NETWORK_HICCUP,
            by_hand=f"mkdir -p /etc/apt/keyrings\ncurl -fsSL -o {keyring} {shlex.quote(f'{url}Release.key')}",
        )
        path, source = f"/etc/apt/sources.list.d/{name}.list", f"deb [signed-by={keyring}] {url} /\n"
        yield from ensure_file(self.host, path, source, mode=0o600 if "@" in source else 0o644, backup=True)


def _install(summary: str, *packages: str) -> Change:
    script = (
        "export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1\n"
        # After a reboot in the middle of dpkg, apt does nothing until that work is finished.
        '[ -z "$(ls /var/lib/dpkg/updates)" ] || dpkg --force-confold --configure --pending || true\n'
        "apt-get update || true  # Somebody else's dead repository must not stop us.\n"
        "apt-get install --yes --no-install-recommends --allow-downgrades --allow-change-held-packages "
        f"-o DPkg::Lock::Timeout={_LOCK_SECONDS} -o Dpkg::Options::=--force-confold {shlex.join(packages)}"
    )
    # Without an input of its own, apt would swallow the lines that are pasted after it.
    by_hand = (
        "apt-get update < /dev/null\nDEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "
        "--allow-downgrades \\\n    --allow-change-held-packages -o Dpkg::Options::=--force-confold "
        f"{shlex.join(packages)} < /dev/null"
    )
    return Change(
        script, summary, timeout=3600, use_proxy=True, retry_on=f"{_LOCKED}|{NETWORK_HICCUP}", by_hand=by_hand
    )
