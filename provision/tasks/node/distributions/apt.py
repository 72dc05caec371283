"""Debian, Ubuntu and their kin."""

import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from provision.engine.apply import LEAST_ATTEMPTS
from provision.model.change import Change, Run, back_up, ensure_file
from provision.model.fields import Mirrors
from provision.model.needs import Packages
from provision.model.runtimes import Runtime
from provision.model.spec import ClusterSpec, Release
from provision.model.upstream import Repository
from provision.tasks.node.distributions import base
from provision.tasks.node.distributions.base import KUBERNETES
from provision.tasks.node.distributions.repositories import Source, WithRepositories
from provision.tasks.node.downloads import NETWORK_HICCUP

# By program. A reset needs ipset and nft to see what a pod network made from inside its container.
_TOOLS = {name: name for name in ("curl", "gpg", "iptables", "conntrack", "ethtool", "ipset")} | {
    "nft": "nftables",
    "modprobe": "kmod",
    "pgrep": "procps",
}
_LOCKED = "Could not get lock|Unable to acquire the dpkg"
_LOCK_SECONDS = 15 * 60 // LEAST_ATTEMPTS
GET_READY = (
    "export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 LC_ALL=C\n"
    # After a reboot in the middle of dpkg, apt does nothing until that work is finished.
    '[ -z "$(ls /var/lib/dpkg/updates)" ] || dpkg --force-confold --configure --pending || true\n'
    """[ -n "$is_updated" ] || apt-get update || true  # Somebody else's dead repository must not stop us."""
)
SKIP_THE_UPDATE = "is_updated=yes"
_PROXY = "/etc/apt/apt.conf.d/90provision-proxy"
_OWN_KEYRINGS = "/etc/apt/keyrings/* /etc/apt/trusted.gpg.d/* /usr/share/keyrings/*"
_RENEW_OWN_KEYRINGS = f"""\
for file in $OWN_KEYRINGS; do
    is_known "$file" || continue
    case $file in *.asc) armor=--armor ;; *) armor= ;; esac
    $GPG $armor --export $(keys_in "$file") > "$copy"
    [ -s "$copy" ] && ! cmp -s "$copy" "$file" || continue
    {back_up('"$file"')}
    cat "$copy" > "$file"
done"""


