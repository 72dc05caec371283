"""The commands that name, plant and explain faults."""

import sys
import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from provision.cli.completion import complete_code, complete_fault, complete_host
from provision.cli.lab_argument import inventory_argument, lab_command, lab_words
from provision.cli.options import given_limit, json_option, limit_option, timeout_option, yes_option
from provision.cli.output import (
    SCHEMA,
    count,
    print_error,
    print_findings,
    print_json,
    print_proof,
    print_repaired,
    print_table,
    printable,
    result_json,
    verdict,
)
from provision.cli.perform import perform
from provision.model.errors import InputError
from provision.model.result import Result

if TYPE_CHECKING:
    from provision.lab.lab import Lab


_WIDTH = 100


@click.command()
@click.argument("targets", metavar="[INVENTORY | USER@HOST...]", nargs=-1, type=click.Path(readable=False))
@click.option("--fix", is_flag=True, help="Show the repairs, ask, apply them, and prove the cluster again.")
@yes_option
@click.option("--no-probe", is_flag=True, help="Start no probe pods.")
@click.option(
    "--namespace", "-n", "namespaces", multiple=True, metavar="NAME", help="Check the applications there too."
)
@click.option("--report", type=click.Path(path_type=Path), metavar="FILE", help="Write a .md or .json report.")
@click.option("--from", "from_reports", is_flag=True, help="The arguments are JSON reports. Connect to nothing.")
@click.option("--key", type=click.Path(path_type=Path), metavar="FILE", help="The SSH key for USER@HOST.")
@limit_option
@timeout_option(600)
@json_option
def doctor(
    targets: tuple[str, ...],
    fix: bool,
    yes: bool,
    no_probe: bool,
    namespaces: tuple[str, ...],
    report: Path | None,
    from_reports: bool,
    key: Path | None,
    timeout: int,
    as_json: bool,
) -> None:
    """Name the root causes of a broken cluster, and repair them on request."""
    is_inventory = not targets or any(Path(target).exists() or "@" not in target for target in targets)
    if given_limit() is not None and (from_reports or not is_inventory):
        raise click.UsageError("--limit picks a cluster from an inventory, so it needs one.")
    if from_reports:
        if not targets:
            raise click.UsageError("--from needs one or more reports.")
        if fix or report or namespaces:
            raise click.UsageError("--from reads reports, so it goes with none of --fix, --report and --namespace.")
        _from_reports(targets, as_json)
        return
    if is_inventory and len(targets) > 1:
        raise click.UsageError("Give one inventory, or hosts as USER@HOST. For reports, add --from.")

    def load(**options: Any) -> "Lab":
        from provision.lab.lab import Lab

        if is_inventory:
            return Lab.load(*targets, limit=given_limit(), **options)
        return Lab.of_hosts(targets, key=key, **options)

    def show(result: Result) -> None:
        _print_diagnosis(result)
        if result.repairable and not fix:
            named = lab_words(Path(*targets) if targets else None) if is_inventory else f" {' '.join(targets)}"
            click.echo(printable(f"\nTo repair: provision doctor --fix{named}"))
        if report:
            click.echo(printable(f"The report is in {report}."))

    perform(
        lambda lab: lab.doctor(
            fix=fix, yes=yes, probe=not no_probe, namespaces=namespaces, report=report, timeout=timeout
        ),
        load,
        as_json,
        show,
    )


def _print_diagnosis(result: Result) -> None:
    print_repaired(result)
    print_findings(result.findings)
    if result.unchecked:
        click.echo(printable("\nNot checked:\n" + "\n".join(f"  {what}" for what in result.unchecked)))
    if result.repaired and not (result.unchecked or verdict(result)):
        print_proof(result)
    elif not result.findings:
        click.echo("\nNothing was found.")


