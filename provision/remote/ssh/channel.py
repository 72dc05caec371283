"""Move the bytes of one command over one SSH channel."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass

import paramiko

from provision.model.limits import OUTPUT_MB

Sink = Callable[[bytes], object]

_CHUNK = 65536


@dataclass(frozen=True)
class Terminal:
    """The user's end of an interactive command."""

    name: str
    """Its TERM."""
    size: Callable[[], tuple[int, int]]
    """Columns and lines, as they are now."""
    keys: Iterable[bytes]
    show: Sink


@dataclass(frozen=True)
class Streams:
    """The user's end of a command that has no terminal."""

    stdout: Sink
    stderr: Sink
    stdin: Iterable[bytes] = ()


UserEnd = Streams | AbstractContextManager[Terminal]
"""A terminal is entered only after the login, which may itself have to ask the user."""


class TooMuchOutput(Exception):
    pass


class Collected(bytearray):
    """A sink that keeps what it gets, up to a limit."""

    def __call__(self, data: bytes) -> None:
        if len(self) + len(data) > OUTPUT_MB * 2**20:
            raise TooMuchOutput
        self.extend(data)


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
            self.noise, self.seen = self.noise[-_CHUNK:], bool(marker)
        if data:
            self._sink(data)


def pump(channel: paramiko.Channel, stdin: Iterable[bytes], stdout: Sink, stderr: Sink, timeout: float | None) -> int:
    """Feed a started command and pass its output on. Returns its status, or -1 if it never gave one."""
    threading.Thread(target=_feed, args=(channel, stdin), daemon=True).start()
    arrived = threading.Event()  # select() would cost two descriptors a command, and fails above 1024.
    channel.in_buffer.set_event(arrived)
    channel.in_stderr_buffer.set_event(arrived)
    started = time.monotonic()
    while True:
        arrived.clear()
        ended = channel.eof_received or channel.closed
        if channel.recv_ready():
            stdout(channel.recv(_CHUNK))
        elif channel.recv_stderr_ready():
            stderr(channel.recv_stderr(_CHUNK))
        elif not ended:
            arrived.wait(1)
        elif channel.status_event.wait(1):
            return channel.recv_exit_status()
        if timeout is not None and time.monotonic() - started > timeout:
            raise TimeoutError


def _feed(channel: paramiko.Channel, stdin: Iterable[bytes]) -> None:
    with suppress(OSError, EOFError, paramiko.SSHException):  # The command may end without reading everything.
        try:
            for chunk in stdin:
                channel.sendall(chunk)
        finally:  # Or the command would wait for ever for an input that could not be read.
            channel.shutdown_write()


def follow_size(channel: paramiko.Channel, terminal: Terminal) -> None:
    """By looking, since Windows has no signal for a window that changes."""
    known = terminal.size()
    with suppress(OSError, EOFError, paramiko.SSHException):
        while not channel.status_event.wait(0.2):
            if (size := terminal.size()) != known:
                channel.resize_pty(*(known := size))
