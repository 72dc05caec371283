"""Errors, typed by cause. Each cause has its own exit code."""

from collections.abc import Iterable
from typing import ClassVar

from provision.model.result import Output, Result


class ProvisionError(Exception):
    """The base of every error that the library raises on purpose."""

    kind: ClassVar[str] = "error"
    exit_code: ClassVar[int] = 1

    def __init__(self, message: str, hosts: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.hosts = tuple(hosts)
        self.result = Result()
        """What the run had done and learnt when it stopped."""


class TaskError(ProvisionError):
    """A command or a task failed."""

    kind = "task-failed"
    output: Output | None = None
    """That of the command, if one ran to its end."""


class ClusterError(ProvisionError):
    """The cluster does not work."""

    kind = "cluster-broken"


class BusyError(ProvisionError):
    """Another run has the hosts, or has left something running on them that does not end."""

    kind = "hosts-busy"


class InputError(ProvisionError):
    """The inventory, a playbook or an option is wrong. Nothing was changed."""

    kind = "bad-input"
    exit_code = 2


class UnreachableError(ProvisionError):
    """A host cannot be reached or logged in to."""

    kind = "host-unreachable"
    exit_code = 3


class ConsentError(ProvisionError):
    """Going on would destroy something, and nobody agreed to that. Nothing was changed."""

    kind = "consent-needed"
    exit_code = 4


class Interruption(KeyboardInterrupt):
    """Ctrl-C, with where the run stood."""

    def __init__(self, step: str | None, unfinished: Iterable[tuple[str, str]], result: Result) -> None:
        super().__init__()
        self.step = step
        self.unfinished = tuple(unfinished)
        """The host and the summary of each change that may still be running."""
        self.result = result
