"""Results and errors, for people and for programs."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict

import click

from provision.model.documents import Document
from provision.model.errors import ClusterError, ProvisionError
from provision.model.result import Finding, Result

SCHEMA = 1


def printable(text: str) -> str:
    """Hosts write much of what is shown, and must not be able to steer the terminal."""
    # click would send UTF-8 to a console that says it is ASCII.
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    text = text.encode(encoding, "replace").decode(encoding)
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def mark(ok: bool) -> str:
    if (sys.stderr.encoding or "").lower().startswith("utf"):
        return "✓" if ok else "✗"
    return "+" if ok else "x"


def print_json(document: Document) -> None:
    click.echo(json.dumps(document, indent=2, default=str))


def report_error(error: ProvisionError, as_json: bool) -> None:
    print_error(error)
    if as_json:
        print_json(result_json(error.result, error))


def result_json(result: Result, error: ProvisionError | None = None) -> Document:
    return {
        "schema": SCHEMA,
        "ok": error is None,
        "error": error and {"kind": error.kind, "message": error.message, "hosts": error.hosts},
        "changed": result.changed,
        "changes": [asdict(change) for change in result.changes],
        "cluster": result.cluster and asdict(result.cluster),
        "checks": [{"name": check.name, "ok": check.ok, "detail": check.detail} for check in result.checks],
        "unchecked": result.unchecked,
        "findings": [asdict(finding) for finding in result.findings],
        "repaired": [asdict(finding) for finding in result.repaired],
        "repairable": result.repairable,
        "notes": result.notes,
        "kubeconfig": result.kubeconfig,
        "log": result.log,
        "save": result.save,
        "saves": [asdict(save) for save in result.saves],
        "status": result.status and asdict(result.status),
        "commands": [asdict(command) for command in result.commands],
        "tasks": [asdict(record) for record in result.tasks],
        "recap": result.recap,
        "exercises": [asdict(exercise) for exercise in result.exercises],
        "exam": result.exam and asdict(result.exam),
    }


def verdict(result: Result) -> ProvisionError | None:
    """To the library a diagnosis is a result. To a script, one that holds an error is a failure."""
    errors = [finding for finding in result.findings if finding.severity == "error"]
    if not errors:
        return None
    hosts = dict.fromkeys(host for finding in errors for host in finding.hosts)
    return ClusterError("; ".join(f"{', '.join(finding.hosts)}: {finding.summary}" for finding in errors), hosts)


def print_error(error: ProvisionError) -> None:
    print_recap(error.result, err=True)
    first, *rest = printable(error.message).splitlines() or [error.kind]
    click.secho(f"{mark(False)} {first}", fg="red", err=True)
    for line in rest:
        click.echo(f"    {line}", err=True)
    if error.exit_code == 1:
        print_findings(error.result.findings, err=True)
    if error.result.log and error.exit_code == 1:
        click.echo(f"  Full log: {error.result.log}", err=True)


def print_recap(result: Result, err: bool = False) -> None:
    recap = result.recap
    if recap:
        click.echo(err=err)
    for host, counts in recap.items():
        told = "  ".join(f"{status}={number}" for status, number in counts.items())
        colour = "red" if counts["failed"] else "yellow" if counts["changed"] else "green"
        click.secho(printable(f"{host.ljust(max(map(len, recap)))}  {told}"), fg=colour, err=err)


def print_findings(findings: Iterable[Finding], err: bool = False) -> None:
    for finding in findings:
        sign, colour = (mark(False), "red") if finding.severity == "error" else ("!", "yellow")
        headline = f"\n{sign} {', '.join(finding.hosts)}: {finding.summary}   [{finding.code}]"
        click.secho(printable(headline), fg=colour, err=err)
        for line in finding.evidence:
            click.echo(printable(f"    {line}"), err=err)
        click.echo(printable(f"  Fix: {finding.fix}"), err=err)


def print_repaired(result: Result) -> None:
    for finding in result.repaired:
        click.echo(printable(f"\nRepaired on {', '.join(finding.hosts)}: {finding.summary}   [{finding.code}]"))


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def print_proof(result: Result) -> None:
    assert result.cluster
    cluster = result.cluster
    facts = f"Kubernetes {cluster.kubernetes}, {cluster.cni}, {count(len(cluster.nodes), 'node')}"
    if result.unchecked:
        click.echo(f"\nThe cluster {cluster.name} is up, but has no pod network, so no traffic was sent: {facts}.")
    else:
        click.echo(f"\nThe cluster {cluster.name} works: {facts}.")


def print_awake(result: Result) -> None:
    """After the machines have started, which may hold no cluster."""
    print_repaired(result)
    if result.cluster:
        print_proof(result)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo(printable("  ".join(map(str.ljust, row, widths)).rstrip().replace("\n", " ")))
