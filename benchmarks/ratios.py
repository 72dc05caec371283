"""From the seconds of each round to medians, ranges and ratios, as Markdown."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median

_MOST_FOR_A_REBUILD = 2.5
# What is measured, and against what.
_ROWS = (
    ("provision, rebuild", "kubeadm init"),
    ("provision, rebuild", "tutorial, rebuild"),
    ("provision, rebuild", "Ansible, rebuild"),
    ("provision, restore", "provision, rebuild"),
    ("provision, no change", "kubeadm init"),
    ("provision, doctor", "kubeadm init"),
    ("provision, bare", "tutorial, bare"),
    ("provision, bare", "Ansible, bare"),
)


def tables(seconds: Mapping[str, Sequence[float]]) -> Iterator[str]:
    yield "| Run | Runs | Median, s | Range, s |\n|---|---|---|---|"
    for name, runs in seconds.items():
        yield f"| {name} | {len(runs)} | {median(runs):.1f} | {min(runs):.1f} to {max(runs):.1f} |"
    yield "\n| Run | Against | Ratio of medians | Range within rounds | Target |\n|---|---|---|---|---|"
    for ours, theirs in _ROWS:
        if ours in seconds and theirs in seconds:
            ratio = median(seconds[ours]) / median(seconds[theirs])
            each = [one / other for one, other in zip(seconds[ours], seconds[theirs], strict=True)]
            verdict = f"{_MOST_FOR_A_REBUILD}: {'met' if ratio <= _MOST_FOR_A_REBUILD else 'missed'}"
            target = verdict if (ours, theirs) == _ROWS[0] else ""
            yield f"| {ours} | {theirs} | {ratio:.2f} | {min(each):.2f} to {max(each):.2f} | {target} |"
