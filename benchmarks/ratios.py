"""From the seconds of each round to medians, ranges and ratios, as Markdown."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median

# What is measured, against what; then the ratio that it must reach, and the aim.
_ROWS = (
    ("provision, rebuild", "tutorial, rebuild", (0.65, 0.45)),
    ("provision, rebuild", "Ansible, rebuild", (0.4, 0.25)),
    ("provision, rebuild", "kubeadm init", (2.5, 1.5)),
    ("provision, restore", "provision, rebuild", (0.8, 0.5)),
    ("provision, no change", "kubeadm init", (0.7, 0.4)),
    ("provision, doctor", "kubeadm init", (0.3, 0.15)),
    ("provision, bare", "tutorial, bare", None),
    ("provision, bare", "Ansible, bare", None),
)


def tables(seconds: Mapping[str, Sequence[float]]) -> Iterator[str]:
    yield "| Run | Runs | Median, s | Range, s |\n|---|---|---|---|"
    for name, runs in seconds.items():
        yield f"| {name} | {len(runs)} | {median(runs):.1f} | {min(runs):.1f} to {max(runs):.1f} |"
    yield "\n| Run | Against | Ratio of medians | Range within rounds | Must reach | Aim |\n|---|---|---|---|---|---|"
    for ours, theirs, targets in _ROWS:
        if ours in seconds and theirs in seconds:
            ratio = median(seconds[ours]) / median(seconds[theirs])
            each = [one / other for one, other in zip(seconds[ours], seconds[theirs], strict=True)]
            verdicts = [f"{most}: {'met' if ratio <= most else 'missed'}" for most in targets] if targets else ["", ""]
            yield f"| {ours} | {theirs} | {ratio:.2f} | {min(each):.2f} to {max(each):.2f} | {' | '.join(verdicts)} |"
