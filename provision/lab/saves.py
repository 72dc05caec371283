"""List and delete what a lab has kept: the saves on its nodes, and its provider's checkpoints."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from provision.decide.teardown import all_saves
from provision.engine.reporter import Reporter
from provision.lab.access import Access
from provision.lab.consent import Consent
from provision.lab.session import Session
from provision.machines import checkpoints_of, provider_of
from provision.machines.checkpoints import Checkpoint, Checkpoints
from provision.machines.owner import MachineOwner
from provision.model.errors import InputError, UnreachableError
from provision.model.paths import SAVES
from provision.model.records import Save
from provision.model.result import SaveInfo, SaveKind
from provision.model.snapshot import Snapshot
from provision.remote.fleet import in_parallel
from provision.remote.shell import Shell, failure
from provision.tasks.cluster.saves import VOLUME_SECONDS


def listed(saves: Iterable[Save], checkpoints: Iterable[Checkpoint]) -> tuple[SaveInfo, ...]:
    """Oldest first."""
    entries = [SaveInfo(save.name, "save", save.created, _contents(save)) for save in saves]
    entries += [SaveInfo(c.name, "checkpoint", c.created, f"the whole of {', '.join(c.machines)}") for c in checkpoints]
    return tuple(sorted(entries, key=lambda entry: entry.created))


def _contents(save: Save) -> str:
    if save.kind == "partial":
        return "a cluster that was never proven"
    return f"Kubernetes {save.kubernetes}, {save.cni}{', with volumes' if save.has_volumes else ''}"


def saves_on(session: Session) -> list[Save]:
    saves = all_saves(Snapshot(session.observer.hosts()))
    session.workspace.remember_saves(save.name for save in saves)
    return saves


def list_saves(access: Access, reporter: Reporter) -> None:
    with _reachable(access, reporter, reads_only=True) as session:
        reporter.record(saves=listed(saves_on(session) if session else [], checkpoints_of(access.inventory)))


def delete(access: Access, reporter: Reporter, name: str, kind: SaveKind | None, consent: Consent) -> None:
    inventory = access.inventory
    with _reachable(access, reporter, reads_only=kind == "checkpoint") as session:
        everything = listed(saves_on(session) if session else [], checkpoints_of(inventory))
        found = [entry for entry in everything if entry.name == name and kind in (None, entry.kind)]
        if len(found) > 1:
            raise InputError(f"Both a save and a checkpoint are named {name}. Choose one with --kind.")
        if (not found or found[0].kind == "save") and kind != "checkpoint" and reporter.result.unchecked:
            raise UnreachableError(
                f"To delete a save, all nodes must be running. Not seen: {reporter.result.unchecked[0]}."
            )
        if not found:
            others = ", ".join(f"{entry.name} ({entry.kind})" for entry in everything) or "none"
            raise InputError(f"There is no {kind or 'save or checkpoint'} named {name}. This lab has: {others}.")
        (entry,) = found
        question = (
            f"This deletes the {entry.kind} {name}, of {entry.created:%Y-%m-%d %H:%M} UTC, from {inventory.title}."
        )
        if session and entry.kind == "save":
            _delete_save(session, name, question, consent)
        else:
            _delete_checkpoint(access, reporter, name, question, consent)


def _delete_save(session: Session, name: str, question: str, consent: Consent) -> None:
    hosts = session.observer.hosts().values()
    if any(host.unfinished_restore and host.unfinished_restore.name == name for host in hosts):
        raise InputError(f"The restore of {name} did not finish, and needs it. Run `provision restore` first.")
    holders = [host.name for host in hosts if any(save.name == name for save in host.saves)]
    consent.require(question, holders)

    def remove(shell: Shell) -> None:
        script, summary = f"rm -rf {SAVES}/{name}", f"delete the save {name}"
        if not (output := shell.change(script, "", summary, timeout=VOLUME_SECONDS, use_proxy=False)).ok:
            raise failure(output, summary)

    with session.reporter.step("Delete the save"):
        in_parallel(remove, [session.fleet[host] for host in holders])
    session.workspace.remember_saves(other for other in session.workspace.known_saves() if other != name)


def _delete_checkpoint(access: Access, reporter: Reporter, name: str, question: str, consent: Consent) -> None:
    owner = provider_of(access.inventory, reporter.progress)
    assert isinstance(owner, MachineOwner)
    if (cut := Checkpoints(owner).unfinished_rollback()) and cut.name == name:
        access.refuse_after_cut_rollback(owner)
    consent.require(question, [host.name for host in access.inventory.hosts])
    with reporter.step("Delete the checkpoint"):
        Checkpoints(owner).delete(name)


@contextmanager
def _reachable(access: Access, reporter: Reporter, reads_only: bool) -> Iterator[Session | None]:
    """The nodes that answer, if any does: a stopped lab still has its checkpoints. The rest count as unchecked."""
    nodes, session = access.inventory.nodes, None
    with ExitStack() as stack:
        try:
            session = stack.enter_context(
                access.joining(reporter, nodes, allow_unreachable=True, reads_only=reads_only)
            )
        except UnreachableError:
            if not isinstance(provider_of(access.inventory, reporter.progress), MachineOwner):
                raise
        if missing := [host.name for host in nodes if not (session and host.name in session.fleet)]:
            reporter.record(unchecked=(f"the saves on {', '.join(missing)}, which cannot be reached",))
        yield session
