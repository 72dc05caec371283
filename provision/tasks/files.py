"""Files whose content the facts already hold, so that checking them costs no round trip."""

from collections.abc import Iterator

from provision.model.change import Change, Text, WriteFile, digest
from provision.model.host_facts import HostFacts


def has_content(host: HostFacts, path: str, content: Text) -> bool:
    return isinstance(content, str) and (host.digests.get(path) == digest(content) or host.files.get(path) == content)


def ensure_file(
    host: HostFacts, path: str, content: Text, *, mode: int | None = None, backup: bool = False
) -> Iterator[Change]:
    if not has_content(host, path, content):
        yield WriteFile(path, content, mode=mode, backup=backup)
