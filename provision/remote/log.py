"""The full log of one run, and when each part of it began and ended."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

from provision.model.secrets import redact

Kind = Literal["step", "change", "wait", "other"]
_LONGEST_ENTRY = 2**20


@dataclass(frozen=True)
class Span:
    kind: Kind
    what: str
    host: str | None
    start: float
    end: float


@dataclass(frozen=True)
class Timeline:
    spans: list[Span] = field(default_factory=list)

    @contextmanager
    def timing(self, kind: Kind, what: str, host: str | None = None) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self.spans.append(Span(kind, what, host, start, time.monotonic()))


class RunLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.timeline = Timeline()
        self._lock = threading.Lock()
        self._muted: set[int] = set()
        self._is_ended = False
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))

    @contextmanager
    def muted(self) -> Iterator[None]:
        """Drop what this thread writes."""
        self._muted.add(threading.get_ident())
        try:
            yield
        finally:
            self._muted.discard(threading.get_ident())

    def end(self, why: str) -> None:
        """Drop all that any thread writes from now on."""
        self.write("-", why)
        self._is_ended = True

    def write(self, source: str, text: str) -> None:
        if self._is_ended or threading.get_ident() in self._muted:
            return
        prefix = f"{datetime.now():%H:%M:%S.%f}"[:-3] + f" {source} "
        lines = "".join(f"{prefix}{line}\n" for line in redact(text)[-_LONGEST_ENTRY:].splitlines())
        with self._lock, self.path.open("a", encoding="utf-8") as file:
            file.write(lines)
