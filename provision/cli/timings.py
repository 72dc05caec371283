"""--timings: where a run's time went."""

import time
from collections.abc import Iterable, Iterator, Sequence

import click

from provision.cli.options import was_given
from provision.cli.output import count, printable
from provision.remote.log import Span, Timeline

STARTED = time.monotonic()

_LEAST_SECONDS = 0.005
_MOST_ROWS = 20
_WIDEST = 90


def print_timings(timeline: Timeline) -> None:
    if was_given("timings"):
        click.echo("\nWhere the time went. Within a step, rows may overlap.", err=True)
        for line in timing_lines(list(timeline.spans), STARTED, time.monotonic()):
            click.echo(printable(line), err=True)


def timing_lines(spans: Sequence[Span], start: float, end: float) -> Iterator[str]:
    for part in _parts(spans, start, end):
        inside = [span for span in spans if span.kind != "step" and part.start <= span.start < part.end]
        if part.kind == "step" or part.end - part.start >= 10 * _LEAST_SECONDS:
            yield f"{part.end - part.start:7.2f} s  {part.what}"
            for seconds, what in _rows(inside, part.end - part.start):
                yield f"  {seconds:7.2f} s    {what}"
    yield f"{end - start:7.2f} s  In all"


def _parts(spans: Iterable[Span], start: float, end: float) -> Iterator[Span]:
    """The steps, and the time around them. Together they are the whole run."""
    gap = "Before the first step"
    for step in sorted((span for span in spans if span.kind == "step"), key=lambda span: span.start):
        if step.end > start:  # Or it lies within another.
            yield Span("other", gap, None, start, max(start, step.start))
            yield Span("step", step.what, None, max(start, step.start), step.end)
            start, gap = step.end, "Outside any step"
    yield Span("other", "Outside any step", None, start, end)


def _rows(spans: Sequence[Span], whole: float) -> list[tuple[float, str]]:
    """In the order in which they began. The shortest, and the time between them, make up the last."""
    alike: dict[str, list[Span]] = {}
    for span in sorted(spans, key=lambda span: span.start):
        alike.setdefault(_label(span), []).append(span)
    longest = sorted(alike, key=lambda label: -_seconds(alike[label]))[:_MOST_ROWS]
    shown = {label: group for label, group in alike.items() if label in longest}
    rows = [(_seconds(group), label + _where(group)) for label, group in shown.items()]
    if rows:
        rows.append((whole - _seconds(span for group in shown.values() for span in group), "the rest"))
    return [row for row in rows if row[0] >= _LEAST_SECONDS]


def _label(span: Span) -> str:
    words = span.what.split()
    if span.kind == "other" and words[:1] == ["kubectl"]:
        words = words[:2] if words[1:2] in (["exec"], ["logs"]) else words[:3]  # The rest differs from call to call.
    text = " ".join(["wait:", *words] if span.kind == "wait" else words)
    return text if len(text) <= _WIDEST else f"{text[: _WIDEST - 3]}..."


def _where(group: Sequence[Span]) -> str:
    hosts = list(dict.fromkeys(span.host for span in group if span.host))
    parts = [count(len(hosts), "host")] if len(hosts) > 3 else hosts
    times = [f"{len(group)} times"] if hosts and len(group) > len(hosts) else []
    return f"  ({', '.join([*parts, *times])})" if hosts else ""


def _seconds(spans: Iterable[Span]) -> float:
    """By the clock: what hosts do at the same time counts once."""
    total, reached = 0.0, float("-inf")
    for span in sorted(spans, key=lambda span: span.start):
        total += max(span.end - max(span.start, reached), 0)
        reached = max(reached, span.end)
    return total
