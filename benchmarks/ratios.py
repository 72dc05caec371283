"""From the seconds of each round to medians, ranges and ratios, as Markdown."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median

# What is measured, and against what.
_TARGETS = {
    ("provision, rebuild", "kubeadm init"): 2.5,
    ("provision, doctor", "kubeadm init"): 0.5,
    ("provision, status", "kubeadm init"): 0.2,
    ("provision, rollback", "provision, rebuild"): 1,
    ("provision, first play", "Ansible, first play"): 1 / 3,
    ("provision, second play", "Ansible, second play"): 1 / 3,
    ("provision, empty cache", "Ansible, one line"): 0.5,
    ("provision, empty cache", "peer, one line"): 0.5,
    ("provision, full cache", "Ansible, one line"): 0.3,
    ("provision, full cache", "peer, one line"): 0.3,
}
_ROWS = (
    *_TARGETS,
    ("provision, rebuild", "tutorial, rebuild"),
    ("provision, rebuild", "Ansible, rebuild"),
    ("provision, restore", "provision, rebuild"),
    ("provision, no change", "kubeadm init"),
    ("provision, bare", "tutorial, bare"),
    ("provision, bare", "Ansible, bare"),
    ("provision, bare", "Ansible, one line"),  # What is left when downloads cost nothing: the floor for the cache.
    ("provision, bare", "peer, one line"),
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
            most = _TARGETS.get((ours, theirs))
            target = f"{most:.2f}: {'met' if ratio <= most else 'missed'}" if most else ""
            yield f"| {ours} | {theirs} | {ratio:.2f} | {min(each):.2f} to {max(each):.2f} | {target} |"
