"""The commands for what is downloaded: the bundle, the cache, and images of your own."""

import shlex
from datetime import timedelta
from pathlib import Path

import click

from provision.cli.completion import complete_pattern
from provision.cli.lab_argument import inventory_argument, lab_command, lab_words
from provision.cli.options import cluster_options, json_option, with_login_options
from provision.cli.output import count, print_json, printable, result_json
from provision.cli.perform import perform
from provision.model.result import Result

_WORTH_A_LINE = 10**6


@lab_command()
@inventory_argument
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@cluster_options
@json_option
def bundle(inventory: Path | None, file: Path, as_json: bool, **overrides: str | None) -> None:
    """Write all that `up` downloads to one FILE. Prepares the hosts, to learn what they need."""

    def report(_: Result) -> None:
        command = f"provision up{lab_words(inventory)} --bundle {shlex.quote(str(file))}"
        click.echo(printable(f"\nWith no network, build the lab from it:\n  {command}"))

    perform(lambda lab: lab.bundle(file), inventory, as_json, report, **overrides)


@with_login_options
@lab_command("load", takes_plain_word=True)
@inventory_argument
@click.argument("images", nargs=-1, required=True)
@click.option("--hosts", default="nodes", metavar="PATTERN", shell_complete=complete_pattern, help="Only these nodes.")
@json_option
def image_load(inventory: Path | None, images: tuple[str, ...], hosts: str, as_json: bool) -> None:
    """Load IMAGES: archives, or the names of images in this computer's Docker or Podman."""
    perform(lambda lab: lab.load_images(*images, hosts=hosts), inventory, as_json)


@click.group(commands=[image_load])
def image() -> None:
    """Put images of your own on the nodes."""


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def cache(context: click.Context, as_json: bool) -> None:
    """Show the packages and images that this computer keeps for its labs."""
    from provision.cache.blobs import megabytes
    from provision.cache.store import Store

    if context.invoked_subcommand:
        return
    store = Store()
    kept = store.kept()
    if as_json:
        entries = [{"name": one.name, "bytes": one.size, "last_used": one.last_used.isoformat()} for one in kept]
        print_json(result_json(Result()) | {"folder": store.folder, "kept": entries})
        return
    for one in (one for one in kept if one.size >= _WORTH_A_LINE):
        click.echo(printable(f"{megabytes(one.size):>8}  {one.last_used.astimezone():%Y-%m-%d}  {one.name}"))
    if small := [one.size for one in kept if one.size < _WORTH_A_LINE]:
        click.echo(f"{megabytes(sum(small)):>8}  in {count(len(small), 'small file')}")
    click.echo(printable(f"{megabytes(sum(one.size for one in kept)):>8}  in {store.folder}"))


@cache.command("prune")
@click.option("--days", type=click.IntRange(0, 36500), default=30, show_default=True, help="Keep what was used since.")
@click.option("--all", "everything", is_flag=True, help="Keep nothing.")
@json_option
def cache_prune(days: int, everything: bool, as_json: bool) -> None:
    """Delete what no lab has used for a while. It is downloaded again if one needs it."""
    from provision.cache.blobs import megabytes
    from provision.cache.store import Store

    freed = Store().prune(timedelta(0 if everything else days))
    if as_json:
        print_json(result_json(Result()) | {"freed_bytes": freed})
    else:
        click.echo(f"Freed {megabytes(freed)}.")
