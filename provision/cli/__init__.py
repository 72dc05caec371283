"""The command line: the only code that prints or prompts."""

import atexit
import gc
import io
import sys

import click

from provision.cli.building import plan, prepare, up, verify
from provision.cli.changing import remove, reset, upgrade
from provision.cli.completion import completion
from provision.cli.doctor import break_, doctor, explain
from provision.cli.downloads import bundle, cache, image
from provision.cli.everyday import forward, kubeconfig, ssh_config, status
from provision.cli.exec import exec_, kubectl, ssh
from provision.cli.exercises import exercise
from provision.cli.machines import box, destroy, init, inventory, sandbox, schema, start, stop
from provision.cli.options import OUR_FAILURE, PASS_STATUS_ON, with_login_options
from provision.cli.output import print_json, report_error, result_json
from provision.cli.playing import run
from provision.cli.saving import checkpoint, restore, rollback, save, saves
from provision.model.errors import InputError, ProvisionError

_BY_PURPOSE: dict[str, tuple[click.Command, ...]] = {
    "Build a lab": (init, up, plan, prepare),
    "Use it": (status, kubectl, ssh, forward, exec_, run, image, kubeconfig, ssh_config),
    "Stop and start it": (stop, start, destroy),
    "Keep it, and go back": (checkpoint, rollback, save, restore, saves),
    "Find and repair faults": (verify, doctor, explain, break_),
    "Practise": (exercise,),
    "Change the cluster": (upgrade, remove, reset),
    "Downloads": (bundle, cache, box),
    "Other": (inventory, schema, sandbox, completion),
}
_NEVER_LOG_IN = (init, ssh_config, explain, box, inventory, schema, completion)


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> object:
        as_json = "--json" in context.args
        try:
            return super().invoke(context)
        except ProvisionError as error:
            report_error(error, as_json)
            sys.exit(OUR_FAILURE if context.invoked_subcommand in PASS_STATUS_ON else error.exit_code)

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        room = formatter.width - width - 6
        with formatter.section("Commands"):
            for purpose, commands in _BY_PURPOSE.items():
                formatter.write_heading(purpose)
                with formatter.indentation():
                    formatter.write_dl([(f"{one.name:<{width}}", one.get_short_help_str(room)) for one in commands])


@click.group(
    cls=_Commands,
    commands=[
        command if command in _NEVER_LOG_IN or isinstance(command, click.Group) else with_login_options(command)
        for commands in _BY_PURPOSE.values()
        for command in commands
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Without INVENTORY, a command takes $PROVISION_INVENTORY, or else the nearest inventory.yml or Vagrantfile.",
)
@click.version_option(package_name="provision-kubeadm", prog_name="provision")
def provision() -> None:
    """Turn machines that answer SSH into a kubeadm cluster, and prove that it works."""


def main() -> None:
    atexit.register(gc.freeze)  # Or Python takes longer to sort out its garbage than some commands do to run.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # Not every console speaks UTF-8.
    arguments = sys.argv[1:]
    try:
        sys.exit(provision.main(prog_name="provision", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        if arguments and arguments[0] in PASS_STATUS_ON:
            sys.exit(OUR_FAILURE)
        if "--json" in arguments:
            failure = InputError(error.format_message())
            print_json(result_json(failure.result, failure))
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
