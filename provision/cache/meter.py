"""One line for all the downloads that are under way: bytes, speed and time left."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from provision.cache.blobs import megabytes

_EVERY_SECONDS = 0.5


class Meter:
    def __init__(self, say: Callable[[str], None], now: Callable[[], float] = time.monotonic) -> None:
        self._say, self._now = say, now
        self._lock = threading.Lock()
        self._files: dict[str, tuple[int, int]] = {}
        """The bytes that each has, and its size."""
        self._active = self._received = 0
        self._started = self._said = 0.0

    @contextmanager
    def watching(self, key: str, size: int) -> Iterator[Callable[[int, int, int], None]]:
        """Gives a function to call with a chunk's size, the bytes that the file has, and its size if that is known."""

        def advance(chunk: int, done: int, total: int) -> None:
            with self._lock:
                self._received += chunk
                self._files[key] = done, max(total, size, done)
                if self._now() - self._said >= _EVERY_SECONDS:
                    self._said = self._now()
                    self._say(self._line())

        with self._lock:
            if not self._active:  # A pause must not count against the speed.
                self._files, self._received = {}, 0
                self._started = self._said = self._now()
            self._active += 1
            self._files[key] = 0, size
        try:
            yield advance
        finally:
            with self._lock:
                self._active -= 1
                done, _ = self._files[key]
                self._files[key] = done, done

    def _line(self) -> str:
        done, total = map(sum, zip(*self._files.values(), strict=True))
        speed = self._received / (self._now() - self._started)
        left = (total - done) / speed
        return f"downloading {megabytes(done)} of {megabytes(total)}, {megabytes(speed)}/s, {left:.0f} s left"
