import textwrap
from dataclasses import asdict

import click

from provision.cli.output import SCHEMA, print_json
from provision.cli.running import json_option
from provision.model.errors import InputError

_WIDTH = 100


@click.command()
@click.argument("code", required=False)
@click.option("--markdown", is_flag=True, help="Print the manual's page of all codes.")
@json_option
def explain(code: str | None, markdown: bool, as_json: bool) -> None:
    """Say what a finding's code means, and how to fix it. Without one, list the codes."""
    from provision.lab import codes

    try:
        entries = [codes.explain(code)] if code else codes.explanations()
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
        paragraphs += ["`provision doctor --fix` does that."] * entry.repairable
        paragraphs += [f"To practise it, `provision break` can plant it: {entry.fault}"] * bool(entry.fault)
        click.echo("\n\n".join(textwrap.fill(text, _WIDTH, break_on_hyphens=False) for text in paragraphs))
