"""The tasks by which an exercise uses `break` and `doctor`."""

from pydantic import NonNegativeInt

from provision.doctor.diagnose import Diagnosis, diagnose
from provision.engine.task import TaskTable, Values, task
from provision.exercises.checks import graded
from provision.lab import breaking
from provision.lab.consent import Consent
from provision.lab.doctoring import Doctor
from provision.lab.repairing import Repairer
from provision.lab.session import Session
from provision.remote.pace import poll

_AGREED = Consent(True, None)  # It was asked for at the exercise's start.
_SECONDS_TO_SHOW = 120


def cluster_tasks(in_session: Session | None) -> TaskTable:
    """A playbook that is only read needs no session."""

    def session() -> Session:
        assert in_session
        return in_session

    @task
    def plant_fault(code: str, where: str | None = None) -> Values:
        """Plant one of the faults of `provision break`, and wait until the cluster shows it."""
        breaking.check_code(code)
        breaking.plant(session(), code, where, _AGREED)
        seen = poll(lambda: diagnose(session().watch.examiner.examine()), _is_broken, _SECONDS_TO_SHOW, every=2)
        return (
            {"changed": True} if _is_broken(seen) else {"failed": True, "msg": "the fault does not break the cluster"}
        )

    @task
    def check_cluster(weight: NonNegativeInt = 1) -> Values:
        """A check that passes if traffic does, and `doctor` finds no error."""
        if session().unreachable:
            raise session().unreachable_error()
        is_broken = _is_broken(Doctor(session(), None).diagnose(probe=True, namespaces=()))
        return graded(
            weight, "wrong" if is_broken else "passed", "it works", "it does not" if is_broken else "it works"
        )

    @task
    def repair_cluster(code: str, timeout: float = 600) -> Values:
        """Do what `provision doctor --fix` does, for that one cause."""
        doctor = Doctor(session(), None)
        Repairer(doctor).fix(doctor.diagnose(probe=False, namespaces=()), _AGREED, timeout, only=code)
        return {"changed": True}

    return {one.name: one for one in (plant_fault, check_cluster, repair_cluster)}


def _is_broken(diagnosis: Diagnosis) -> bool:
    return any(found.is_error for found in diagnosis.found)
