"""The container that a node runs in, as runc takes it, and how to end one whatever state it is in."""

import os
import re
import signal
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from provision.machines.computer import CGROUPS, has_cgroup_v2
from provision.model.documents import Document
from provision.model.errors import TaskError
from provision.model.hosts import Host
from provision.remote.pace import poll

# In the order of their bits.
_CAPABILITIES = """
    CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE NET_BIND_SERVICE
    NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN
    SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE
    MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE
"""
# What would reach the computer's clock, modules, swap or kernel. Pods inherit both limits.
_WITHHELD = {"SYS_MODULE", "SYS_TIME", "SYS_RAWIO", "MAC_ADMIN"}
_REFUSED_CALLS = ["swapon", "swapoff", "kexec_load", "kexec_file_load"]


def runtime_config(host: Host, directory: Path, cgroup: str, number: int) -> Document:
    capabilities = _capabilities()
    legacy = [] if has_cgroup_v2() else ["SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1", "systemd.unified_cgroup_hierarchy=0"]
    safe = ["nosuid", "nodev", "noexec"]
    return {
        "ociVersion": "1.0.2",
        "hostname": host.name,
        "root": {"path": "root"},
        "process": {
            "args": ["/bin/sh", "/usr/local/lib/sandbox-init", *legacy],
            "env": [
                "container=oci",
                "PATH=/usr/sbin:/usr/bin",
                f"MEMORY_KB={host.memory * 1024 if host.memory else ''}",
            ],
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
        },
        "mounts": [
            _mount("/proc", "proc", *safe),
            _mount("/dev", "tmpfs", "nosuid", "mode=755"),
            _mount("/dev/pts", "devpts", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"),
            _mount("/dev/shm", "tmpfs", "nosuid", "nodev", "mode=1777"),
            _mount("/run", "tmpfs", "nosuid", "nodev", "mode=755"),
            _mount("/sys", "sysfs", "ro", *safe),
            _mount("/sys/fs/cgroup", "cgroup", "rw", *safe),
            # The root is an overlay, and a runtime cannot stack its own overlays on one.
            {"destination": "/var", "type": "bind", "source": str(directory / "var"), "options": ["bind"]},
        ],
        "linux": {
            # Under cgroup v1 a relative path keeps the node within the caller's own limits.
            "cgroupsPath": f"/{cgroup}" if has_cgroup_v2() else cgroup,
            "namespaces": [
                *({"type": kind} for kind in ("pid", "ipc", "uts", "mount", "cgroup")),
                {"type": "network", "path": "/run/netns/node"},
            ],
            "resources": {"devices": [{"allow": True, "access": "rwm"}], **_limits(host, number)},
            "seccomp": {
                "defaultAction": "SCMP_ACT_ALLOW",
                "syscalls": [{"names": _REFUSED_CALLS, "action": "SCMP_ACT_ERRNO"}],
            },
        },
    }


def _mount(destination: str, kind: str, *options: str) -> Document:
    return {"destination": destination, "type": kind, "source": kind, "options": options}


def _capabilities() -> list[str]:
    """A container cannot be given more than the caller has."""
    (mask,) = re.findall(r"^CapBnd:\s*(\w+)", Path("/proc/self/status").read_text(), re.M)
    names = _CAPABILITIES.split()
    return [f"CAP_{name}" for bit, name in enumerate(names) if int(mask, 16) >> bit & 1 and name not in _WITHHELD]


def _limits(host: Host, number: int) -> Document:
    limits: Document = {}
    if host.memory:
        limits["memory"] = {"limit": host.memory * 2**20}
    if host.cpus:
        cores = sorted(os.sched_getaffinity(0))
        limits["cpu"] = {"cpus": ",".join({str(cores[(number + step) % len(cores)]) for step in range(host.cpus)})}
    return limits


def end_containers(prefix: str) -> None:
    """Kill all that runs in the cgroups whose name starts so, and remove them."""

    def sweep() -> list[Path]:
        deepest_first = [Path(path) for path, _, _ in os.walk(CGROUPS, topdown=False)]
        ours = [path for path in deepest_first if any(part.startswith(prefix) for part in path.parts)]
        for cgroup in ours:
            with suppress(OSError):  # A cgroup stays until its processes have died.
                kill(map(int, (cgroup / "cgroup.procs").read_text().split()))
                if (freezer := cgroup / "freezer.state").exists():
                    freezer.write_text("THAWED")
                cgroup.rmdir()
        return ours

    if left := poll(sweep, lambda left: not left, seconds=120, every=0.1):
        raise TaskError(f"The sandbox could not end the processes in {left[0]}.")


def kill(pids: Iterable[int]) -> None:
    for pid in pids:
        if pid > 0:  # A process outside our namespace is listed as 0, which would mean our own group.
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
