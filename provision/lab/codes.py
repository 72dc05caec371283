"""What each finding code means, from the rules themselves."""

from dataclasses import dataclass

from provision.diagnosis.diagnose import CODES
from provision.faults import FAULTS
from provision.inventory.yaml_file import suggestion
from provision.model.errors import InputError
from provision.repairs import REPAIRS


@dataclass(frozen=True)
class Explanation:
    code: str
    cause: str
    fix: str
    repairable: bool
    fault: str | None
    """What `break` does to plant it."""


def explain(code: str) -> Explanation:
    if not (rule := CODES.get(code.lower())):
        raise InputError(f"There is no code {code}.{suggestion(code, CODES)} `provision explain` lists them.")
    fault = FAULTS.get(rule.code)
    return Explanation(
        rule.code, rule.explanation, rule.fix, rule.code in REPAIRS, fault.description if fault else None
    )


def explanations() -> list[Explanation]:
    return [explain(code) for code in CODES]


def codes_page() -> str:
    intro = (
        "# Finding codes\n\nIn the order in which [`doctor`](doctor.md) reports them, the deepest layer first. "
        "`provision explain CODE` prints one;\n`provision explain --markdown` writes this page.\n"
    )
    sections = (
        f"## {entry.code}\n\n{entry.cause}\n\n- Fix{' (`--fix` does it)' * entry.repairable}: {entry.fix}\n"
        + (f"- `break`: {entry.fault}\n" if entry.fault else "")
        for entry in explanations()
    )
    return "\n".join([intro, *sections])
