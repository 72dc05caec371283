"""Files on a host, and the longer scripts that tasks send there."""

import shlex
from collections.abc import Iterator

from provision.model.by_hand import edit
from provision.model.change import Change, Outdates, Text, WriteFile, digest
from provision.model.host_facts import HostFacts
from provision.remote.scripts import script_in


def has_content(host: HostFacts, path: str, content: Text) -> bool:
    return isinstance(content, str) and (host.digests.get(path) == digest(content) or host.files.get(path) == content)


def ensure_file(
    host: HostFacts,
    path: str,
    content: Text,
    *,
    mode: int | None = None,
    backup: bool = False,
    by_hand: str | None = None,
    outdates: Outdates = "host",
) -> Iterator[Change]:
    """For files that the facts cover, so that checking them costs no round trip."""
    if not has_content(host, path, content):
        if by_hand is None and backup and isinstance(content, str) and (old := host.files.get(path)):
            by_hand = edit(path, old, content) + (f"\nchmod {mode:o} {shlex.quote(path)}" if mode else "")
        yield WriteFile(path, content, mode=mode, backup=backup, compare=False, by_hand=by_hand, outdates=outdates)


def script_file(*names: str, **settings: str) -> str:
    """Scripts that are kept beside the tasks, with the shell variables that they read."""
    return script_in("tasks", *names, **settings)
