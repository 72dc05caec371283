"""The commands for graded exercises."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from provision.cli.exercise_output import (
    failed_tests,
    print_exam,
    print_grades,
    print_hints,
    print_list,
    print_task,
    print_tests,
    short_of_full,
)
from provision.cli.lab_argument import inventory_argument, lab_command, lab_words
from provision.cli.options import given_limit, json_option, timeout_option, with_login_options, yes_option
from provision.cli.output import print_error, print_json, print_table, printable, result_json
from provision.cli.perform import perform
from provision.model.errors import InputError
from provision.model.result import Result

if TYPE_CHECKING:
    from provision.exercises.format import Catalogue


def _inventory_file(inventory: Path | None) -> Path | None:
    """None where there is no lab, which the commands that need no machines can do without."""
    from provision.lab.finding import find_inventory
    from provision.machines.vagrant.project import project_inventory

    if inventory and not inventory.exists():
        raise InputError(f"There is no inventory {inventory}.")
    with suppress(InputError):
        return project_inventory(inventory or find_inventory())
    return None


def _catalogue(file: Path | None) -> "Catalogue":
    from provision.exercises.format import Catalogue

    return Catalogue(file.absolute().parent if file else Path.cwd())


def _complete_id(_: click.Context, __: click.Parameter, start: str) -> list[str]:
    return [name for name in _catalogue(_inventory_file(None)).ids if name.startswith(start)]


def _id_argument(**settings: Any) -> Callable[[Any], Any]:
    return click.argument(
        "name", metavar="ID" if settings["required"] else "[ID]", shell_complete=_complete_id, **settings
    )


seed_option = click.option(
    "--seed", type=click.IntRange(min=0), metavar="NUMBER", help="The same number gives the same hosts and values."
)


@click.command("list")
@inventory_argument
@json_option
def list_(inventory: Path | None, as_json: bool) -> None:
    """Show the exercises, with your best score in each. Connects to nothing."""
    from provision.lab.loading import load_inventory
    from provision.lab.workspace import Workspace
    from provision.model.practice import DOMAIN_WEIGHTS

    file = _inventory_file(inventory)
    exercises, complaints = _catalogue(file).read_all()
    lab = file and load_inventory(file, {}, limit=given_limit(), find_machines=False)
    progress = Workspace.of(lab).progress if lab else None
    best = {name: result.score for name, result in progress.results.exercises.items()} if progress else {}
    running = progress.sitting.ids if progress and progress.sitting else ()
    infos = [replace(one.info, score=best.get(one.id)) for one in exercises]
    infos.sort(key=lambda info: (list(DOMAIN_WEIGHTS).index(info.domain), info.id))
    result = Result(exercises=tuple(infos), notes=tuple(complaints))
    for complaint in complaints:
        click.secho(printable(f"Warning: {complaint}"), fg="yellow", err=True)
    if as_json:
        print_json(result_json(result) | {"running": running})
    else:
        print_list(result, running, lab_words(inventory))


@lab_command()
@inventory_argument
@_id_argument(required=True)
@seed_option
@yes_option
@timeout_option(600)
@json_option
def start(inventory: Path | None, name: str, seed: int | None, yes: bool, timeout: int, as_json: bool) -> None:
    """Keep a way back, set the scene, and show the task. Run again, it only shows the task."""

    def report(result: Result) -> None:
        print_task(result.exercises[0])
        words = lab_words(inventory)
        click.echo(f"\nThen run: provision exercise check{words}    For help: provision exercise hint{words}")

    perform(lambda lab: lab.exercises.start(name, seed=seed, yes=yes, timeout=timeout), inventory, as_json, report)


@lab_command()
@inventory_argument
@_id_argument(required=False)
@json_option
def check(inventory: Path | None, name: str | None, as_json: bool) -> None:
    """Grade what you have done. It exits with 0 only for full marks."""

    def report(result: Result) -> None:
        print_grades(result)
        if not short_of_full(result):
            click.echo(f"\nWell done. To put the lab back: provision exercise stop{lab_words(inventory)}")

    perform(lambda lab: lab.exercises.check(name), inventory, as_json, report, short_of_full)


@lab_command()
@inventory_argument
@_id_argument(required=False)
@json_option
def hint(inventory: Path | None, name: str | None, as_json: bool) -> None:
    """Show one more hint."""
    perform(lambda lab: lab.exercises.hint(name), inventory, as_json, print_hints)


@lab_command()
@inventory_argument
@_id_argument(required=False)
@click.option("--apply", is_flag=True, help="Carry it out too.")
@json_option
def solution(inventory: Path | None, name: str | None, apply: bool, as_json: bool) -> None:
    """Show one right answer. Your results then say that you were told."""

    def report(result: Result) -> None:
        click.echo(printable(f"{result.exercises[0].solution}"))

    perform(lambda lab: lab.exercises.solution(name, apply=apply), inventory, as_json, report)


@click.command()
@inventory_argument
@click.option(
    "--yes", "-y", is_flag=True, help="Go back to the start without asking, and lose all that was done since."
)
@click.option("--keep", is_flag=True, help="End the exercise, and leave the lab as it is.")
@timeout_option(600)
@json_option
def stop(inventory: Path | None, yes: bool, keep: bool, timeout: int, as_json: bool) -> None:
    """End the exercise or the exam, and put the lab back."""
    perform(lambda lab: lab.exercises.stop(yes=yes, keep=keep, timeout=timeout), inventory, as_json, print_exam)


@click.command()
@inventory_argument
@click.option("--tasks", type=click.IntRange(min=1), default=12, show_default=True, metavar="NUMBER", help="How many.")
@click.option(
    "--minutes",
    type=click.IntRange(1, 10_000),
    default=90,
    show_default=True,
    metavar="NUMBER",
    help="The time for all.",
)
@click.option("--finish", is_flag=True, help="Hand the exam in, and get your score.")
@seed_option
@yes_option
@timeout_option(600)
@json_option
def exam(inventory: Path | None, finish: bool, as_json: bool, **options: Any) -> None:
    """Start a timed set of exercises. Run again, it shows the tasks and the time that is left."""

    def report(result: Result) -> None:
        print_exam(result)
        why, command = ("To put the lab back", "stop") if finish else ("To hand it in", "exam --finish")
        click.echo(f"\n{why}: provision exercise {command}{lab_words(inventory)}")

    perform(
        lambda lab: lab.exercises.finish_exam() if finish else lab.exercises.exam(**options), inventory, as_json, report
    )


@lab_command()
@inventory_argument
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--name", "student", required=True, metavar="NAME", help="Yours, as your instructor knows it.")
@json_option
def results(inventory: Path | None, file: Path, student: str, as_json: bool) -> None:
    """Write your scores to a file, for your instructor."""

    def report(_: Result) -> None:
        click.echo(printable(f"Your results are in {file}."))

    perform(lambda lab: lab.exercises.write_results(file, student), inventory, as_json, report)


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@click.option(
    "--csv", type=click.Path(path_type=Path), metavar="FILE", help="Write it with a column for each exercise."
)
@json_option
def table(files: tuple[Path, ...], csv: Path | None, as_json: bool) -> None:
    """Put a class's results side by side. A damaged file does not hide the rest."""
    from provision.exercises.results import class_table, read_results, write_csv

    students, unread = [], []
    for file in files:
        try:
            students.append(read_results(file))
        except InputError as error:
            unread.append(error)
            print_error(error)
    rows = class_table(students)
    if csv and rows:
        write_csv(csv, rows)
    if as_json:
        print_json(result_json(Result(), next(iter(unread), None)) | {"students": rows})
    elif rows:
        headings = [heading for heading in rows[0] if not heading.startswith("exercise ")]
        cells = [["" if row[heading] is None else str(row[heading]) for heading in headings] for row in rows]
        print_table([[heading.upper() for heading in headings], *cells])
    sys.exit(InputError.exit_code if unread else 0)


