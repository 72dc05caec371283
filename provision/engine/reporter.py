"""The one way by which a run speaks: to its listener, to its log, and in its result."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from provision.model.result import (
    Changed,
    Event,
    Listener,
    Note,
    Progress,
    Result,
    StepFinished,
    StepStarted,
    TaskFinished,
)
from provision.remote.log import RunLog


class Reporter:
    def __init__(self, listener: Listener, log: RunLog, command: str = "") -> None:
        self.command = command
        self.log = log
        self.result = Result(log=log.path)
        self.stopped_in: str | None = None
        """The last step, if it did not finish."""
        self._listener = listener
        self._last: Event | None = None
        self._lock = threading.Lock()  # Hosts work in threads; the listener is called by one at a time.

    def emit(self, event: Event) -> None:
        with self._lock:
            if isinstance(event, Changed):
                self.record(changes=(*self.result.changes, event.change))
            elif isinstance(event, TaskFinished):
                self.record(tasks=(*self.result.tasks, event.record))
            elif isinstance(event, Note):
                if event.text in self.result.notes:
                    return
                self.record(notes=(*self.result.notes, event.text))
            elif isinstance(event, Progress) and event == self._last:
                return
            self._last = event
            self.log.write("-", repr(event))
            self._listener(event)

    def muted(self) -> "Reporter":
        """One that speaks only to the log."""
        return Reporter(lambda _: None, self.log, self.command)

    def record(self, **fields: Any) -> None:
        self.result = replace(self.result, **fields)

    def note(self, text: str, warning: bool = False) -> None:
        self.emit(Note(text, warning))

    def progress(self, text: str) -> None:
        self.emit(Progress(text))

    @contextmanager
    def step(self, name: str, *, counts_changes: bool = False, quiet: bool = False) -> Iterator[None]:
        started, before, ok = time.monotonic(), self.result.changed, False
        self.emit(StepStarted(name))
        try:
            with self.log.timeline.timing("step", name):
                yield
            ok = True
        finally:
            self.stopped_in = None if ok else name
            changed = self.result.changed - before if counts_changes else None
            self.emit(StepFinished(name, ok, time.monotonic() - started, changed, quiet and ok and not changed))
