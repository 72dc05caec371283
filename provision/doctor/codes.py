"""What each finding code means, from the rules themselves."""

from dataclasses import dataclass

from provision.doctor.diagnose import CODES
from provision.files.yaml_file import suggestion
from provision.model.errors import InputError


@dataclass(frozen=True)
class Explanation:
    code: str
    cause: str
    fix: str
    repairable: bool
    fault: str | None
    """What `break` does to plant it."""


def explain(code: str) -> Explanation:
    if not (cause := CODES.get(code.lower())):
        raise InputError(f"There is no code {code}.{suggestion(code, CODES)} `provision explain` lists them.")
    fault = cause.its_fault.description if cause.its_fault else None
    return Explanation(cause.code, cause.explanation, cause.fix, cause.its_repair is not None, fault)


def codes_page() -> str:
    intro = (
        "# Finding codes\n\nEach cause that [`doctor`](doctor.md) can name has a code. They are listed in the order "
        "in which it reports them,\nthe deepest layer first. A line that starts with `break` says how that command "
        "plants the fault.\n\n`provision explain CODE` prints one, and `provision explain --markdown` this page.\n"
    )
    sections = (
        f"## {entry.code}\n\n{entry.cause}\n\n- Fix{' (`--fix` does it)' if entry.repairable else ''}: {entry.fix}\n"
        + (f"- `break`: {entry.fault}\n" if entry.fault else "")
        for entry in map(explain, CODES)
    )
    return "\n".join([intro, *sections])
