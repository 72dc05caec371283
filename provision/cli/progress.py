"""Progress on standard error: a live line on a terminal, plain lines elsewhere."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from textwrap import indent

import click
from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from provision.cli.options import hidden_prompt
from provision.cli.output import count, mark, printable
from provision.model.result import (
    Changed,
    Event,
    HostFound,
    Note,
    Progress,
    StepFinished,
    StepStarted,
    TaskFinished,
    TaskOutput,
)
from provision.model.secrets import redact
from provision.remote.log import Span, Timeline

_HEARTBEAT_SECONDS = 10
_STEP_WIDTH = 24


class Display:
    def __init__(self, is_verbose: bool = False) -> None:
        self._is_verbose = is_verbose
        self.timeline = Timeline()
        self._told: list[tuple[float, str]] = []
        self._console = Console(stderr=True, highlight=False, soft_wrap=True)
        self._spinner = Spinner("dots" if mark(True) == "✓" else "line", style="cyan")
        self._live: Live | None = None
        self._asking = threading.Lock()
        self._hosts: list[HostFound] = []
        self._step, self._detail = "Connect", ""
        self._step_started = self._last_line = time.monotonic()

    @contextmanager
    def shown(self) -> Iterator[None]:
        finished = threading.Event()
        if self._console.is_terminal and not self._console.is_dumb_terminal:
            self._live = Live(
                console=self._console,
                get_renderable=self._status,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()
        else:
            threading.Thread(target=self._heartbeat, args=(finished,), daemon=True).start()
        try:
            yield
        finally:
            finished.set()
            self._print_hosts()
            if self._live:
                self._live.stop()

    def __call__(self, event: Event) -> None:
        if isinstance(event, HostFound):
            self._hosts.append(event)  # Held back until all are known, to line them up.
            return
        self._print_hosts()
        self._time(event)
        match event:
            case Note(text, warning):
                self._print(f"  {'Warning: ' if warning else ''}{text}", "yellow" if warning else "")
            case StepStarted(name):
                self._step, self._detail, self._step_started = name, "", time.monotonic()
            case Progress(text):
                self._detail = text
            case Changed(change) if not self._live:
                self._print(f"    {change.host}: {change.summary}")
            case TaskOutput(host, _, text):
                self._print(indent(f"{host}: {text}", "    "))
            case TaskFinished():
                self._print_task(event)
            case StepFinished(name, ok, seconds, changed, quiet=False):
                outcome = "no change" if ok and changed == 0 else f"{seconds:.0f} s"
                outcome += f", {count(changed, 'change')}" if changed else ""
                self._print(f"{mark(ok)} {name:<{_STEP_WIDTH}} {outcome}", "green" if ok else "red", styled=1)
                self._step, self._detail, self._step_started = "Read the hosts", "", time.monotonic()

    def ask(self, question: str) -> bool:
        with self._paused():
            click.echo(f"\n{printable(question)}", err=True)
            try:
                return click.confirm("Go ahead?", err=True)
            except click.Abort:
                return False

    def ask_secret(self, what: str) -> str:
        with self._paused():
            return hidden_prompt(what)

    def _print_task(self, event: TaskFinished) -> None:
        record = event.record
        if self._is_verbose:
            values = redact(json.dumps(event.values, indent=2, ensure_ascii=False, default=str))
            self._print(indent(f"{record.host}: {record.task}: {record.status} {values}", "    "))
        elif record.status == "changed" and self._live:  # Elsewhere each change has had a line.
            self._print(f"    {record.host}: {record.task}")
        elif record.status in ("ignored", "rescued"):
            first_line = event.problem.partition("\n")[0]
            self._print(f"    {first_line} ({record.status})", "yellow")

    def _time(self, event: Event) -> None:
        """A step that only looks says what it waits for, and that lasts until it says something else."""
        if isinstance(event, Progress):
            self._told.append((time.monotonic(), event.text))
        elif isinstance(event, StepStarted | StepFinished):
            told, self._told = [*self._told, (time.monotonic(), "")], []
            if isinstance(event, StepFinished) and event.changed is None:
                self.timeline.spans.extend(
                    Span("wait", text, None, start, end) for (start, text), (end, _) in pairwise(told)
                )

    @contextmanager
    def _paused(self) -> Iterator[None]:
        self._print_hosts()
        if self._live:
            self._live.stop()
        with self._asking, self.timeline.timing("wait", "your answer"):
            yield
        if self._live:
            self._live.start()

    def _line(self) -> str:
        detail = " ".join(printable(self._detail).split())
        return f"{self._step:<{_STEP_WIDTH}} {time.monotonic() - self._step_started:.0f} s  {detail}".rstrip()

    def _status(self) -> Spinner:
        self._spinner.text = Text(self._line()[: max(self._console.width - 3, 0)])
        return self._spinner

    def _heartbeat(self, finished: threading.Event) -> None:
        while not finished.wait(1):
            if time.monotonic() - self._last_line >= _HEARTBEAT_SECONDS and not self._asking.locked():
                self._print(f"  {self._line()}")

    def _print_hosts(self) -> None:
        hosts, self._hosts = self._hosts, []
        for host in hosts:
            name = host.name.ljust(max(len(other.name) for other in hosts))
            self._print(f"  {name}  {host.node_ip:<15}  {host.role.replace('-', ' '):<14} {host.system}")

    def _print(self, line: str, style: str = "", styled: int | None = None) -> None:
        text = Text(printable(line))
        text.stylize(style, 0, styled)
        self._console.print(text)
        self._last_line = time.monotonic()
