"""ssh's ProxyCommand. paramiko's own does not work on Windows, and does not notice when the command ends."""

import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress

_CHUNK = 65536


class ProxyCommand:
    """A command, with a socket joined to its input and output."""

    def __init__(self, command: str) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the command)
        self._process = subprocess.Popen(
            command, shell=True, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors
        )
        assert self._process.stdin and self._process.stdout
        self.socket, self._far = socket.socketpair()
        feed = (self._far.recv, self._process.stdin.write, self._process.stdin.close)
        drain = (self._process.stdout.read, self._far.sendall, lambda: self._far.shutdown(socket.SHUT_RDWR))
        for direction in (feed, drain):
            threading.Thread(target=_copy, args=direction, daemon=True).start()

    def last_words(self) -> str:
        self._errors.seek(0)
        return " ".join(self._errors.read().decode(errors="replace").strip().splitlines()[-2:])

    def close(self) -> None:
        self._process.terminate()
        for resource in (self.socket, self._far, self._errors):
            resource.close()


def _copy(read: Callable[[int], bytes], write: Callable[[bytes], object], finish: Callable[[], object]) -> None:
    with suppress(OSError):
        while data := read(_CHUNK):
            write(data)
    with suppress(OSError):
        finish()
