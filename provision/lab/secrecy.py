"""While an exercise runs, the commands that diagnose on the side keep what they find to themselves."""

from dataclasses import replace

from provision.inventory.settings import Inventory
from provision.lab.consent import Consent
from provision.lab.workspace import Workspace
from provision.model.errors import ClusterError, ProvisionError
from provision.model.result import Event, Listener, Progress, Result
from provision.remote.log import RunLog, Timeline

MAY_TELL = ("up", "verify", "status", "start", "checkpoint", "rollback", "restore", "upgrade", "remove", "exercise")
"""Those commands, by the names of their logs."""
_WITHHELD = "not shown while an exercise runs"


def ask_before_telling(inventory: Inventory, consent: Consent, harm: str) -> None:
    progress = Workspace.of(inventory).progress
    if progress.keeps_a_secret and (sitting := progress.sitting):
        consent.require(f"An {sitting.kind} is running, and {harm}.", ())
        progress.sit(sitting.but(told=sitting.ids))


def silence(log: RunLog) -> None:
    log.end("An exercise is running, so nothing more is logged.")
    log.timeline = Timeline()  # It names the scripts, and what was waited for.


def without_progress(listener: Listener) -> Listener:
    """A proof says what it waits for, and quotes the pods."""

    def listen(event: Event) -> None:
        if not isinstance(event, Progress):
            listener(event)

    return listen


def without_causes(result: Result) -> Result:
    if not all(one.ok for one in result.checks):  # Even how far the proof got is a clue.
        result = replace(result, checks=(), unchecked=())
    status = result.status and replace(result.status, problems=(_WITHHELD,) if result.status.problems else ())
    return replace(result, findings=(), status=status)


def reticent(error: ProvisionError, command: str) -> ProvisionError:
    """The exercise commands word their own errors."""
    result = without_causes(error.result)
    if isinstance(error, ClusterError) and command != "exercise":
        error = ClusterError(
            "The cluster fails its proof. An exercise is running, so the cause is not shown.\n"
            "`provision exercise check` grades it, and `provision exercise stop` ends it."
        )
    error.result = result
    return error