def _from_reports(paths: tuple[str, ...], as_json: bool) -> None:
    """One student's damaged file does not hide the rest of the class."""
    from provision.doctor.report import diagnose_report

    results: dict[str, Result] = {}
    unread: dict[str, InputError] = {}
    for path in paths:
        try:
            results[path] = diagnose_report(path)
        except InputError as error:
            unread[path] = error
            print_error(error)
    findings = tuple(finding for result in results.values() for finding in result.findings)
    whole = next(iter(results.values())) if len(paths) == len(results) == 1 else Result(findings=findings)
    failure = next(iter(unread.values()), None) or verdict(whole)
    if as_json:
        reports = [{"file": path, "findings": [*map(asdict, result.findings)]} for path, result in results.items()]
        print_json(result_json(whole, failure) | {"reports": reports})
    elif len(paths) > 1:
        _print_table(results)
    elif results:
        _print_diagnosis(whole)
    sys.exit(failure.exit_code if failure else 0)


def _print_table(results: dict[str, Result]) -> None:
    rows = [("REPORT", "SEVERITY", "CODE", "HOSTS")]
    for path, result in results.items():
        own = [(path, finding.severity, finding.code, ", ".join(finding.hosts)) for finding in result.findings]
        rows += own or [(path, "", "nothing found", "")]
    print_table(rows)
    broken = sum(bool(verdict(result)) for result in results.values())
    click.echo(f"\n{broken} of {count(len(results), 'report')} with an error. `provision explain CODE` says more.")


@lab_command("break", takes_plain_word=True)
@inventory_argument
@click.argument("code", required=False, shell_complete=complete_fault)
@click.option("--random", "at_random", is_flag=True, help="Any fault that suits the cluster. Only the log says which.")
@click.option(
    "--host", metavar="NAME", shell_complete=complete_host, help="Where to plant it. The default is the first worker."
)
@click.option("--list", "listing", is_flag=True, help="Show the faults.")
@yes_option
@json_option
def break_(
    inventory: Path | None, code: str | None, at_random: bool, host: str | None, listing: bool, yes: bool, as_json: bool
) -> None:
    """Plant a fault on a lab cluster, for a troubleshooting exercise."""
    if listing:
        _list(as_json)
        return
    if bool(code) == at_random:
        raise click.UsageError("Give either a CODE or --random. --list shows the codes.")

    def report(result: Result) -> None:
        where = f"The answer is in {result.log}" if at_random else f"It is on {result.changes[0].host}"
        click.echo(printable(f"\nThe fault is planted. {where}.\n`provision doctor{lab_words(inventory)}` names it."))
        if at_random:
            click.echo("The exercise random-fault does the same with hints, a grade and a way back.")

    perform(lambda lab: lab.plant_fault(code, host=host, yes=yes), inventory, as_json, report)


def _list(as_json: bool) -> None:
    from provision.doctor.causes import FAULTS

    if as_json:
        faults = [
            {"code": f.code, "description": f.description, "cni": f.cni, "needs_vm": f.shares_kernel}
            for f in FAULTS.values()
        ]
        print_json({"schema": SCHEMA, "faults": faults})
        return
    for fault in FAULTS.values():
        needs = ", ".join([*fault.cni, "not on containers"] if fault.shares_kernel else fault.cni)
        click.echo(f"{fault.code:<32} {fault.description}" + (f" ({needs})" if needs else ""))


@click.command()
@click.argument("code", required=False, shell_complete=complete_code)
@click.option("--markdown", is_flag=True, help="Print the manual's page of all codes.")
@json_option
def explain(code: str | None, markdown: bool, as_json: bool) -> None:
    """Say what a finding's code means, and how to fix it. Without one, list the codes."""
    from provision.doctor import codes
    from provision.doctor.diagnose import CODES

    try:
        entries = [codes.explain(one) for one in ([code] if code else CODES)]
    except InputError as error:
        raise click.UsageError(error.message) from None
    if as_json:
        print_json({"schema": SCHEMA, "codes": [asdict(entry) for entry in entries]})
    elif markdown:
        click.echo(codes.codes_page(), nl=False)
    elif not code:
        click.echo("\n".join(entry.code for entry in entries))
    else:
        (entry,) = entries
        paragraphs = [entry.code, entry.cause, f"Fix: {entry.fix}"]
        if entry.repairable:
            paragraphs.append("`provision doctor --fix` does that.")
        if entry.fault:
            paragraphs.append(f"To practise it, `provision break` can plant it: {entry.fault}")
        click.echo("\n\n".join(textwrap.fill(text, _WIDTH, break_on_hyphens=False) for text in paragraphs))
