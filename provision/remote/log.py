"""The full log of one run."""

import os
import re
import threading
from datetime import datetime
from pathlib import Path

from provision.remote.timeline import Timeline

_LONGEST_ENTRY = 2**20
_SECRETS = (
    re.compile(r"(?<=://)[^/\s]+(?=@)"),  # Credentials in a URL.
    re.compile(r"(?<=[?&]token=)[^&\s]+"),
    re.compile(r"(?<=\b[a-z0-9]{6}\.)[a-z0-9]{16}\b"),  # The secret half of a bootstrap token.
    re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----", re.DOTALL),
    re.compile(r"(?<=client-key-data: )\S+"),
)


def redact(text: str) -> str:
    """A second line of defence: secrets travel on standard input, which is never logged."""
    for pattern in _SECRETS:
        text = pattern.sub("***", text)
    return text


class RunLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.timeline = Timeline()
        self._lock = threading.Lock()
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))

    def write(self, source: str, text: str) -> None:
        prefix = f"{datetime.now():%H:%M:%S.%f}"[:-3] + f" {source} "
        lines = "".join(f"{prefix}{line}\n" for line in redact(text)[-_LONGEST_ENTRY:].splitlines())
        with self._lock, self.path.open("a", encoding="utf-8") as file:
            file.write(lines)
