"""What the sandbox and the mirror need from this computer, and how they run programs on it."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from provision.model.errors import InputError, TaskError

CACHE = Path("/var/cache/provision")
STATE = Path("/var/lib/provision-sandbox")
CGROUPS = Path("/sys/fs/cgroup")

_PACKAGE_OF = {"runc": "runc", "mmdebstrap": "mmdebstrap", "ip": "iproute2", "unshare": "util-linux"}


def check_requirements() -> None:
    if missing := [package for program, package in _PACKAGE_OF.items() if not shutil.which(program)]:
        raise InputError(f"The sandbox needs more programs. Run: apt-get install {' '.join(missing)}")
    if not Path("/proc/sys/net/bridge").exists():
        raise InputError("Sandbox nodes share this kernel and cannot load its modules. Run: modprobe br_netfilter")


def architecture() -> str:
    names = {"x86_64": "amd64", "aarch64": "arm64"}
    if platform.machine() not in names:
        raise InputError(f"The sandbox runs on amd64 and arm64, not on {platform.machine()}.")
    return names[platform.machine()]


def has_cgroup_v2() -> bool:
    return (CGROUPS / "cgroup.controllers").exists()


def run(*command: str | Path, stdin: str = "") -> str:
    done = subprocess.run(
        command, input=stdin, capture_output=True, text=True, errors="replace", check=False, umask=0o022
    )
    if done.returncode:
        said = "\n".join((done.stderr or done.stdout).strip().splitlines()[-15:])
        raise TaskError(f"The sandbox could not run {' '.join(map(str, command))[-200:]}\n{said}")
    return done.stdout


def spawn(*command: str | Path, log: Path, pid_file: Path, env: Mapping[str, str]) -> None:
    """Start a program that outlives this one. It inherits nothing: no proxy, no terminal, no open pipe."""
    with log.open("ab") as output:
        subprocess.run(
            ["setsid", "--fork", "sh", "-c", 'echo $$ > "$0" && exec "$@"', pid_file, *command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={"PATH": f"{os.environ.get('PATH', '')}:/usr/sbin:/usr/bin:/sbin:/bin", **env},
            cwd="/",
            umask=0o022,
            check=True,
        )


def can_run_sandbox() -> bool:
    return sys.platform == "linux" and os.geteuid() == 0


def cache_lock() -> FileLock:
    """Keeps two runs from working in the cache at once."""
    CACHE.mkdir(parents=True, exist_ok=True)
    return FileLock(CACHE / "lock")


def processes_in(namespace: str) -> list[int]:
    exists = Path("/run/netns", namespace).exists()
    return [int(pid) for pid in run("ip", "netns", "pids", namespace).split()] if exists else []


def runs_in(namespace: str, pid_file: Path) -> bool:
    pid = pid_file.read_text().strip() if pid_file.exists() else ""
    return bool(pid) and int(pid) in processes_in(namespace)


@contextmanager
def building(target: Path) -> Iterator[Path]:
    """A directory that takes its name only once it is complete, so a crash leaves no half in the cache."""
    partial = target.with_name(f"{target.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    partial.chmod(0o755)
    yield partial
    partial.rename(target)


def write_tree(root: Path, files: Mapping[str, str]) -> None:
    """Write text files below a root. Scripts become executable."""
    for name, content in files.items():
        path = root / name
        run("mkdir", "-p", path.parent)
        path.write_text(content)
        path.chmod(0o755 if content.startswith("#!") else 0o644)
