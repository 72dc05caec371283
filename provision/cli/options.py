"""The options that commands share, and the prompts for passwords."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from provision.model.errors import InputError

Decorated = TypeVar("Decorated", bound=Callable[..., Any])
PASS_STATUS_ON = ("exec", "ssh", "kubectl")
"""These commands end with the status of what they ran, so a failure of their own is OUR_FAILURE, as with ssh."""
OUR_FAILURE = 255


def limit_option_for(text: str, short: bool = True) -> Callable[[Decorated], Decorated]:
    """`given_limit` reads it."""

    def remember(context: click.Context, _: click.Parameter, pattern: str | None) -> None:
        context.meta["provision.limit"] = pattern

    flags = ("--limit", "-l") if short else ("--limit",)
    return click.option(*flags, metavar="PATTERN", expose_value=False, callback=remember, help=text)


def limit_option(command: Decorated) -> Decorated:
    return limit_option_for("Of several clusters in the inventory, the one with these groups or hosts.")(command)


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object on standard output.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Go ahead without asking.")
no_save_option = click.option("--no-save", is_flag=True, help="Reset without saving the cluster first.")
bundle_option = click.option("--bundle", metavar="FILE", help="Take all downloads from this bundle.")
merge_option = click.option("--merge-kubeconfig", is_flag=True, help="Add the cluster to your own kubeconfig.")
_FLAGS = {
    "password": (("--ask-pass", "-k"), "SSH password"),
    "sudo_password": (("--ask-become-pass", "-K"), "sudo password"),
}


def given_limit() -> str | None:
    return click.get_current_context().meta.get("provision.limit")


def timeout_option(default: int) -> Callable[[Decorated], Decorated]:
    return click.option(
        "--timeout",
        type=click.IntRange(min=1),
        default=default,
        show_default=True,
        metavar="SECONDS",
        help="How long the proof may wait for the cluster to make progress.",
    )


def cluster_options(command: Decorated) -> Decorated:
    """Flags that override the inventory's `cluster` section."""
    for flag, metavar, text in (
        ("--runtime", "NAME", "The container runtime: containerd, cri-o or docker."),
        ("--service-cidr", "RANGE", "The Services' address range, or auto."),
        ("--pod-cidr", "RANGE", "The pods' address range, or auto."),
        ("--cni", "NAME", "The pod network, such as calico, flannel, bridge or none."),
        ("--kubernetes", "VERSION", "Such as 1.34 or 1.34.3."),
    ):
        command = click.option(flag, metavar=metavar, help=text)(command)
    return command


def with_login_options(command: click.Command) -> click.Command:
    """Add the flags of a command that logs in; `was_given` reads them. One that has steps gets --timings too."""

    def remember(context: click.Context, option: click.Parameter, given: bool) -> None:
        context.meta[f"provision.{option.name}"] = given

    texts: dict[tuple[str, ...], str] = {(*flags, key): f"Ask for the {what}." for key, (flags, what) in _FLAGS.items()}
    if command.name == "kubectl":  # -k is kubectl's own.
        texts = {(long, key): text for (long, _, key), text in texts.items()}
    if command.name not in PASS_STATUS_ON:
        texts[("--timings",)] = "Show where the time went."
    for names, text in texts.items():
        command.params.append(click.Option(names, is_flag=True, expose_value=False, callback=remember, help=text))
    return command


def was_given(flag: str) -> bool:
    return bool(click.get_current_context().meta.get(f"provision.{flag}"))


def hidden_prompt(what: str) -> str:
    try:
        return str(click.prompt(what, default="", show_default=False, hide_input=True, err=True))
    except click.Abort as abort:
        if isinstance(abort.__context__, EOFError):
            raise InputError(f"Nothing was typed at the prompt: {what}.") from None
        raise


def secrets(prompt: Callable[[str], str] = hidden_prompt) -> dict[str, Any]:
    """The arguments for Lab.load."""

    def ask_passphrase(key: Path) -> str:
        return prompt(f"Passphrase for {key}")

    given = {key: prompt(what) for key, (_, what) in _FLAGS.items() if was_given(key)}
    return given | {"ask_passphrase": ask_passphrase if sys.stdin and sys.stdin.isatty() else None}
