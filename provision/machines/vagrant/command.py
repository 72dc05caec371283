"""Run Vagrant: ask which machines a project has and how to log in to them, or have it change them."""

import hashlib
import locale
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from provision.model.errors import InputError, TaskError

_SECONDS = 180  # A first call on Windows, past a virus scanner, can take a minute.


@dataclass(frozen=True)
class VagrantMachine:
    name: str
    state: str
    login: Mapping[str, Any] = field(default_factory=dict)
    """Settings of a Host. Empty while Vagrant knows no way in."""


@dataclass(frozen=True)
class Answer:
    """What a Vagrant command printed with --machine-readable."""

    status: int
    output: str

    def values(self, kind: str) -> dict[str, str]:
        """By machine. Plugins and the Vagrantfile print what they like between the records, and before them."""
        records = re.findall(rf"\d{{9,}},([^,\r\n]*),{kind},([^\r\n]*)", self.output)
        return {target: data.replace("%!(VAGRANT_COMMA)", ",") for target, data in records}

    @property
    def complaint(self) -> str:
        reported = self.values("error-exit").get("", "").partition(",")[2].replace("\\r", "").replace("\\n", "\n")
        lines = [line for line in (reported or self.output).splitlines() if line.strip()]
        return "\n".join(lines[-15:]) or f"It ended with status {self.status}."


def vagrantfile_in(folder: Path) -> Path | None:
    return next((file for name in ("Vagrantfile", "vagrantfile") if (file := folder / name).is_file()), None)


def find_machines(project: Path) -> list[VagrantMachine]:
    """In the Vagrantfile's order. Vagrant is slow to start, so when all are running it is called only once."""
    answer = _ask(project, "ssh-config")
    configs = answer.values("ssh-config")
    states = dict.fromkeys(configs, "running")
    if answer.status or not configs:  # It stops at the first machine that is not ready.
        status = _ask(project, "status")
        if status.status or not (states := status.values("state")):
            raise InputError(f"`vagrant status` fails in {project}:\n{status.complaint}")
        while rest := [name for name, state in states.items() if state == "running" and name not in configs]:
            found = _ask(project, "ssh-config", *rest).values("ssh-config")
            configs |= found
            if stuck := next((name for name in rest if name not in found), None):
                states[stuck] = "not ready for SSH"
    return [
        VagrantMachine(name, state.replace("_", " "), read_login(configs[name], identity(project, name)))
        if name in configs
        else VagrantMachine(name, state.replace("_", " "))
        for name, state in states.items()
    ]


def read_login(ssh_config: str, identity: str) -> dict[str, Any]:
    options = list(_options(ssh_config))
    given = dict(options)
    keys = [Path(value) for key, value in options if key == "identityfile"]
    passed_on: dict[str, str] = {key: given[key] for key in ("proxycommand", "identitiesonly") if key in given}
    if given.get("stricthostkeychecking") == "no":
        # The next machine on this port has another host key, so the key is remembered for the machine instead.
        passed_on["hostkeyalias"] = identity
    return {
        "address": given["hostname"],
        "port": int(given["port"]),
        "user": given["user"],
        "key": keys[0] if keys else None,
        "other_keys": tuple(keys[1:]),
        "ssh_config": Path(given.get("include", os.devnull)),  # A `Host *` of the user's is not meant for these.
        "ssh_options": passed_on,
    }


def _options(ssh_config: str) -> Iterator[tuple[str, str]]:
    # Line breaks come as a backslash and an n, which a Windows path may hold as well.
    for line in re.split(r"(?:(?:\\r)?\\n)+(?:  |$)", ssh_config):
        key, _, value = line.strip().partition(" ")
        yield key.lower(), value if key == "ProxyCommand" else value.strip('"')


def state_folder(project: Path) -> Path:
    return project / os.environ.get("VAGRANT_DOTFILE_PATH", ".vagrant")


def identity(project: Path, name: str) -> str:
    """A name that changes when the machine is destroyed and made again."""
    ids = b"".join(file.read_bytes() for file in sorted((state_folder(project) / "machines" / name).glob("*/id")))
    return f"vagrant-{hashlib.sha256(name.encode() + ids).hexdigest()[:8]}"


def has_snapshot(project: Path, machine: str, snapshot: str) -> bool:
    answer = _ask(project, "snapshot", "list", machine)
    if "SnapshotNotSupported" in answer.output:
        raise InputError("This Vagrant provider has no snapshots. `provision save` keeps the cluster's state instead.")
    if answer.status:
        raise InputError(f"`vagrant snapshot list` fails in {project}:\n{answer.complaint}")
    return any(line.endswith(f",{snapshot}") for line in answer.output.splitlines())


def tell(project: Path, *arguments: str) -> None:
    """Vagrant has time limits of its own for what it does to machines."""
    if (answer := _ask(project, *arguments, seconds=None)).status:
        raise TaskError(f"`vagrant {' '.join(arguments)}` fails in {project}:\n{answer.complaint}")


def _ask(project: Path, *arguments: str, seconds: float | None = _SECONDS) -> Answer:
    if not (program := shutil.which("vagrant")):
        raise InputError(f"{project} is a Vagrant project, but `vagrant` is not on your PATH. Install Vagrant.")
    try:
        done = subprocess.run(
            [program, *arguments, "--machine-readable"],
            cwd=project,
            env=os.environ | {"VAGRANT_CWD": str(project), "VAGRANT_CHECKPOINT_DISABLE": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"`vagrant {arguments[0]}` gave no answer in {_SECONDS} s. Try it in {project}.") from None
    return Answer(done.returncode, "\n".join(map(_decoded, done.stdout.splitlines())))


def _decoded(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:  # On Windows, a path may come in the system's code page.
        return line.decode(locale.getencoding(), "replace")
