"""The task `check`, and the score that a playbook of them comes to."""

import re
from collections.abc import Iterable, Sequence

from pydantic import NonNegativeInt

from provision.engine.shell_places import ShellText
from provision.engine.target import Target
from provision.engine.task import Values, task
from provision.files.package import script_in
from provision.model.change import API_IS_STARTING
from provision.model.practice import CheckStatus, GradedCheck
from provision.model.result import Output, TaskFinished
from provision.model.secrets import scrubbed
from provision.tasks.general.commands import with_values
from provision.tasks.general.text import Pattern

GRADED = "graded"
"""The key under which a check's task returns its result."""
NO_API = "the API server does not answer"
_SAYS_NO_API = re.compile(
    f"(?i)(Unable to connect to the server|The connection to the server|couldn't get current server API)|"
    f"Error from server.*({API_IS_STARTING})"
)
_IS_NOT_THERE = re.compile(r"\(NotFound\)|\bnot found\b|doesn't have a resource type|No such file")
_CANNOT_RUN = (124, 126, 127)  # The shell's statuses for a timeout, and for a program that is not there.
_LONGEST = 200


@task(one_of=("expect", "matches"), trim_blocks=False)
def check(
    target: Target,
    run: ShellText,
    expect: str | None = None,
    matches: Pattern | None = None,
    expected: str | None = None,
    weight: NonNegativeInt = 1,
    timeout: float = 30,
) -> Values:
    """Run a script that changes nothing, and compare what it prints with `expect` or with the pattern `matches`."""
    script, values = with_values(script_in("exercises", "checks.sh") + run.code, run.values)
    output = target.shell.run(script, values, check=False, timeout=timeout, log_as="run a check")
    got, wanted = " ".join(output.text.split()), " ".join((expect or "").split())
    is_right = output.ok and (bool(re.fullmatch(matches, got)) if matches else got == wanted)
    obstacle = None if is_right else _obstacle(output)
    status: CheckStatus = "passed" if is_right else "unchecked" if obstacle else "wrong"
    shown = obstacle or got or ("it does not exist" if _IS_NOT_THERE.search(output.complaint) else "nothing")
    return graded(weight, status, expected or matches or wanted or "nothing", shown)


def graded(weight: int, status: CheckStatus, expected: str, got: str) -> Values:
    return {GRADED: {"weight": weight, "status": status, "expected": expected, "got": scrubbed(got)[:_LONGEST]}}


def _obstacle(output: Output) -> str | None:
    """Why a script's output says nothing about the answer. A thing that is missing is an answer, and a wrong one."""
    said = output.stderr.decode(errors="replace").strip()
    if _SAYS_NO_API.search(said):
        return NO_API
    if output.status in _CANNOT_RUN or (not output.ok and said and not _IS_NOT_THERE.search(said)):
        return said.rpartition("\n")[2] or f"its script ended with status {output.status}"
    return None


def checks_in(events: Iterable[TaskFinished]) -> list[GradedCheck]:
    """A check that ran on several hosts, or in a loop, counts once, and as its worst."""
    order: dict[CheckStatus, int] = {"wrong": 0, "unchecked": 1, "passed": 2}
    found: dict[str, GradedCheck] = {}
    for event in events:
        for values in (one[GRADED] for one in event.values.get("results", [event.values]) if GRADED in one):
            new = GradedCheck(event.record.task, **values)
            found[new.name] = min(found.get(new.name, new), new, key=lambda one: order[one.status])
    return list(found.values())


def without_moot_rules(checks: Sequence[GradedCheck]) -> list[GradedCheck]:
    """With no point earned, a rule that could not be checked changes nothing."""
    has_points = any(one.weight and one.status != "wrong" for one in checks)
    return [one for one in checks if has_points or one.weight or one.status != "unchecked"]


def score_of(checks: Sequence[GradedCheck]) -> int | None:
    """In percent. None where a check that could change it has not run."""
    if any(one.status == "wrong" and not one.weight for one in checks):
        return 0
    if any(one.status == "unchecked" for one in checks):
        return None
    return 100 * sum(one.weight for one in checks if one.status == "passed") // (sum(one.weight for one in checks) or 1)
