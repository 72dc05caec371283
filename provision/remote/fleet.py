"""Work on many hosts at once."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import NoReturn, TypeVar

from provision.model.errors import ProvisionError, UnreachableError
from provision.model.hosts import Host
from provision.remote.log import RunLog
from provision.remote.pace import Pace
from provision.remote.shell import Shell
from provision.remote.ssh.host_keys import HostKeys
from provision.remote.ssh.login import Logins

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Fleet = Mapping[str, Shell]

_AT_ONCE = 32


def in_parallel(work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """Do the work for every item and let all finish. Failures of one kind are raised together."""
    jobs = [(item, Future[Outcome]()) for item in items]
    futures, waiting = [future for _, future in jobs], deque(jobs)

    def serve() -> None:
        with suppress(IndexError):
            while True:
                item, future = waiting.popleft()
                try:
                    future.set_result(work(item))
                except BaseException as error:
                    future.set_exception(error)

    try:
        for _ in jobs[:_AT_ONCE]:  # Python would wait for a ThreadPoolExecutor's threads before it exits on Ctrl-C.
            threading.Thread(target=serve, daemon=True).start()
        while wait(futures, timeout=0.5).not_done:  # On Windows, Ctrl-C does not end a wait that has no timeout.
            pass
    finally:
        waiting.clear()  # Closing the connections ends the rest.
    errors = [error for future in futures if (error := future.exception())]
    if errors:
        raise_together(errors)
    return [future.result() for future in futures]


def raise_together(errors: Sequence[BaseException]) -> NoReturn:
    first = errors[0]
    if not isinstance(first, ProvisionError):
        raise first
    alike = [error for error in errors if isinstance(error, ProvisionError) and error.kind == first.kind]
    hosts = dict.fromkeys(host for error in alike for host in error.hosts)
    raise type(first)("\n".join(dict.fromkeys(error.message for error in alike)), hosts) from first


@contextmanager
def connected(
    hosts: Iterable[Host], host_keys: HostKeys, log: RunLog, pace: Pace, *, allow_unreachable: bool = False
) -> Iterator[tuple[Fleet, Mapping[str, str]]]:
    """Every host, logged in and with root, before any work starts; and why any that may be missing is."""
    logins = Logins(host_keys)
    shells = [Shell(host, logins, log, pace) for host in hosts]
    missing: dict[str, str] = {}

    def connect(shell: Shell) -> None:
        try:
            with log.timeline.timing("other", "connect", shell.name):
                shell.connect()
        except UnreachableError as error:
            missing[shell.name] = error.message
            raise

    try:
        try:
            in_parallel(connect, shells)
        except UnreachableError:
            if not allow_unreachable or len(missing) == len(shells):
                raise
        yield {shell.name: shell for shell in shells if shell.name not in missing}, missing
    finally:
        logins.close()
        for shell in shells:
            shell.close()
