"""Send files to a host, and find out whether that is quick."""

import os
import shlex
import threading
import time
from collections.abc import Iterable, Iterator, Mapping

from provision.cache.blobs import Blob, as_tar
from provision.remote.shell import Shell, failure

_HOUR = 3600
_NEAR_SECONDS = 0.010  # A round trip to a VM or across a room takes less, and one to a cloud takes more.
_PINGS = 8
_BURSTS = (2**16, 2**18, 2**21)  # They grow, so that a slow link is not kept busy for long.
_BURST_SECONDS = 1.0
_UNPACK = """\
mkdir -p {folder}; new=$(mktemp -d {folder}/.provision.XXXXXX); trap 'rm -rf "$new"' EXIT
tar --extract --touch --no-same-owner --file - --directory "$new"
cp --recursive --link --force "$new"/* {folder}"""


def send_files(shell: Shell, folder: str, files: Mapping[str, Blob], what: str) -> None:
    """None of them is there before all have arrived."""
    if files:
        send(shell, _UNPACK.format(folder=shlex.quote(folder)), as_tar(files), f"sending {what}")


def send(shell: Shell, script: str, content: Iterable[bytes], what: str) -> None:
    if not (output := shell.feed(script, content, what, _HOUR)).ok:
        raise failure(output, what)


def is_near(shell: Shell) -> bool:
    """Whether the link is a local one, with some 20 Mbit/s or more. Otherwise the host has a quicker way of its own."""
    arrived = threading.Condition()
    outstanding, verdict = 0, False

    def receive(data: bytes) -> None:
        nonlocal outstanding
        with arrived:
            outstanding -= len(data)
            arrived.notify()

    def echo(size: int, seconds: list[float]) -> Iterator[bytes]:
        nonlocal outstanding
        with arrived:
            outstanding += size
        started = time.perf_counter()  # On Windows, the monotonic clock ticks every 16 ms.
        yield os.urandom(size)
        with arrived:
            arrived.wait_for(lambda: not outstanding, 60)
        seconds.append(time.perf_counter() - started)

    def trial() -> Iterator[bytes]:
        nonlocal verdict
        seconds: list[float] = []
        for _ in range(_PINGS):
            yield from echo(1, seconds)
        if min(seconds) > _NEAR_SECONDS:
            return
        for size in _BURSTS:
            yield from echo(size, seconds)
            if seconds[-1] > _BURST_SECONDS:
                return
        verdict = True

    shell.stream("cat", trial(), receive, len, what="measuring the link")
    return verdict
