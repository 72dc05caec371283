"""Run a method of Lab with progress, errors and --json."""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from provision.cli.options import given_limit, secrets
from provision.cli.output import count, print_json, result_json, verdict
from provision.cli.timings import STARTED, print_timings
from provision.model.errors import Interruption, ProvisionError
from provision.model.result import Result
from provision.remote.log import Span

if TYPE_CHECKING:
    from provision.lab.lab import Lab


class _Interrupted(ProvisionError):
    kind = "interrupted"
    exit_code = 130

    @classmethod
    def by(cls, interrupt: KeyboardInterrupt) -> "_Interrupted":
        stood = interrupt if isinstance(interrupt, Interruption) else Interruption(None, (), Result())
        lines = [f'Interrupted during "{stood.step}".' if stood.step else "Interrupted."]
        if changes := stood.result.changes:
            lines.append(
                f"Done: {count(len(changes), 'change')}; the last was {changes[-1].host}: {changes[-1].summary}"
            )
        else:
            lines.append("Done: no change so far.")
        lines += [f"May still be running on {host}: {summary}" for host, summary in stood.unfinished]
        waits = "; it waits for that first" if stood.unfinished else ""
        lines.append(f"Run the same command again to carry on{waits}.")
        error = cls("\n".join(lines), dict.fromkeys(host for host, _ in stood.unfinished))
        error.result = stood.result
        return error


def perform(
    action: "Callable[[Lab], Result]",
    inventory: "Path | Callable[..., Lab] | None",
    as_json: bool,
    report: Callable[[Result], None] = lambda _: None,
    judge: Callable[[Result], ProvisionError | None] = verdict,
    /,
    **overrides: str | None,
) -> None:
    """Run the action, then print its result or its error. `report` is the result for people.

    `inventory` may be a function that makes the Lab. `judge` says whether the result is a failure to a script.
    """
    from provision.cli.progress import Display  # These two are slow to import, and --help needs neither.
    from provision.lab.lab import Lab

    display = Display(is_verbose=bool(click.get_current_context().params.get("verbosity")))
    display.timeline.spans.append(Span("other", "start up", None, STARTED, time.monotonic()))
    ask = display.ask if sys.stdin and sys.stdin.isatty() else None
    try:
        with display.shown():
            options: dict[str, Any] = secrets(display.ask_secret) | overrides
            load = inventory if callable(inventory) else partial(Lab.load, inventory, limit=given_limit())
            with display.timeline.timing("other", "read the inventory"):
                lab = load(on_event=display, ask=ask, **options)
            result = action(lab.with_timeline(display.timeline))
    except KeyboardInterrupt as interrupt:
        raise _Interrupted.by(interrupt) from None
    except OSError as error:  # A full disk here, say.
        raise ProvisionError(f"On this computer: {error}") from error
    finally:
        print_timings(display.timeline)
    failure = judge(result)
    if as_json:
        print_json(result_json(result, failure))
    else:
        report(result)
    if failure:
        sys.exit(failure.exit_code)
