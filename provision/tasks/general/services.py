"""Start and stop services, and reboot."""

import shlex
import time
from contextlib import suppress
from typing import Literal

from provision.engine.target import Target
from provision.engine.task import Values, Work, task
from provision.model.change import Change, Run
from provision.model.errors import TaskError, UnreachableError
from provision.remote.local import LOCALHOST
from provision.remote.pace import poll

_BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
_STARTS_AT_BOOT = ("enabled", "static", "generated", "transient")


@task(
    other_names=("systemd", "systemd_service"),
    aliases={"service": "name", "unit": "name", "daemon-reload": "daemon_reload"},
)
def service(
    target: Target,
    name: str | None = None,
    state: Literal["started", "stopped", "restarted", "reloaded"] | None = None,
    enabled: bool | None = None,
    masked: bool | None = None,
    daemon_reload: bool = False,
) -> Work:
    """Start, stop or restart a systemd unit, and say whether it starts at boot."""
    wants = (state, enabled, masked) != (None, None, None)
    if not (name or (daemon_reload and not wants)):
        raise ValueError("name is missing")
    if daemon_reload and not target.check_mode:
        yield Change("systemctl daemon-reload", "have systemd read its units again", outdates="state")
    if not name:
        return {"changed": False}
    lines = target.read(f"systemctl show -- {shlex.quote(name)}").text.splitlines()
    status = dict(line.split("=", 1) for line in lines if "=" in line)
    if status["LoadState"] == "not-found" and (state or enabled is not None) and not target.check_mode:
        raise ValueError(f"Could not find the requested service {name}")
    file_state, is_running = status.get("UnitFileState"), status["ActiveState"] in ("active", "activating")
    verbs = ["mask" if masked else "unmask"] if masked not in (None, status["LoadState"] == "masked") else []
    if enabled is not None and enabled != (file_state in _STARTS_AT_BOOT):
        verbs.append("enable" if enabled else "disable")
    if state == "stopped":
        verbs += ["stop"] if is_running else []
    elif state and not (state == "started" and is_running):
        verbs.append(state.removesuffix("ed") if is_running else "start")
    if verbs:
        script = "\n".join(shlex.join(["systemctl", verb, "--", name]) for verb in verbs)
        yield Change(script, f"{' and '.join(verbs)} {name}", outdates="state")
    values: Values = {"changed": bool(verbs), "name": name, "status": status}
    values |= {"state": "stopped" if state == "stopped" else "started"} if state else {}
    return values | ({} if enabled is None else {"enabled": enabled})


@task
def reboot(
    target: Target,
    reboot_timeout: float = 600,
    msg: str = "Rebooting for a playbook",
    pre_reboot_delay: float = 0,
    post_reboot_delay: float = 0,
    test_command: str = "true",
) -> Work:
    """Reboot the host, and wait until it has started."""
    if target.name == LOCALHOST:
        raise ValueError("this task cannot run on this computer")
    before, started = target.read(_BOOT_ID).text, time.monotonic()
    # A moment later, so that this change is seen to end.
    timer = (f"--on-active={max(pre_reboot_delay, 1):.0f}", "--timer-property=AccuracySec=100ms", "--quiet")
    if not (yield Run("systemd-run", *timer, "systemctl", "reboot", f"--message={msg}", summary="reboot")):
        return {"rebooted": True, "elapsed": 0}

    def is_back() -> bool:
        with suppress(UnreachableError, TaskError):
            said = target.read(f"{_BOOT_ID}; timeout 60 systemctl is-system-running --wait || true", check=False).text
            return not said.startswith(before) and said.split()[-1:] not in ([], ["stopping"]) and is_ready()
        return False

    def is_ready() -> bool:
        return target.read(test_command, check=False).ok

    time.sleep(max(pre_reboot_delay, 1) + 1)
    if not poll(is_back, bool, reboot_timeout, every=1):
        raise UnreachableError(f"{target.name}: not back {reboot_timeout:.0f} s after its reboot.", [target.name])
    time.sleep(post_reboot_delay)
    return {"rebooted": True, "elapsed": round(time.monotonic() - started)}
