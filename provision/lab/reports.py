"""Reports as files."""

import os
from pathlib import Path

from provision.diagnosis.diagnose import Diagnosis, diagnose
from provision.diagnosis.report import as_json, as_markdown, from_json
from provision.inventory.text_file import read_text
from provision.model.errors import InputError
from provision.model.result import Result
from provision.remote.local_files import write_private

_SUFFIXES = (".json", ".md", ".markdown", ".txt")


def check_report_path(path: Path) -> None:
    """Its ending also keeps a slip of the hand from overwriting an inventory."""
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"The name of a report ends in .md or .json, which {path} does not.")
    if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"Cannot write {path}: that is not a file in a folder that you may write in.")


def write_report(path: Path, diagnosis: Diagnosis) -> None:
    text = as_json(diagnosis) if path.suffix.lower() == ".json" else as_markdown(diagnosis)
    write_private(path, text.encode())


def diagnose_report(path: str | os.PathLike[str]) -> Result:
    """Diagnose the snapshot in a JSON report, by today's rules. Connects to nothing."""
    diagnosis = diagnose(from_json(str(path), read_text(Path(path))))
    return Result(findings=diagnosis.findings, unchecked=diagnosis.unchecked)
