"""Move the bytes of one command over one SSH channel."""

import select
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import paramiko

Sink = Callable[[bytes], object]

_CHUNK = 65536


class After:
    """A sink that drops everything up to a marker: login banners and noisy shell profiles."""

    def __init__(self, marker: bytes, sink: Sink) -> None:
        self._marker = marker
        self._sink = sink
        self.noise = b""
        self.seen = False

    def __call__(self, data: bytes) -> None:
        if not self.seen:
            self.noise, marker, data = (self.noise + data).partition(self._marker)
            self.seen = bool(marker)
        if data:
            self._sink(data)


def pump(channel: paramiko.Channel, stdin: Iterable[bytes], stdout: Sink, stderr: Sink, timeout: float | None) -> int:
    """Feed a started command and pass its output on. Returns its status, or -1 if it never gave one."""
    threading.Thread(target=_feed, args=(channel, stdin), daemon=True).start()
    started = time.monotonic()
    while True:
        ended = channel.eof_received or channel.closed
        if channel.recv_ready():
            stdout(channel.recv(_CHUNK))
        elif channel.recv_stderr_ready():
            stderr(channel.recv_stderr(_CHUNK))
        elif not ended:
            select.select([channel], [], [], 1)
        elif channel.status_event.wait(1):
            return channel.recv_exit_status()
        if timeout is not None and time.monotonic() - started > timeout:
            raise TimeoutError


def _feed(channel: paramiko.Channel, stdin: Iterable[bytes]) -> None:
    with suppress(OSError, EOFError):  # The command may end without reading everything.
        for chunk in stdin:
            channel.sendall(chunk)
        channel.shutdown_write()
