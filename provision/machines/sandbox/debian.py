"""Two cached Debian systems: the nodes' bare disk, and a toolbox with the sandbox's own programs."""

from pathlib import Path

from provision.machines.sandbox.system import CACHE, FILES, STATE, building, run
from provision.remote.fleet import in_parallel

# Raise the number when what is built changes, so that an old cache is not used.
BUILT = CACHE / "sandbox-1"
NODE_DISK = BUILT / "node"
TOOLBOX = BUILT / "toolbox"

_SUITE = "trixie"
_CONTENTS = {
    NODE_DISK: "systemd systemd-sysv systemd-resolved dbus openssh-server sudo iproute2 procps kmod iputils-ping",
    # The mirror's servers live here so that the computer itself gains no service.
    TOOLBOX: "nginx-light docker-registry dnsmasq-base skopeo apt-utils gpg gpg-agent openssl ca-certificates nftables "
    "iptables conntrack etcd-server etcd-client busybox-static catatonit containernetworking-plugins",
}


def systems_are_built() -> bool:
    return all(system.exists() for system in _CONTENTS)


def build_systems() -> None:
    in_parallel(_bootstrap, [system for system in _CONTENTS if not system.exists()])


def _bootstrap(system: Path) -> None:
    with building(system) as root:
        # In its own mount namespace, so that a crash leaves nothing mounted in the cache.
        run(
            *("unshare", "--mount", "mmdebstrap", "--mode=root", "--variant=minbase", "--dpkgopt=force-unsafe-io"),
            *(f"--include={_CONTENTS[system]}", _SUITE, root),
        )
        if system == NODE_DISK:
            run("chroot", root, "sh", "-es", stdin=(FILES / "node-disk.sh").read_text())


def toolbox_command(*command: str | Path, namespace: str | None = None, folder: Path | None = None) -> list[str | Path]:
    """A command line that runs in the toolbox, which sees the cache and the state, and `folder` as /mnt."""
    enter = ["nsenter", f"--net=/run/netns/{namespace}"] if namespace else []
    isolate = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
    return [*enter, *isolate, "sh", FILES / "toolbox.sh", TOOLBOX, CACHE, STATE, folder or "", *command]


def in_toolbox(script: str, *arguments: str | Path) -> str:
    return run(*toolbox_command("sh", "-ec", script, "sh", *arguments))
