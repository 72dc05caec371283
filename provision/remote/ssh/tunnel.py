"""Carry the connections to a port of this computer over SSH channels, as ssh -L does."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

import paramiko

_CHUNK = 65536
_LOOK_SECONDS = 0.2
_End = socket.socket | paramiko.Channel


@contextmanager
def serving(listener: socket.socket, open_channel: Callable[[], paramiko.Channel | None]) -> Iterator[None]:
    """Each connection gets a channel of its own, and is closed if there is none."""
    is_over = threading.Event()

    def accept() -> None:
        while not is_over.is_set():
            with suppress(TimeoutError, ConnectionError):
                threading.Thread(target=_carry, args=(listener.accept()[0], open_channel), daemon=True).start()

    listener.settimeout(_LOOK_SECONDS)
    accepting = threading.Thread(target=accept, daemon=True)
    accepting.start()
    try:
        yield
    finally:
        is_over.set()
        accepting.join()


def _carry(client: socket.socket, open_channel: Callable[[], paramiko.Channel | None]) -> None:
    with client:
        if not (channel := open_channel()):
            return
        with suppress(OSError, EOFError), closing(channel):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            upload = threading.Thread(target=_copy, args=(client, channel), daemon=True)
            upload.start()
            _copy(channel, client)
            while upload.is_alive() and not channel.closed:  # The server may have closed only its own half.
                upload.join(_LOOK_SECONDS)


def _copy(source: _End, target: _End) -> None:
    with suppress(OSError, EOFError, paramiko.SSHException):
        try:
            while data := source.recv(_CHUNK):
                target.sendall(data)
        except OSError:
            for end in (source, target):
                end.close()
        else:
            target.shutdown(socket.SHUT_WR)
