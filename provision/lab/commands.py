"""A plan as the commands that a person would type."""

import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import yaml

from provision.engine.apply import Planned
from provision.files.text import write_private
from provision.model.change import Apply, Change, Later
from provision.model.paths import KUBECTL, PROXY_SETTINGS
from provision.model.result import Command
from provision.model.scripts import as_typed, heredoc, subshell
from provision.model.secrets import redact

_APPLY = "kubectl apply --server-side --force-conflicts -f -"
_MOST_LINES_TO_PASTE = 30
_MORE_SECRETS = r"(?<=Basic )[\w+/=]+|(?<=certificateKey: )[^$\s]\S*"
_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


class _Dumper(_DUMPER):  # type: ignore[misc, valid-type]
    """Keeps a file inside a ConfigMap readable."""


_Dumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)


@dataclass(frozen=True)
class CommandWriter:
    inventory: Path
    folder: Path
    """Where manifests go that are too long to paste, or that may hold secrets."""
    has_proxy: bool
    limit: str | None = None

    def commands(self, plan: Iterable[Planned]) -> Iterator[Command]:
        """In the plan's order. Hosts that do the same for a task share its commands."""
        for task, group in groupby(enumerate(plan), lambda entry: entry[1].record.task):
            steps_of: dict[str | None, list[tuple[str, str]]] = {}
            for number, planned in group:
                host, text = self._by_hand(number, planned)
                step = _without_secrets(planned.why, text)
                if not text or (host is None and steps_of.get(None) == [step]):  # One playbook serves all hosts.
                    continue
                if host != planned.record.host or None in steps_of:  # Work on this computer keeps its place.
                    yield from _shared(task, steps_of)
                    steps_of = {}
                if step not in steps_of.setdefault(host, [])[-1:]:
                    steps_of[host].append(step)
            yield from _shared(task, steps_of)

    def _by_hand(self, number: int, planned: Planned) -> tuple[str | None, str]:
        host, change = planned.record.host, planned.change
        if change.by_playbook:
            return None, f"provision run {as_typed(*self._limit, change.by_playbook, str(self.inventory))}"
        fed = change.fed_by_hand
        if isinstance(change, Apply):
            text = yaml.dump_all(change.objects, Dumper=_Dumper, sort_keys=False)
            if change.public and text.count("\n") <= _MOST_LINES_TO_PASTE:
                return host, heredoc(_APPLY, text)
            fed = ((_APPLY, text.encode()),)
        if not fed:
            return host, self._on_a_host(change)
        name = re.sub(r"\W+", "-", change.summary)
        files = [f"{number}-{name}-{part}" for part in range(1, len(fed))] + [f"{number}-{name}.yaml"]
        return None, "\n".join(self._feeding(host, *one, self.folder / f) for one, f in zip(fed, files, strict=True))

    @property
    def _limit(self) -> list[str]:
        return ["--limit", self.limit] if self.limit else []

    def _feeding(self, host: str, command: str, content: bytes, file: Path) -> str:
        write_private(file, content)
        where = shlex.join([*self._limit, host])
        if sys.platform == "win32":  # PowerShell has no <.
            return f'Get-Content "{file}" | provision exec "{self.inventory}" {where} -- {command}'
        return f"provision exec {shlex.quote(str(self.inventory))} {where} -- {command} < {shlex.quote(str(file))}"

    def _on_a_host(self, change: Change) -> str:
        text = change.by_hand
        if text is None:
            if isinstance(change.script, Later) or isinstance(change.stdin, Later):
                raise ValueError(f'"{change.summary}" depends on a later value, so it needs by_hand')
            ends_a_terminal = re.search(r"\b(exit|trap|set [-+]e)\b", change.script)
            text = subshell(change.script) if ends_a_terminal or change.stdin else change.script
            text = heredoc(text, change.stdin) if change.stdin else text
        if text and change.use_proxy and self.has_proxy:
            text = subshell(f"set -a; . {PROXY_SETTINGS}; set +a\n{text}")
        return text.replace(KUBECTL, "kubectl")  # By then, root has a kubeconfig.


def _without_secrets(why: str, text: str) -> tuple[str, str]:
    shown = re.sub(_MORE_SECRETS, "***", redact(text))
    return (why, text) if shown == text else (f"{why} Put your own credentials in place of ***.", shown)


def _shared(task: str, steps_of: dict[str | None, list[tuple[str, str]]]) -> Iterator[Command]:
    hosts_of: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for host, steps in steps_of.items():
        hosts_of.setdefault(tuple(steps), []).extend([host] if host else [])
    for same, hosts in hosts_of.items():
        for why, entries in groupby(same, lambda step: step[0]):
            yield Command(tuple(hosts), task, why, "\n".join(text for _, text in entries))
