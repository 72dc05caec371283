"""Say why a release failed, from what helm_upgrade.sh printed, and give none of its values away."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from provision.model.charts import WantedRelease
from provision.model.documents import Document, dig
from provision.model.secrets import redact
from provision.tasks.cluster.helm_secrets import hider

_OUTCOMES = {
    "untouched": "Nothing was changed.",
    "rolled-back": "The release is rolled back to the last revision that worked.",
    "not-rolled-back": "The rollback failed too. `helm history {name} --namespace {namespace}` says why.",
    "removed": "What it had installed is removed again.",
    "left": "It has no revision that worked, so it is left as it is.",
}
_MOST_PODS, _MOST_LINES, _LONGEST_LINE = 3, 10, 600
_ONLY_STARTING = ("ContainerCreating", "PodInitializing")


def explain(release: WantedRelease, seconds: float, printed: str) -> str:
    chart, lines = release.settings, defaultdict(list)
    for line in printed.splitlines():
        kind, _, text = line.partition(" ")
        lines[kind].append(text)
    hide = hider(release.values, harmless=(chart.name, chart.namespace))
    logs, events = (dict(text.partition(":")[::2] for text in lines[kind]) for kind in ("log", "event"))
    troubles = list(_troubles(lines["pod"], logs, events, hide))
    if not lines["outcome"]:  # The script broke off before Helm ran.
        said = hide(printed).splitlines()[-_MOST_LINES:]
    else:
        said = _helms_error(hide("\n".join(lines["helm"])), seconds, bool(troubles))
    refused = [hide(text) for name, text in events.items() if "FailedCreate" in text and name.startswith(chart.name)]
    first, *rest = [*troubles[:_MOST_PODS], *said, *([] if troubles else refused[-1:])] or ["Helm gave no reason"]
    outcome = [_OUTCOMES[word].format(name=chart.name, namespace=chart.namespace) for word in lines["outcome"]]
    headline = f"the release {chart.name} could not be {'upgraded' if release.installed else 'installed'}: {first}"
    return redact("\n".join(line[:_LONGEST_LINE] for line in (headline, *rest, *outcome)))


def _helms_error(said: str, seconds: float, has_cause: bool) -> list[str]:
    """Less its warnings, and what only follows from the cause."""
    error = re.sub(r"^(UPGRADE|INSTALLATION) FAILED: ", "", said.partition("Error: ")[2] or said)
    lines = [line.strip() for line in error.splitlines() if line.strip()]
    if has_cause:
        lines = [line for line in lines if "context canceled" not in line]
    return [line.replace("context deadline exceeded", f"Helm waited {seconds:.0f} s.") for line in lines][:_MOST_LINES]


def _troubles(
    pods: list[str], logs: Mapping[str, str], events: Mapping[str, str], hide: Callable[[str], str]
) -> Iterator[str]:
    for line in sorted(pods):
        with suppress(ValueError):
            name, _, _, _, status = line.split("|", 4)
            if problem := _problem(json.loads(status), events.get(name, ""), hide):
                last_words = f". Its last words: {hide(logs[name])}" if name in logs else ""
                yield f"the pod {name} {problem}{last_words}"


def _problem(status: Document, event: str, hide: Callable[[str], str]) -> str:
    conditions = {entry["type"]: entry for entry in status.get("conditions", ())}
    if status.get("phase") == "Succeeded" or dig(conditions, "Ready", "status") == "True":
        return ""
    if why := dig(conditions, "PodScheduled", "message"):
        return f"fits on no node: {hide(why.partition(' preemption:')[0])}"
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        waiting = dig(container, "state", "waiting", default={})
        ended = dig(container, "state", "terminated") or dig(container, "lastState", "terminated", default={})
        if ended.get("exitCode") and not container.get("ready"):
            reasons = ", ".join(filter(None, (waiting.get("reason"), ended.get("reason"), ended.get("message"))))
            return f"exits with status {ended['exitCode']} ({hide(reasons)})"
        if waiting.get("reason") not in (None, *_ONLY_STARTING):
            return f"cannot start: {waiting['reason']}: {hide(waiting.get('message', ''))}".removesuffix(": ")
    return f"does not become ready: {hide(event)}".removesuffix(": ")
