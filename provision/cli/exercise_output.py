"""Tasks, grades and tests of exercises, for people, and their verdicts for scripts."""

from collections.abc import Sequence

import click

from provision.cli.output import count, mark, print_table, printable
from provision.model.errors import ProvisionError, TaskError, UnreachableError
from provision.model.practice import DOMAIN_WEIGHTS, ExerciseInfo, GradedCheck
from provision.model.result import Result


class _NotSolved(ProvisionError):
    kind = "not-solved"


class _NotChecked(ProvisionError):
    kind = "not-checked"


def short_of_full(result: Result) -> ProvisionError | None:
    if unscored := [info.id for info in result.exercises if info.score is None]:
        text = f"Could not check all of {', '.join(unscored)}."
        return UnreachableError(text) if result.unchecked else _NotChecked(text)
    short = [f"{info.id} scores {info.score}%" for info in result.exercises if info.score != 100]
    return _NotSolved("; ".join(short)) if short else None


def failed_tests(result: Result) -> ProvisionError | None:
    failed = [f"{info.id}: {info.problem}" for info in result.exercises if info.test == "failed"]
    return TaskError("\n".join(failed)) if failed else None


def print_list(result: Result, running: Sequence[str], lab_words: str) -> None:
    rows = [("ID", "DOMAIN", "MIN", "BEST", "TITLE", "NEEDS")]
    for info in result.exercises:
        best = "running" if info.id in running else "" if info.score is None else f"{info.score}%"
        rows.append((info.id, info.domain, str(info.minutes), best, info.title, ", ".join(info.needs)))
    print_table(rows)
    click.echo(f"\nTo start one: provision exercise start{lab_words} ID")


def print_task(info: ExerciseInfo, number: str = "") -> None:
    click.secho(printable(f"\n{number}{info.title}   [{info.id}, {info.domain}, about {info.minutes} min]"), bold=True)
    click.echo(printable(f"\n{info.task}"))


def print_hints(result: Result) -> None:
    (info,) = result.exercises
    for number, hint in enumerate(info.hints, 1):
        click.secho(printable(f"Hint {number}: {hint}"), dim=number < len(info.hints))
    more = f"{count(info.hints_left, 'more hint')} to be had." if info.hints_left else None
    click.echo(f"\n{more or 'There is no more hint. `provision exercise solution` shows an answer.'}")


def print_grades(result: Result) -> None:
    for info in result.exercises:
        score = "no score, since not all could be checked" if info.score is None else f"{info.score}%"
        click.secho(printable(f"\n{info.id}: {score}"), bold=True)
        for check in info.checks:
            _print_check(check)


def _print_check(check: GradedCheck) -> None:
    sign = "?" if check.status == "unchecked" else mark(check.status == "passed")
    colour = {"passed": "green", "wrong": "red", "unchecked": "yellow"}[check.status]
    worth = count(check.weight, "point") if check.weight else "a rule: 0% if broken"
    click.secho(printable(f"  {sign} {check.name} ({worth})"), fg=colour)
    if check.status == "wrong":
        click.echo(printable(f"      expected: {check.expected}\n      got:      {check.got}"))
    elif check.status == "unchecked":
        click.echo(printable(f"      could not check: {check.got}"))


def print_exam(result: Result) -> None:
    if not (exam := result.exam):
        return
    left = exam.minutes - exam.minutes_used
    if exam.score is None:
        for number, info in enumerate(result.exercises, 1):
            print_task(info, f"{number}. ")
        time = f"You have until {exam.ends.astimezone():%H:%M}: {count(left, 'minute')}." if left > 0 else "Time is up."
        click.echo(f"\n{time}")
        return
    print_grades(result)
    click.echo()
    print_table(
        [("DOMAIN", "WEIGHT", "SCORE"), *((d, f"{DOMAIN_WEIGHTS[d]}%", f"{s}%") for d, s in exam.domains.items())]
    )
    late = f" That is {count(-left, 'minute')} over the time." if left < 0 else ""
    click.secho(f"\nYour score is {exam.score}%, in {count(exam.minutes_used, 'minute')}.{late}", bold=True)


def print_tests(result: Result) -> None:
    click.echo()
    for info in (info for info in result.exercises if info.problem):
        click.echo(printable(f"{info.id}: {info.test}. {info.problem}"))
    ends = [info.test for info in result.exercises]
    click.echo(", ".join(f"{ends.count(end)} {end}" for end in ("passed", "failed", "skipped")) + ".")
