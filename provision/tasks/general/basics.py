"""Run a script, copy a file, apply a manifest."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from provision.engine.shell_places import ShellText
from provision.engine.task import task
from provision.files.manifests import read_manifest
from provision.model.change import Apply, Change, WriteFile
from provision.model.errors import InputError
from provision.model.fields import LocalPath, ManifestSource
from provision.model.host_facts import HostFacts
from provision.model.scripts import as_line
from provision.model.secrets import redact
from provision.tasks.cluster.manifests import definitions_ready, running

# A script's values are the first line of its input, which is not logged. If that is cut short, the script stops.
_READ_VALUES = """\
read -r provision_values
provision_values=$(echo "$provision_values" | base64 -d); eval "$provision_values"
"""
# A connection that breaks must not pass for the end of the input.
_WHOLE_INPUT = """\
provision_input=$(mktemp); exec 7> "$provision_input" 8< "$provision_input"; rm "$provision_input"
[ $(tee /dev/fd/7 | wc -c) = {size} ] || {{ echo "the input did not arrive whole" >&2; exit 1; }}
exec <&8 7>&- 8<&-
"""


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"{path} is not a file")
    return path


def _not_empty(script: ShellText) -> ShellText:
    if not script.code.strip():
        raise ValueError("the script is empty")
    return script


@task
def shell(
    cmd: Annotated[ShellText, AfterValidator(_not_empty)],
    creates: str | None = None,
    unless: ShellText | None = None,
    stdin: str = "",
    timeout: float = 600,
) -> Iterator[Change]:
    """Run a script as root, unless the path `creates` exists or the script `unless` succeeds."""
    guards = [f"test -e {shlex.quote(creates)}"] if creates else []
    if unless and unless.code:
        guards.append(f"(\n{unless.code}\n)")
    start, is_given_input = "", bool(stdin)
    if values := cmd.values | (unless.values if unless else {}):
        start = _READ_VALUES
        stdin = as_line("\n".join(f"{name}={shlex.quote(text)}" for name, text in values.items())).decode() + stdin
    if is_given_input:
        start = _WHOLE_INPUT.format(size=len(stdin.encode(errors="surrogateescape"))) + start
    first, *more = cmd.shown.strip().splitlines()
    summary = redact(first + (" ..." if more else ""))
    guard = start + " || ".join(guards) if guards else None
    yield Change(start + cmd.code, summary, stdin, unless=guard, timeout=timeout, use_proxy=True)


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
def apply(host: HostFacts, src: ManifestSource, wait: bool = True, timeout: float = 600) -> Iterator[Change]:
    """Apply a manifest from a file or a URL, and wait until what it starts runs. Run it on a control plane."""
    manifest = read_manifest(src)
    yield Apply(manifest.objects, f"apply {manifest.name}", on=host.name)
    for one in (*definitions_ready(manifest.objects, host.name), *running(manifest.objects, host.name)) if wait else ():
        one.seconds = timeout
        yield one
