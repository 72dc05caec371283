"""Turn machines that answer SSH into a kubeadm cluster, and prove that it works.

The names below are the library's interface. Everything else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from provision.doctor.report import diagnose_report as diagnose_report
    from provision.engine.task import task as task
    from provision.lab.lab import Lab as Lab
    from provision.model.change import Apply as Apply
    from provision.model.change import Change as Change
    from provision.model.change import Run as Run
    from provision.model.change import WriteFile as WriteFile
    from provision.model.errors import BusyError as BusyError
    from provision.model.errors import ClusterError as ClusterError
    from provision.model.errors import ConsentError as ConsentError
    from provision.model.errors import InputError as InputError
    from provision.model.errors import ProvisionError as ProvisionError
    from provision.model.errors import TaskError as TaskError
    from provision.model.errors import UnreachableError as UnreachableError
    from provision.model.events import Changed as Changed
    from provision.model.events import Event as Event
    from provision.model.events import HostFound as HostFound
    from provision.model.events import Note as Note
    from provision.model.events import Progress as Progress
    from provision.model.events import StepFinished as StepFinished
    from provision.model.events import StepStarted as StepStarted
    from provision.model.host_facts import HostFacts as HostFacts
    from provision.model.hosts import Host as Host
    from provision.model.result import ChangeRecord as ChangeRecord
    from provision.model.result import Check as Check
    from provision.model.result import ClusterInfo as ClusterInfo
    from provision.model.result import Command as Command
    from provision.model.result import Finding as Finding
    from provision.model.result import NodeInfo as NodeInfo
    from provision.model.result import Output as Output
    from provision.model.result import Result as Result
    from provision.model.snapshot import Snapshot as Snapshot
    from provision.model.spec import ClusterSpec as ClusterSpec
    from provision.model.spec import NodeSpec as NodeSpec

_EXPORTS = {
    "engine.task": ("task",),
    "lab.lab": ("Lab",),
    "doctor.report": ("diagnose_report",),
    "model.change": ("Apply", "Change", "Run", "WriteFile"),
    "model.errors": (
        "BusyError",
        "ClusterError",
        "ConsentError",
        "InputError",
        "ProvisionError",
        "TaskError",
        "UnreachableError",
    ),
    "model.events": ("Changed", "Event", "HostFound", "Note", "Progress", "StepFinished", "StepStarted"),
    "model.host_facts": ("HostFacts",),
    "model.hosts": ("Host",),
    "model.result": ("ChangeRecord", "Check", "ClusterInfo", "Command", "Finding", "NodeInfo", "Output", "Result"),
    "model.snapshot": ("Snapshot",),
    "model.spec": ("ClusterSpec", "NodeSpec"),
}

if not TYPE_CHECKING:
    __all__ = sorted(name for names in _EXPORTS.values() for name in names)

    def __getattr__(name: str) -> object:
        # Loaded on first use, so that `provision --help` does not wait for the SSH stack.
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(f"provision.{module}"), name)
        raise AttributeError(f"module 'provision' has no attribute {name!r}")
