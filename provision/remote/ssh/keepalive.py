"""Notice a peer that has gone silent. paramiko's keepalive asks for no answer, and TCP's timers differ by system."""

import socket
import threading
import time
from contextlib import suppress

import paramiko

SILENCE_SECONDS = 60
ASK_EVERY_SECONDS = 5
_TRY_SECONDS = 1  # With paramiko's tenth of a second, hundreds of idle connections keep a core busy.


class Keepalive:
    """A socket for paramiko, which tries it again at each timeout. It ends the connection after a long silence."""

    def __init__(self, way: socket.socket | paramiko.Channel) -> None:
        self.went_silent = False
        self._way = way
        self._ended = threading.Event()
        self._sending = threading.Lock()  # A jump host hangs up on all if data follows the close of a channel.
        self._watching = False
        self._quiet = 0.0
        self._tried = time.monotonic()

    def watch(self, transport: paramiko.Transport) -> None:
        """Keep asking, so that a peer that lives is never silent, whatever its commands do."""

        def keep_asking() -> None:
            with suppress(OSError, EOFError, paramiko.SSHException):
                while not self._ended.wait(ASK_EVERY_SECONDS) and transport.is_active():
                    transport.global_request("keepalive@openssh.com", wait=True)

        self._watching = True
        self.settimeout(_TRY_SECONDS)
        threading.Thread(target=keep_asking, daemon=True).start()

    def recv(self, size: int) -> bytes:
        try:
            data = self._way.recv(size)
        except TimeoutError:
            self._count_silence()
            raise
        self._quiet, self._tried = 0, time.monotonic()
        return data

    def send(self, data: bytes) -> int:
        try:
            with self._sending:
                return self._way.send(data)
        except TimeoutError:
            self._count_silence()
            raise

    def settimeout(self, seconds: float | None) -> None:
        self._way.settimeout(seconds)

    def close(self) -> None:
        self._ended.set()
        if isinstance(self._way, socket.socket):
            with suppress(OSError):  # While a thread reads it, closing alone does not tell the peer.
                self._way.shutdown(socket.SHUT_RDWR)
        with self._sending, suppress(OSError, EOFError):  # A jump host may have gone first.
            self._way.close()

    @property
    def _closed(self) -> bool:  # paramiko asks a socket for this.
        return self._ended.is_set()

    def _count_silence(self) -> None:
        now = time.monotonic()
        self._quiet += min(now - self._tried, 2 * _TRY_SECONDS)  # A longer gap is our own: this process was suspended.
        self._tried = now
        if self._watching and self._quiet > SILENCE_SECONDS:
            self.went_silent = True
            raise ConnectionAbortedError