@lab_command()
@inventory_argument
@click.argument("name", metavar="ID")
@json_option
def new(inventory: Path | None, name: str, as_json: bool) -> None:
    """Write an exercise to start from, in the folder `exercises` beside the inventory."""
    from provision.exercises.format import write_starter

    file = _inventory_file(inventory)
    folder = write_starter(file.parent if file else Path(), name)
    if as_json:
        print_json(result_json(Result()) | {"folder": folder})
    else:
        click.echo(
            printable(f"Wrote {folder}. Edit its files, then run: provision exercise test{lab_words(inventory)} {name}")
        )


@lab_command()
@inventory_argument
@click.argument("names", metavar="[ID]...", nargs=-1, shell_complete=_complete_id)
@click.option(
    "--rounds", type=click.IntRange(min=1), default=1, metavar="NUMBER", help="Solve each with so many seeds in a row."
)
@seed_option
@yes_option
@timeout_option(600)
@json_option
def test(inventory: Path | None, names: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Prove exercises on this lab. With no ID, all that suit it."""
    perform(lambda lab: lab.exercises.test(*names, **options), inventory, as_json, print_tests, failed_tests)


@click.command("schema")
def exercise_schema() -> None:
    """Print the JSON Schema of exercise.yml, for editors."""
    from provision.exercises import format

    print_json(format.exercise_schema())


@click.group(
    commands=[
        *(list_, hint, results, table, new, exercise_schema),
        *map(with_login_options, (start, check, solution, stop, exam, test)),
    ]
)
def exercise() -> None:
    """Practise on graded exercises, sit an exam, or write an exercise."""
