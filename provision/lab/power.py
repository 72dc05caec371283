"""stop, start and destroy: the machines as a whole, through the provider that made them."""

import time
from collections.abc import Collection
from contextlib import suppress

from provision.doctor.cause import Layer
from provision.doctor.causes.credentials import WARNING_DAYS
from provision.doctor.causes.host import SKEW_SECONDS
from provision.doctor.diagnose import Diagnosis, diagnose
from provision.engine.reporter import Reporter
from provision.facts.glance import first_expiry
from provision.lab.access import Access
from provision.lab.addons import prove_addons
from provision.lab.consent import Consent
from provision.lab.repairing import apply_repairs, plan_repairs
from provision.lab.session import Session
from provision.lab.workspace import Workspace
from provision.machines.checkpoints import Checkpoints
from provision.machines.owner import MachineOwner
from provision.model.errors import ClusterError, InputError, TaskError, UnreachableError
from provision.remote.fleet import in_parallel
from provision.tasks.cluster.cut_waits import cut_waits


def stop(access: Access, reporter: Reporter) -> None:
    owner = access.owner(reporter, "stop them", "Shut them down as usual: the cluster comes back when they boot.")
    require_machines(access, owner)
    refuse_if_busy(access, reporter, owner)
    with reporter.step("Stop the machines"):
        owner.stop()
    access.read_again()


def start(access: Access, reporter: Reporter, seconds: float) -> None:
    instead = (
        f"Switch them on. After a long sleep, `{access.inventory.command('doctor', '--fix')}` repairs the cluster."
    )
    owner = access.owner(reporter, "start them", instead)
    require_machines(access, owner)
    were_off = [name for name, state in owner.states().items() if state != "running"]
    access.boot(reporter, owner)
    wake(access, reporter, seconds, were_off)


def destroy(access: Access, reporter: Reporter, consent: Consent) -> None:
    inventory = access.inventory
    owner = access.owner(reporter, "destroy them", f"`{inventory.command('reset')}` takes the cluster off them.")
    if had_any := _agree_to_destroy(access, owner, consent):
        refuse_if_busy(access, reporter, owner)
    with reporter.step("Destroy the machines"):
        owner.destroy()
    Workspace.of(inventory).forget_cluster()
    reporter.note(f"Destroyed {inventory.title}." if had_any else f"There were no machines of {inventory.title}.")
    access.read_again()


def sandbox_down(access: Access, reporter: Reporter, hosts: str | None, consent: Consent) -> None:
    """It asks nothing of the nodes, so it works whatever a crash has left."""
    sandbox, inventory = access.sandbox(reporter), access.inventory
    if hosts:
        names = [host.name for host in inventory.select(hosts)]
        consent.require(f"This destroys {', '.join(names)} of {inventory.title}, with the disks.", names)
    elif not consent.given:
        _agree_to_destroy(access, sandbox, consent)
    with reporter.step(f"Remove {hosts or 'the sandbox'}"):
        if hosts:
            sandbox.destroy_nodes(inventory.select(hosts))
        else:
            sandbox.destroy()
            Workspace.of(inventory).forget_cluster()


def _agree_to_destroy(access: Access, owner: MachineOwner, consent: Consent) -> bool:
    """Returns whether there is anything to lose."""
    machines, checkpoints = owner.at_stake(), [checkpoint.name for checkpoint in Checkpoints(owner).usable()]
    lines = [f"This destroys {access.inventory.title}:"]
    if machines:
        lines.append(f"  the machines {', '.join(machines)}, with their disks and the saves on them")
    if checkpoints:
        lines.append(f"  the checkpoints {', '.join(checkpoints)}")
    if machines or checkpoints:
        consent.require("\n".join([*lines, "`provision saves export` copies a save to this computer."]), machines)
    return bool(machines or checkpoints)


def require_machines(access: Access, owner: MachineOwner) -> None:
    if set(owner.states().values()) == {"not created"}:
        raise InputError(f"This lab has no machines yet. `{owner.creating_command}` makes them.")


def refuse_if_busy(access: Access, reporter: Reporter, owner: MachineOwner) -> None:
    """The lock is on the hosts, so it cannot be held while they go down. A wrecked one holds no run up."""
    states = owner.states()
    if running := [host for host in access.inventory.hosts if states[host.name] == "running"]:
        with suppress(UnreachableError, TaskError), access.joining(reporter, running, allow_unreachable=True):
            pass


def wake(access: Access, reporter: Reporter, seconds: float, booted: Collection[str] = ()) -> None:
    """The machines run again. Repair what time alone has done to their cluster, and prove it."""
    with access.joining(reporter, access.inventory.hosts) as everyone:
        session, tried = everyone.with_lead(), set[tuple[str, tuple[str, ...]]]()
        if not any(host.kubernetes.joined for host in session.observer.hosts().values()):
            session.workspace.kubeconfig.unlink(missing_ok=True)
            reporter.note(f"The machines run, and hold no cluster. `{access.inventory.command('up')}` builds one.")
            return
        planes = [host.name for host in session.inventory.control_planes]
        in_parallel(lambda name: session.fleet[name].run(cut_waits(planes == [name])), booted)
        # Above the kubelet, a cluster that is still starting cannot be told from a broken one.
        while _has_aged(session) and _repair(session, diagnose(session.watch.examiner.examine()), tried, Layer.KUBELET):
            pass
        while True:
            session.fetch_kubeconfig(merge=False)
            try:
                session.prove(seconds)
                break
            except ClusterError:
                if not (session.watch.diagnosis and _repair(session, session.watch.diagnosis, tried, Layer.WORKLOAD)):
                    raise
        prove_addons(session, seconds)


def _has_aged(session: Session) -> bool:
    """Whether an examination is worth it. That takes the processors from a cluster that is starting."""
    is_off_time = any(abs(host.system.clock_offset) >= SKEW_SECONDS for host in session.observer.hosts().values())
    expiry = first_expiry(session.fleet.values())
    return is_off_time or bool(expiry and expiry - time.time() < WARNING_DAYS * 86400)


def _repair(session: Session, diagnosis: Diagnosis, tried: set[tuple[str, tuple[str, ...]]], up_to: Layer) -> bool:
    """One cause at a time, since the next may be only its effect. Returns whether there was one."""
    due = (
        found
        for found in diagnosis.found
        if found.cause.comes_with_sleep and found.cause.layer <= up_to
        if (found.cause.code, found.finding.hosts) not in tried
    )
    if not (plans := plan_repairs(session, diagnosis, due)[:1]):
        return False
    finding = plans[0][0].finding
    tried.add((finding.code, finding.hosts))
    apply_repairs(session, plans)
    session.reporter.record(findings=(), repaired=(*session.reporter.result.repaired, finding))
    return True
