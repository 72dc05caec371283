"""The file that a student hands in, and one table from a class's files."""

import csv
import io
import json
import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from provision.exercises.progress import Results
from provision.files.text import check_folder_of, read_text, write_private
from provision.model.documents import dig
from provision.model.errors import InputError
from provision.model.fields import OneLine
from provision.model.practice import DOMAIN_WEIGHTS

Cell = str | int | None
_STARTS_A_FORMULA = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_FIRST_HEADING = "student"


class StudentResults(Results):
    student: OneLine


def write_results(path: Path, student: str, results: Results) -> None:
    if not (name := " ".join(student.split())) or re.search("[\ud800-\udfff]", name):
        raise InputError("Give your name with --name, so that your instructor knows whose results these are.")
    check_folder_of(path)
    if path.exists():
        try:
            earlier = read_results(path)
        except InputError:
            raise InputError(f"{path} exists and holds no results. Choose another name, or delete it first.") from None
        if earlier.student.casefold() != name.casefold():
            raise InputError(f"{path} holds the results of {earlier.student}. Choose another file.")
        results = earlier.together_with(results)  # They may be from another lab.
    write_private(path, StudentResults(student=name, **dict(results)).text.encode())


def read_results(path: Path) -> StudentResults:
    try:
        text = read_text(path)
        if isinstance(version := dig(json.loads(text), "version"), int) and version > 1:
            raise InputError(f"{path} holds results of version {version}. Upgrade provision to read them.")
        return StudentResults.model_validate_json(text)
    except (ValueError, ValidationError, RecursionError):
        raise InputError(f"{path} is damaged, or is not what `provision exercise results` writes.") from None


def class_table(students: Sequence[StudentResults]) -> list[dict[str, Cell]]:
    """A row for each: totals, the latest exam, and then the best score in each exercise that anyone has tried."""
    tried = sorted({exercise for one in students for exercise in one.exercises})

    def row(one: StudentResults) -> dict[str, Cell]:
        exam, results = one.exams[-1] if one.exams else None, one.exercises.values()
        return {
            _FIRST_HEADING: one.student,
            "solved": sum(result.score == 100 and not result.was_told for result in results),
            "solved when told": sum(result.score == 100 and result.was_told for result in results),
            "hints": sum(result.hints for result in results),
            "exam": exam.score if exam else None,
            "told in exam": ("yes" if exam.was_told else "no") if exam else None,
            "minutes over": max(exam.minutes_used - exam.minutes, 0) if exam else None,
            **{domain: exam.domains.get(domain) if exam else None for domain in DOMAIN_WEIGHTS},
            **{f"exercise {name}": one.exercises[name].score if name in one.exercises else None for name in tried},
        }

    return [row(one) for one in sorted(students, key=lambda one: one.student.casefold())]


def write_csv(path: Path, rows: Sequence[dict[str, Cell]]) -> None:
    check_folder_of(path)
    if path.exists() and not read_text(path).startswith(f'"{_FIRST_HEADING}",'):
        raise InputError(f"{path} exists and is no such table. Choose another name, or delete it first.")
    text = io.StringIO()
    table = [list(rows[0]), *(row.values() for row in rows)] if rows else []
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([map(_as_text, line) for line in table])
    write_private(path, text.getvalue().encode("utf-8-sig"))  # Without the mark, Excel misreads accents.


def _as_text(cell: Cell) -> Cell:
    """Students write their names, and a spreadsheet would run one that looks like a formula.

    Where a semicolon separates the columns, the same holds for what follows one.
    """
    if not isinstance(cell, str):
        return cell
    parts = " ".join(cell.split()).split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(_STARTS_A_FORMULA) else part for part in parts)