class Apt(WithRepositories):
    package_format = "deb"
    gpg_package = _TOOLS["gpg"]

    def install(self, *packages: str) -> Change:
        return self._install(f"install {', '.join(packages)}", *packages)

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

    def install_runtime(self, release: Release, runtime: Runtime) -> Iterator[Change]:
        host, from_docker = self.host, "containerd.io" in self.host.packages
        yield from self.install_basics(runtime)  # First, since a repository's key is fetched with curl and gpg.
        if runtime == "cri-o" and "crio" not in host.programs:
            yield from self.install_crio(release)
        elif runtime == "docker" and "dockerd" not in host.programs:
            # Docker's packages and the distribution's do not mix. Only some releases pack the command apart.
            yield self._install(
                "install Docker", *(["docker-ce"] if from_docker else ["docker.io", _if_any("docker-cli")])
            )

    def install_kernel_modules(self) -> Change | None:
        if "ubuntu" not in self.host.system.families:  # Debian's kernels come with all their modules.
            return None
        return self.install(f"linux-modules-extra-{self.host.system.kernel}")

    def install_kubernetes_packages(self, release: Release, names: Sequence[str], fetch_only: bool) -> Change:
        version, summary = release.kubernetes, base.summary(release, names, fetch_only)
        packages = [f"{name}={version}{'.' if version.patch is None else '-'}*" for name in names or KUBERNETES]
        packages += [] if names else ["kubernetes-cni", _if_any("cri-tools")]
        if fetch_only:
            return self._install(summary, "--download-only", *packages)
        install, hold = self._install(summary, *packages), f"apt-mark hold {' '.join(names or KUBERNETES)}"
        return replace(install, script=f"{install.script} &&\n    {hold}", by_hand=f"{install.by_hand}\n{hold}")

    def install_crio_package(self, release: Release, fetch_only: bool) -> Change:
        minor, options = release.kubernetes.without_patch, ["--download-only"] if fetch_only else []
        install = self._install(base.crio_summary(release, fetch_only), *options, f"cri-o={minor}.*")
        is_held = "cri-o" in self.host.packages and self.host.packages["cri-o"].held
        held = {key: f"{getattr(install, key)} && apt-mark hold cri-o" for key in ("script", "by_hand")}
        return replace(install, script=held["script"], by_hand=held["by_hand"]) if is_held else install

    def reinstall(self, names: Sequence[str]) -> Iterator[Change]:
        packages = (f"{name}={self.host.packages[name].version}" for name in names)
        yield self._install(f"install {', '.join(names)} again", "--reinstall", *packages)

    def set_holds(self, held: Collection[str]) -> Iterator[Change]:
        packages = {name: package for name, package in self.host.packages.items() if name in base.NODE_PACKAGES}
        for verb, is_wanted in (("hold", True), ("unhold", False)):
            if names := [name for name, package in packages.items() if package.held != (name in held) == is_wanted]:
                yield Run("apt-mark", verb, *names, retry_on=_LOCKED)

    def settle_kubernetes(self, release: Release, installed: Collection[str]) -> Iterator[Change]:
        loose = {name for name, package in self.host.packages.items() if not package.held} - set(installed)
        if unheld := [name for name in KUBERNETES if name in loose]:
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

    def source(self, name: str, repository: Repository, mirrors: Mirrors) -> Source:
        url = f"{mirrors.address(repository.site)}/{repository.path}"
        keyring = f"/etc/apt/keyrings/provision-{name}.asc"
        # After a redirect apt names another host, so only the end of the path tells which repository it means.
        path = "/".join(repository.path.split("/")[-5:-1])
        refusal = f"(GPG error|signature verification failed).*{path}|{path}.* is not signed"
        file, text = f"/etc/apt/sources.list.d/{name}.list", f"deb [signed-by={keyring}] {url} /\n"
        source = Source(repository, mirrors, keyring, file, text, refusal)
        if any(url.rstrip("/").endswith(known) for known in self.host.kubernetes_sources):
            # apt refuses to work at all with one repository listed twice under different keys.
            return replace(source, file=None, own_keyrings=_OWN_KEYRINGS, renew_copies=_RENEW_OWN_KEYRINGS)
        return source

    def _install(self, summary: str, *arguments: str) -> Change:
        # Without an input of its own, apt would swallow the lines that are pasted after it.
        is_there = any(word.partition("=")[0] in self.host.packages for word in arguments)
        options = (
            "--allow-downgrades --allow-change-held-packages -o Dpkg::Options::=--force-confold " if is_there else ""
        )
        by_hand = (
            "apt-get update < /dev/null\n"
            f"apt-get install --yes --no-install-recommends {options}\\\n    {shlex.join(arguments)} < /dev/null"
        )
        return Change(
            f"{GET_READY}\n{install_command(*arguments)}",
            summary,
            timeout=3600,
            use_proxy=True,
            retry_on=f"{_LOCKED}|{NETWORK_HICCUP}",
            by_hand=by_hand,
            needs=Packages(self.host.system, arguments),
        )


def _if_any(package: str) -> str:
    """A pattern that takes the package where a repository has it, and is no error where none does."""
    return f"?and(?exact-name({package}),?not(?virtual))"


def install_command(*arguments: str) -> str:
    return (
        "apt-get install --yes --no-install-recommends --allow-downgrades --allow-change-held-packages \\\n"
        f"    -o DPkg::Lock::Timeout={_LOCK_SECONDS} -o Dpkg::Options::=--force-confold {shlex.join(arguments)}"
    )
