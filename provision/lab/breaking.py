"""Plant a fault, for an exercise."""

import random
from dataclasses import replace

from provision.doctor.case import Case, Machine
from provision.doctor.cause import Fault, OutOfReachError
from provision.doctor.causes import FAULTS
from provision.doctor.diagnose import CODES, diagnose
from provision.engine.apply import Planned
from provision.files.yaml_file import suggestion
from provision.lab.consent import Consent
from provision.lab.session import Session
from provision.model.change import Change
from provision.model.errors import InputError
from provision.model.result import ChangeRecord

_SUMMARY = "plant a fault"  # What each step does would give the exercise away.


def check_code(code: str | None) -> None:
    if code is not None and code not in FAULTS:
        known = (
            f"{code} cannot be planted." if code in CODES else f"There is no fault {code}.{suggestion(code, FAULTS)}"
        )
        raise InputError(f"{known} `provision break --list` shows those that can.")


def plant(session: Session, code: str | None, host: str | None, consent: Consent) -> None:
    """With no code, any fault that suits the cluster."""
    case = diagnose(session.watch.examiner.examine()).case
    if not case.cluster:
        raise InputError(f"A fault needs a cluster that answers: {case.examination.snapshot.api_error}.")
    if code:
        machine, changes = _planned(FAULTS[code], case, host)
        consent.require(
            f"This breaks the cluster, starting on {machine.name}. {FAULTS[code].description}", [machine.name]
        )
    else:
        code, machine, changes = _any(case, host)
        names = [member.name for member in case.members]
        consent.require(f"This breaks the cluster on {', '.join(names)}, in a way that is not shown.", names)
        session.reporter.log.write("-", f"The fault is {code}, on {machine.name}.")
    quiet = replace(session.applier(), reporter=session.reporter.muted())
    with session.reporter.step("Plant the fault"):
        quiet.apply([Planned(ChangeRecord(change.on or machine.name, code, _SUMMARY), change) for change in changes])
    session.reporter.record(changes=(ChangeRecord(machine.name, code, _SUMMARY),))


def _planned(fault: Fault, case: Case, host: str | None) -> tuple[Machine, list[Change]]:
    machine = next((machine for machine in fault.hosts(case) if host in (None, machine.name)), None)
    try:
        if machine is None:
            raise OutOfReachError(f"it needs a {fault.on.replace('-', ' ').replace('any', 'node')}")
        if obstacle := fault.obstacle(machine):
            raise OutOfReachError(obstacle)
        changes = [Change(step, _SUMMARY) if isinstance(step, str) else step for step in fault.steps(machine)]
    except OutOfReachError as error:
        raise InputError(f"{fault.code} cannot be planted {f'on {host}' if host else 'here'}: {error}.") from None
    return machine, changes


def _any(case: Case, host: str | None) -> tuple[str, Machine, list[Change]]:
    choices = [
        (fault, machine) for fault in FAULTS.values() for machine in fault.hosts(case) if not fault.shares_kernel
    ]
    random.shuffle(choices)
    for fault, machine in choices:
        try:
            return fault.code, *_planned(fault, case, host or machine.name)
        except InputError:
            continue
    raise InputError("No fault suits this cluster.")
