"""Pick from a log the few lines that say what went wrong."""

import re
from collections.abc import Iterable

_KEPT = 6
_WIDTH = 600
_ERROR = re.compile(
    r'^[EF]\d{4} |level=(error|fatal)|"level":"(error|fatal|panic)"|\[(ERROR|FATAL)\]|^(panic|fatal error|[Ee]rror):|'
    r"slow fdatasync|leaderelection lost|Failed to (locate|execute)|^containerd: |Error during parsing|"
    r"^plugin/\w+: "  # CoreDNS marks every line but the one with which a plugin refuses to start.
)
_ROUTINE = re.compile(r'^[IW]\d{4} |level=(info|debug)|"level":"(info|debug)"|\[INFO\]')
# Among unmarked lines, these tell a complaint from a start-up banner.
_COMPLAINT = re.compile(
    r"err(or)?\b|fail|fatal|panic|exception|cannot|can't|can only|could ?n[o']t|unable|denied|refus|invalid|unknown|"
    r"illegal|missing|no such|not (found|supported|permitted|allowed|defined|exist)|time(d )?out|killed|exited|"
    r"already in use|no space|expected|forbidden|unauthori[sz]ed|required|must ",
    re.IGNORECASE,
)
# Each of these follows from any crash, and would push the reason for it out.
_NOISE = re.compile(r"CrashLoopBackOff|ContainerStatus.*(not found|NotFound)|RemoveStaleState|Unable to write event")


def last_errors(log: str, secrets: Iterable[str]) -> tuple[str, ...]:
    """The last few that differ. A program that marks no line as an error gets its last plain complaints."""
    for secret in secrets:
        log = log.replace(secret, "***")
    lines = [line.strip() for line in log.splitlines() if line.strip() and not _NOISE.search(line)]
    plain = [line for line in lines[-3:] if _COMPLAINT.search(line) and not _ROUTINE.search(line)]
    chosen = [line for line in lines if _ERROR.search(line)] or plain
    latest: dict[str, str] = {}
    for line in chosen:
        shape = re.sub(r"[0-9a-f]*\d[0-9a-f]*|\s+", "", line)
        latest.pop(shape, None)
        latest[shape] = line
    return tuple(_shortened(line) for line in list(latest.values())[-_KEPT:])


def _shortened(line: str) -> str:
    """Whole words only: a secret that is cut in two would no longer look like one."""
    line = re.sub(r'^[EFIW]\d{4} [\d:.]+ +\d+ \S+\] |^time="[^"]*" ', "", line)
    return line if len(line) <= _WIDTH else f"{line[:_WIDTH].rpartition(' ')[0]} ..."
