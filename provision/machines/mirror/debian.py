"""The cached Debian systems: a bare disk for the nodes of each release, and a toolbox with the sandbox's programs."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from provision.machines.computer import CACHE, STATE, building, run
from provision.remote.fleet import in_parallel

# Raise the number when what is built changes, so that an old cache is not used.
BUILT = CACHE / "sandbox-1"
TOOLBOX = BUILT / "toolbox"


@dataclass(frozen=True)
class Debian:
    number: int
    suite: str
    disk: Path
    repository: str
    """Its path on the mirror."""


NEWEST = Debian(13, "trixie", BUILT / "node", "debian")
RELEASES = {12: Debian(12, "bookworm", BUILT / "node-12", "debian-12"), 13: NEWEST}

_ON_A_NODE = "systemd systemd-sysv systemd-resolved dbus openssh-server sudo iproute2 procps kmod iputils-ping"
# The mirror's servers live here so that the computer itself gains no service.
_IN_THE_TOOLBOX = (
    "nginx-light docker-registry dnsmasq-base skopeo apt-utils gpg gpg-agent openssl ca-certificates nftables "
    "iptables conntrack etcd-server etcd-client busybox-static catatonit containernetworking-plugins"
)


def systems_are_built(releases: Iterable[Debian]) -> bool:
    return all(system.exists() for system in (TOOLBOX, *(release.disk for release in releases)))


def build_systems(releases: Iterable[Debian]) -> None:
    suites = {TOOLBOX: NEWEST.suite} | {release.disk: release.suite for release in releases}
    in_parallel(lambda system: _bootstrap(system, suites[system]), [path for path in suites if not path.exists()])


def _bootstrap(system: Path, suite: str) -> None:
    with building(system) as root:
        # In its own mount namespace, so that a crash leaves nothing mounted in the cache.
        run(
            *("unshare", "--mount", "mmdebstrap", "--mode=root", "--variant=minbase", "--dpkgopt=force-unsafe-io"),
            *(f"--include={_IN_THE_TOOLBOX if system == TOOLBOX else _ON_A_NODE}", suite, root),
        )
        if system != TOOLBOX:
            run("chroot", root, "sh", "-es", stdin=Path(__file__).with_name("node-disk.sh").read_text())


def toolbox_command(*command: str | Path, namespace: str | None = None, folder: Path | None = None) -> list[str | Path]:
    """A command line that runs in the toolbox, which sees the cache and the state, and `folder` as /mnt."""
    enter = ["nsenter", f"--net=/run/netns/{namespace}"] if namespace else []
    isolate = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
    script = Path(__file__).with_name("toolbox.sh")
    return [*enter, *isolate, "sh", script, TOOLBOX, CACHE, STATE, folder or "", *command]


def in_toolbox(script: str, *arguments: str | Path) -> str:
    return run(*toolbox_command("sh", "-ec", script, "sh", *arguments))
