"""Hand this computer's terminal to a command on a host: every key goes there, Ctrl-C too."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from provision.remote.ssh.channel import Sink, Streams, Terminal


def typed_or_piped() -> Iterator[bytes]:
    # Unbuffered: a thread that waits inside sys.stdin would stop Python from exiting cleanly.
    while sys.stdin and (chunk := os.read(sys.stdin.fileno(), 65536)):
        yield chunk


def writing_to(stream: BinaryIO) -> Sink:
    def write(data: bytes) -> None:
        stream.write(data)
        stream.flush()

    return write


def streams() -> Streams:
    return Streams(writing_to(sys.stdout.buffer), writing_to(sys.stderr.buffer), typed_or_piped())


@contextmanager
def raw_terminal() -> Iterator[Terminal]:
    with _raw_mode():
        name = os.environ.get("TERM", "xterm-256color")
        size = os.get_terminal_size if sys.stdout.isatty() else shutil.get_terminal_size
        yield Terminal(name, size, typed_or_piped(), writing_to(sys.stdout.buffer))


if sys.platform == "win32":
    import ctypes
    import msvcrt

    _KEYS_AS_ESCAPES, _SHOW_ESCAPES, _UTF_8 = 0x200, 0x1 | 0x4, 65001

    @contextmanager
    def _raw_mode() -> Iterator[None]:
        console = ctypes.windll.kernel32
        handles = [ctypes.c_void_p(msvcrt.get_osfhandle(stream.fileno())) for stream in (sys.stdin, sys.stdout)]
        before, code_page = [ctypes.c_ulong(), ctypes.c_ulong()], console.GetConsoleCP()
        for handle, mode, wanted in zip(handles, before, (_KEYS_AS_ESCAPES, _SHOW_ESCAPES), strict=True):
            console.GetConsoleMode(handle, ctypes.byref(mode))
            console.SetConsoleMode(handle, wanted)
        console.SetConsoleCP(_UTF_8)
        try:
            yield
        finally:
            console.SetConsoleCP(code_page)
            for handle, mode in zip(handles, before, strict=True):
                console.SetConsoleMode(handle, mode)

else:

    @contextmanager
    def _raw_mode() -> Iterator[None]:
        import termios
        import tty

        before = termios.tcgetattr(sys.stdin)
        tty.setraw(sys.stdin, termios.TCSADRAIN)  # What was typed ahead is for the host too.
        try:
            yield
        finally:
            termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)
