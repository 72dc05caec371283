"""The host that a task works on: what it may ask of it, and as whom its scripts run."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo

from provision.engine.folders import Folders
from provision.model.result import Output
from provision.model.scripts import as_line
from provision.remote.shell import ScriptRunner, failure

LOGIN_USER = "-"
"""Stands for whoever logged in."""
# The values come on the input, which is not logged.
_READ_ENVIRONMENT = 'read -r provision_exports; eval "$(echo "$provision_exports" | base64 -d)"\n'
_ENTER_A_FOLDER = 'cd "$PWD" 2> /dev/null || cd /\n'  # The login's home may be closed to this user.


@dataclass(frozen=True)
class Target:
    """A task gets one by annotating a parameter with this type."""

    name: str
    shell: ScriptRunner = field(repr=False)
    variables: Mapping[str, Any] = field(repr=False)
    folders: Folders
    check_mode: bool = False
    """The changes that the task yields are only listed."""
    verbosity: int = 0

    def read(self, script: str, stdin: str = "", *, check: bool = True, timeout: float = 120) -> Output:
        """Run a script that changes nothing. Neither it nor what it prints is logged."""
        output = self.shell.run(script, stdin, check=False, timeout=timeout, use_proxy=True, log_as="read a fact")
        if check and not output.ok:
            raise failure(output, "looking at the host")
        return output

    def expand(self, text: str) -> str:
        """Fill in ~ and $NAME as the host has them. An unknown name stays as it is."""
        text = re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda found: self._environment.get(found[1] or found[2], found[0]), text)
        return re.sub(r"^~([\w.-]*)(?=/|$)", lambda found: self._home(found[1]) or found[0], text)

    @cached_property
    def _environment(self) -> dict[str, str]:
        return dict(entry.split("=", 1) for entry in self.read("env -0").text.split("\0") if "=" in entry)

    def _home(self, user: str) -> str | None:
        if not user:
            return self._environment.get("HOME")
        return self.read(f"getent passwd {shlex.quote(user)} | cut -d: -f6").text.strip()


def _expanded(path: str, info: ValidationInfo) -> str:
    if "\0" in path:
        raise ValueError("a path cannot hold a NUL character")
    return str((info.context or {}).get("expand", str)(path))


HostPath = Annotated[str, Field(min_length=1), AfterValidator(_expanded)]
"""The type of a parameter that is a path on the host."""


@dataclass(frozen=True)
class AsUser:
    """A shell whose scripts get `become_user` and `environment`."""

    shell: ScriptRunner
    user: str | None
    """None leaves it as it is."""
    environment: Mapping[str, str] = field(repr=False)

    def __post_init__(self) -> None:
        if odd := [name for name in self.environment if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)]:
            raise ValueError(f"environment: {odd[0]!r} cannot name a variable")

    def run(self, script: str, stdin: str = "", **options: Any) -> Output:
        return self.shell.run(*self._wrapped(script, stdin), **options)

    def change(self, script: str, stdin: str, summary: str, **options: Any) -> Output:
        return self.shell.change(*self._wrapped(script, stdin), summary, **options)

    def lacks_its_user(self) -> bool:
        is_named = self.user not in (None, LOGIN_USER)
        return is_named and not self.shell.run(f"id -- {shlex.quote(self.user or '')}", check=False).ok

    def _wrapped(self, script: str, stdin: str) -> tuple[str, str]:
        if self.environment:
            exports = "\n".join(f"export {name}={shlex.quote(value)}" for name, value in self.environment.items())
            script, stdin = _READ_ENVIRONMENT + script, as_line(exports).decode() + stdin
        if self.user:
            user = '"${SUDO_USER:-root}"' if self.user == LOGIN_USER else shlex.quote(self.user)
            inner = shlex.quote(f"unset provision_script; umask 022; {_ENTER_A_FOLDER}{script}")
            # In a variable, since every user can see a command line.
            script = f"""provision_script={inner} exec runuser -u {user} -- sh -ec 'eval "$provision_script"'"""
        return script, stdin
