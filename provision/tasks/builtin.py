"""General tasks for users' playbooks."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from provision.decide.manifests import read_manifest
from provision.engine.task import task
from provision.engine.templates import ShellText
from provision.model.change import Apply, Change, WriteFile
from provision.model.errors import InputError
from provision.model.fields import LocalPath, Source
from provision.model.host_facts import HostFacts
from provision.remote.log import redact


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"{path} is not a file")
    return path


@task
def shell(
    cmd: Annotated[str, ShellText, Field(pattern=r"\S")],
    creates: str | None = None,
    unless: Annotated[str | None, ShellText] = None,
    stdin: str = "",
    timeout: float = 600,
) -> Iterator[Change]:
    """Run a script as root, unless the path `creates` exists or the script `unless` succeeds."""
    guards = [f"test -e {shlex.quote(creates)}" if creates else "", f"(\n{unless}\n)" if unless else ""]
    first, *more = cmd.strip().splitlines()
    summary = redact(first + (" ..." if more else ""))
    yield Change(cmd, summary, stdin, unless=" || ".join(filter(None, guards)) or None, timeout=timeout, use_proxy=True)


@task
def copy(
    dest: Annotated[str, Field(pattern="^/.*[^/]$")],
    src: Annotated[LocalPath, AfterValidator(_existing)] | None = None,
    content: str | None = None,
    mode: Annotated[str, Field(pattern="^[0-7]{3,4}$")] | None = None,
) -> Iterator[Change]:
    """Put a local file, or the given text, at `dest`."""
    if src and content is None:
        try:
            content = src.read_bytes().decode(errors="surrogateescape")
        except OSError as error:
            raise InputError(f"copy: cannot read {src}: {error.strerror}.") from None
    elif src or content is None:
        raise InputError(f"copy to {dest}: give either src or content.")
    yield WriteFile(dest, content, mode=int(mode, 8) if mode else None)


@task
def apply(host: HostFacts, src: Source) -> Iterator[Change]:
    """Apply a manifest from a file or a URL. Run it on a control plane."""
    manifest = read_manifest(src)
    yield Apply(manifest.objects, f"apply {manifest.name}", on=host.name)
