"""Work on many hosts at once."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from provision.model.errors import ProvisionError, UnreachableError
from provision.model.inventory import Host
from provision.remote.host_keys import HostKeys
from provision.remote.log import RunLog
from provision.remote.shell import Shell

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Fleet = Mapping[str, Shell]

_AT_ONCE = 32


def in_parallel(work: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """Do the work for every item and let all finish. Failures of one kind are raised together."""
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        futures = [pool.submit(work, item) for item in items]
        errors = [error for future in futures if (error := future.exception())]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # On Ctrl-C, closing the connections ends the rest.
    if not errors:
        return [future.result() for future in futures]
    first = errors[0]
    if not isinstance(first, ProvisionError):
        raise first
    alike = [error for error in errors if isinstance(error, type(first))]
    hosts = dict.fromkeys(host for error in alike for host in error.hosts)
    raise type(first)("\n".join(dict.fromkeys(error.message for error in alike)), hosts) from first


@contextmanager
def connected(
    hosts: Iterable[Host], host_keys: HostKeys, log: RunLog, *, some_will_do: bool = False
) -> Iterator[tuple[Fleet, Mapping[str, str]]]:
    """Every host, logged in and with root, before any work starts; and why any that may be missing is."""
    shells = [Shell(host, host_keys, log) for host in hosts]
    missing: dict[str, str] = {}

    def connect(shell: Shell) -> None:
        try:
            shell.connect()
        except UnreachableError as error:
            missing[shell.name] = error.message
            raise

    try:
        try:
            in_parallel(connect, shells)
        except UnreachableError:
            if not some_will_do or len(missing) == len(shells):
                raise
        yield {shell.name: shell for shell in shells if shell.name not in missing}, missing
    finally:
        for shell in shells:
            shell.close()
