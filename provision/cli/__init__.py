"""The command line: the only code that prints or prompts."""

import io
import sys

import click

from provision.cli.building import plan, prepare, up, verify
from provision.cli.changing import remove, reset, restore, save, upgrade
from provision.cli.doctor import break_, doctor, explain
from provision.cli.downloads import bundle, cache, image
from provision.cli.exec import exec_
from provision.cli.machines import box, init, inventory, sandbox, schema
from provision.cli.options import with_login_options
from provision.cli.output import print_json, report_error, result_json
from provision.cli.playing import run
from provision.model.errors import InputError, ProvisionError


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> object:
        as_json = "--json" in context.args
        try:
            return super().invoke(context)
        except ProvisionError as error:
            report_error(error, as_json)
            sys.exit(error.exit_code)


@click.group(
    cls=_Commands,
    commands=[
        *map(with_login_options, (up, plan, prepare, verify, doctor, break_, run, exec_)),
        *map(with_login_options, (remove, upgrade, reset, save, restore, bundle)),
        *(image, cache, explain, init, box, inventory, schema, sandbox),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="provision-kubeadm", prog_name="provision")
def provision() -> None:
    """Turn machines that answer SSH into a kubeadm cluster, and prove that it works."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # Not every console speaks UTF-8.
    arguments = sys.argv[1:]
    try:
        sys.exit(provision.main(prog_name="provision", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        if arguments[:1] == ["exec"]:
            sys.exit(255)
        if "--json" in arguments:
            failure = InputError(error.format_message())
            print_json(result_json(failure.result, failure))
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
