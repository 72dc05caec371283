"""Rocky, Alma, CentOS Stream, RHEL and Fedora."""

import shlex
from collections.abc import Iterator, Sequence

from provision.model import upstream
from provision.model.change import Change
from provision.model.fields import Mirrors
from provision.model.runtimes import Runtime
from provision.model.spec import Release
from provision.model.upstream import Repository
from provision.tasks.node.distributions import base
from provision.tasks.node.distributions.base import KUBERNETES
from provision.tasks.node.distributions.binaries import Binaries
from provision.tasks.node.distributions.repositories import Source, WithRepositories
from provision.tasks.node.downloads import NETWORK_HICCUP

# By program. Minimal images lack even tar, which a save needs.
_TOOLS = {name: name for name in ("curl", "ethtool", "ipset", "tar")} | {
    "iptables": "iptables-nft",
    "conntrack": "conntrack-tools",
    "nft": "nftables",
    "modprobe": "kmod",
    "gpg": "gnupg2",
    "pgrep": "procps-ng",
}
_WITH_THEIR_OWN_RUNTIMES = ("fedora", "amzn")  # The others get containerd and Docker from Docker's repository.
_INSTALL = "LC_ALL=C.UTF-8 dnf install --assumeyes --setopt=install_weak_deps=False"
_PAST_THE_EXCLUDE_LINE = "--setopt=disable_excludes=kubernetes"  # The one spelling that both dnf 4 and dnf 5 know.
_MAY_PASS = rf"{NETWORK_HICCUP}|Curl error \((18|28|35|56)\)|Status code: (429|50[234])|Failed to obtain .* lock"
_REFUSAL = "GPG check FAILED|Signature verification failed|GPG signature verification error"
_RENEW_IMPORTED_KEY = """\
# Before version 6, rpm keeps whichever copy of a key it imported first.
for key in $(keys_in "$KEYRING" | cut -c 33- | tr A-F a-f); do
    rpm --erase --allmatches "gpg-pubkey-$key" 2> /dev/null || true
done
[ ! -s "$KEYRING" ] || rpm --import "$KEYRING" || true"""


class Dnf(WithRepositories):
    package_format = "rpm"
    gpg_package = _TOOLS["gpg"]

    def install(self, *packages: str) -> Change:
        return _change(f"install {', '.join(packages)}", _install(*packages))

    def install_runtime(self, release: Release, runtime: Runtime) -> Iterator[Change]:
        host, name = self.host, self.host.system.families[0]
        tools = [package for program, package in _TOOLS.items() if program not in host.programs]
        if tools := tools + [package for package in ("bash-completion",) if package not in host.packages]:
            yield self.install(*tools)  # First, since a repository's key is fetched with curl and gpg.
        from_docker = name not in _WITH_THEIR_OWN_RUNTIMES or "containerd.io" in host.packages
        docker = self._docker(release)
        if runtime == "cri-o" and "crio" not in host.programs:
            yield from self.install_crio(release)
        elif runtime == "docker" and "dockerd" not in host.programs:
            yield from self.add_repository(docker) if from_docker else ()
            yield self.install("docker-ce" if from_docker else "moby-engine" if name == "fedora" else "docker")
        elif runtime == "containerd" and not host.has_usable_containerd and from_docker:
            yield from self.add_repository(docker)
            files = Binaries(host).install_containerd(release, ["containerd", "runc"])
            yield self.with_fallback(docker, "containerd", self.install("containerd.io"), files)
        elif runtime == "containerd" and not host.has_usable_containerd:
            yield self.install("containerd")
        elif runtime == "containerd" and "runc" not in host.programs:
            yield self.install("runc")

    def _docker(self, release: Release) -> Source:
        name = self.host.system.families[0]
        repository = upstream.docker_repository(name if name in ("fedora", "rhel") else "centos")
        return self.source("provision-docker", repository, release.mirrors)

    def sources(self, release: Release) -> list[Source]:
        return [*super().sources(release), self._docker(release)]

    def install_crio_package(self, release: Release, fetch_only: bool) -> Change:
        packages = ("container-selinux", f"cri-o-{release.kubernetes.without_patch}.*")
        script = _install("--refresh", *(["--downloadonly"] if fetch_only else []), *packages)
        return _change(base.crio_summary(release, fetch_only), script)

    def reinstall(self, names: Sequence[str]) -> Iterator[Change]:
        script = _install(_PAST_THE_EXCLUDE_LINE, *names).replace("dnf install", "dnf reinstall")
        yield _change(f"install {', '.join(names)} again", script)

    def install_kernel_modules(self) -> Change:
        # Without the version, dnf would take those of the newest kernel, which is not the one that runs.
        return self.install(f"kernel-modules-extra-{self.host.system.kernel}")

    def install_kubernetes_packages(self, release: Release, names: Sequence[str], fetch_only: bool) -> Change:
        version, options = release.kubernetes, [_PAST_THE_EXCLUDE_LINE]
        if fetch_only:
            options.append("--downloadonly")
        packages = [f"{name}-{version}{'.' if version.patch is None else '-'}*" for name in names or KUBERNETES]
        script = _install("--refresh", *options, *packages, *([] if names else ["kubernetes-cni"]))
        if not names:
            script += f" &&\n{{ {_install(*options, 'cri-tools')} || true; }}  # A mirror may lack crictl."
        return _change(base.summary(release, names, fetch_only), script)

    def source(self, name: str, repository: Repository, mirrors: Mirrors) -> Source:
        url = f"{mirrors.address(repository.site)}/{repository.path}"
        keyring = f"/etc/pki/rpm-gpg/provision-{name.removeprefix('provision-')}.asc"
        text = f"[{name}]\nname={name}\nbaseurl={url}\nenabled=1\ngpgcheck=1\ngpgkey=file://{keyring}\n"
        if name == "kubernetes":  # Out of reach of `dnf upgrade`.
            text += f"exclude={' '.join(KUBERNETES)} cri-tools kubernetes-cni\n"
        file = f"/etc/yum.repos.d/{name}.repo"
        return Source(repository, mirrors, keyring, file, text, _REFUSAL, renew_copies=_RENEW_IMPORTED_KEY)


def _install(*arguments: str) -> str:
    return f"{_INSTALL} {shlex.join(arguments)} < /dev/null"


def _change(summary: str, script: str) -> Change:
    return Change(script, summary, timeout=3600, use_proxy=True, retry_on=_MAY_PASS)
