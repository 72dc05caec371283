"""When each part of a run began and ended."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["step", "change", "wait", "other"]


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
