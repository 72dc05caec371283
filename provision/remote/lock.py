"""One changing run at a time. The lock is on the hosts, so it holds for every computer and inventory."""

import getpass
import os
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from queue import Empty, SimpleQueue

from provision.files.package import script_in
from provision.model.errors import BusyError, ProvisionError, TaskError
from provision.model.result import Output
from provision.remote.fleet import Fleet, in_parallel
from provision.remote.pace import poll
from provision.remote.shell import Shell, failure
from provision.remote.ssh import keepalive

_BEAT_SECONDS = 1
_GRACE_SECONDS = 30
# A mark that nobody has locked is that of a change that was killed.
_STILL_RUNNING = """\
for mark in /run/provision/changes/*; do
    [ -e "$mark" ] || continue
    if flock -n "$mark" true; then rm -f "$mark"; else echo "${mark##*/} $(cat "$mark")"; fi
done"""


@contextmanager
def locked(fleet: Fleet, command: str, progress: Callable[[str], None]) -> Iterator[None]:
    """Have the hosts for this run alone, once what earlier runs left running on them has ended."""
    lock = _Lock(_who(command), progress)
    shells = sorted(fleet.values(), key=lambda shell: shell.boot_id)
    try:
        # One host goes first, the same for everybody, so that of two runs that start together one wins.
        busy = [*in_parallel(lock.take, shells[:1]), *in_parallel(lock.take, shells[1:])]
        in_parallel(lock.wait_for_changes, [shell for shell, is_busy in zip(shells, busy, strict=True) if is_busy])
        yield
    finally:
        lock.over.set()


def _who(command: str) -> str:
    user = "somebody"
    with suppress(OSError, KeyError):  # In a container, a user may have no name.
        user = getpass.getuser()
    since = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
    return " ".join(f"`{command}` by {user} on {socket.gethostname()} (process {os.getpid()}, since {since})".split())


@dataclass(frozen=True)
class _Lock:
    who: str
    progress: Callable[[str], None]
    run: str = field(default_factory=lambda: secrets.token_hex(8))
    over: threading.Event = field(default_factory=threading.Event)

    def take(self, shell: Shell) -> bool:
        """Returns whether changes may still be running. A holder that lives beats; one that does not soon lapses."""
        beats: set[str] = set()

        def attempt() -> list[str]:
            answer = self._ask(shell).split(" ", 2)
            if answer[0] == "held":
                beats.add(answer[1])
                self.progress(f"{shell.name}: seeing whether {answer[2]} still lives")
            return answer

        seconds = keepalive.SILENCE_SECONDS + _GRACE_SECONDS
        verdict, detail, *who = poll(attempt, lambda answer: answer[0] == "taken" or len(beats) > 2, seconds)
        if verdict != "taken":
            raise BusyError(
                f"{shell.name} is being changed by another run: {who[0]}.\n"
                "Nothing was changed. Wait for that run to end, or stop it.",
                [shell.name],
            )
        shell.run_id = self.run
        return detail == "busy"

    def wait_for_changes(self, shell: Shell) -> None:
        def look() -> list[list[str]]:
            lines = shell.run(_STILL_RUNNING, log_as="look for changes that are still running").text.splitlines()
            running = [change for line in lines if len(change := line.split(" ", 2)) == 3]
            if running:
                self.progress(f'{shell.name}: waiting for "{running[0][2]}", which an earlier run left running')
            return running

        if running := look():
            seconds = max(float(limit) for _, limit, _ in running) + _GRACE_SECONDS  # By then the host has ended it.
            if running := poll(look, lambda running: not running, seconds):
                pid, _, summary = running[0]
                raise BusyError(
                    f'{shell.name}: "{summary}", which an earlier run left running, has not ended in {seconds:.0f} s.\n'
                    f"Nothing was changed. End what runs under process {pid} there, or reboot the host.",
                    [shell.name],
                )

    def _ask(self, shell: Shell) -> str:
        answers: SimpleQueue[str | Exception] = SimpleQueue()
        threading.Thread(target=self._keep, args=(shell, answers.put), daemon=True).start()
        try:
            answer = answers.get(timeout=3 * keepalive.SILENCE_SECONDS)
        except Empty:
            answer = TaskError(f"{shell.name}: taking the lock in /run/provision did not end.", [shell.name])
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _keep(self, shell: Shell, answer: Callable[[str | Exception], None]) -> None:
        """Answer once. A lock that was taken is taken again whenever its connection is lost."""
        said, complaint = bytearray(), bytearray()

        def listen(data: bytes) -> None:
            said.extend(data)
            if said.endswith(b"\n"):
                answer(said[:-1].decode(errors="replace"))

        try:
            status = shell.stream(self._script(again=False), self._beats(), listen, complaint.extend)
            answer(failure(Output(shell.name, status, b"", bytes(complaint)), "taking the lock in /run/provision"))
        except Exception as error:
            answer(error)
        while said.startswith(b"taken") and not self.over.wait(_BEAT_SECONDS):
            with suppress(ProvisionError, OSError):
                shell.stream(self._script(again=True), self._beats(), len, len)

    def _script(self, again: bool) -> str:
        lease = str(keepalive.SILENCE_SECONDS)
        return script_in("remote", "lock.sh", RUN=self.run, WHO=self.who, LEASE=lease, AGAIN="yes" if again else "")

    def _beats(self) -> Iterator[bytes]:
        for number in count(1):
            if self.over.wait(_BEAT_SECONDS):
                return
            yield b"%d\n" % number
