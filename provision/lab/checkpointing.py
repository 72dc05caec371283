"""checkpoint and rollback: whole machines, all from one moment."""

from collections.abc import Iterator
from contextlib import contextmanager

from provision.decide.teardown import check_save_name
from provision.engine.reporter import Reporter
from provision.lab.access import Access
from provision.lab.consent import Consent
from provision.lab.power import refuse_if_busy, require_machines, wake
from provision.lab.status import look_at
from provision.machines.checkpoints import Checkpoint, Checkpoints
from provision.model.errors import ClusterError, InputError


def checkpoint(access: Access, reporter: Reporter, name: str, consent: Consent, seconds: float) -> None:
    check_save_name(name)
    instead = f"`{access.inventory.command('save', name)}` keeps the cluster's state, on any machines."
    owner = access.owner(reporter, "copy them", instead)
    require_machines(access, owner)
    access.refuse_after_cut_rollback(owner)
    if missing := [host for host, state in owner.states().items() if state == "not created"]:
        raise InputError(f"Not made yet: {', '.join(missing)}. Run `{owner.creating_command}` first.", missing)
    if old := Checkpoints(owner).named(name):
        question = (
            f"There is already the checkpoint {_described(old)}, of {access.inventory.title}. It would be replaced."
        )
        consent.require(question, old.machines)
    refuse_if_busy(access, reporter, owner)
    state = look_at(access, reporter.muted()).state
    with reporter.step("Copy the machines"):
        Checkpoints(owner).make(name)
    access.read_again()
    if state == "running":  # The machines were stopped or held still, and the user is about to go on working.
        with _although(f"The checkpoint {name} is made."):
            wake(access, reporter, seconds)
    else:
        reporter.note(f"The lab is {state}, and is kept as it is.")


def rollback(access: Access, reporter: Reporter, name: str, consent: Consent, seconds: float) -> None:
    inventory = access.inventory
    instead = f"`{inventory.command('restore', name)}` brings back what `provision save` kept, on any machines."
    owner = access.owner(reporter, "roll them back", instead)
    checkpoints, hosts = Checkpoints(owner), [host.name for host in inventory.hosts]
    if not (chosen := checkpoints.named(name)):
        others = ", ".join(one.name for one in checkpoints.usable()) or "none"
        raise InputError(f"There is no checkpoint named {name}. This lab has: {others}.\nFor a save, use `restore`.")
    if set(chosen.machines) != set(hosts):
        raise InputError(
            f"The checkpoint {name} has {', '.join(chosen.machines)}, and the inventory lists {', '.join(hosts)}. "
            "Make the inventory list the same machines."
        )
    consent.require(
        f"This takes {', '.join(hosts)} of {inventory.title} back to the checkpoint {_described(chosen)}.\n"
        "All that was done on them since is lost, newer saves too. Other checkpoints stay.",
        hosts,
    )
    refuse_if_busy(access, reporter, owner)
    with reporter.step("Put the machines back"):
        checkpoints.put_back(chosen)
    access.boot(reporter, owner)
    with _although(f"The machines are back at {name}."):
        wake(access, reporter, seconds, hosts)


@contextmanager
def _although(done: str) -> Iterator[None]:
    """A cluster that fails its proof may have been kept so on purpose, as an exercise."""
    try:
        yield
    except ClusterError as error:
        raise ClusterError(f"{done} {error.message}", error.hosts) from None


def _described(checkpoint: Checkpoint) -> str:
    return f"{checkpoint.name}, of {checkpoint.created:%Y-%m-%d %H:%M} UTC"
