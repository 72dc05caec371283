"""Wait for a port, a file, or some time."""

import re
import shlex
import time
from typing import Literal

from pydantic import NonNegativeFloat

from provision.engine.target import HostPath, Target
from provision.engine.task import Values, task
from provision.model.fields import Port
from provision.remote.pace import poll
from provision.tasks.general.paths import look
from provision.tasks.general.text import Pattern

# POSIX sh cannot open a socket, and bash is on every system that Kubernetes runs on.
_CONNECT = """timeout {seconds} bash -c 'exec 3<> "/dev/tcp/$0/$1" && echo open && {then}' {address} {port}"""


@task(aliases={"host": "address"})
def wait_for(
    target: Target,
    port: Port | None = None,
    address: str = "127.0.0.1",
    path: HostPath | None = None,
    search_regex: Pattern | None = None,
    state: Literal["started", "present", "stopped", "absent"] = "started",
    timeout: float = 300,
    delay: float = 0,
    sleep: float = 1,
    connect_timeout: float = 5,
    msg: str | None = None,
) -> Values:
    """Wait until a port answers or a file exists, or until that ends. With neither, wait for `timeout`."""
    if port and path:
        raise ValueError("give either port or path")
    if target.check_mode:
        return {"skipped": True, "msg": "A check does not wait."}
    started, is_wanted = time.monotonic(), state in ("started", "present")

    def is_so() -> bool:
        if path:
            found = look(target, path, "cat" if search_regex else "true")
            text = found.read if found else None
        else:
            then = "cat <&3" if search_regex else "true"
            script = _CONNECT.format(seconds=connect_timeout, then=then, address=shlex.quote(address), port=port)
            is_open, _, said = target.read(script, check=False).text.partition("\n")
            text = said if is_open else None
        return is_wanted == (text is not None and bool(re.search(search_regex or "", text, re.MULTILINE)))

    time.sleep(delay + (0 if port or path else timeout))
    if (port or path) and not poll(is_so, bool, timeout - delay, every=sleep):
        what = f"{path or f'{address}:{port}'} to {'be there' if is_wanted else 'go'}"
        return {"failed": True, "msg": msg or f"gave up after {timeout:.0f} s of waiting for {what}"}
    return {"elapsed": int(time.monotonic() - started)}


@task(one_of=("seconds", "minutes"))
def pause(seconds: NonNegativeFloat | None = None, minutes: NonNegativeFloat | None = None) -> None:
    """Do nothing for a while."""
    time.sleep(seconds or 60 * (minutes or 0))


@task
def ping(target: Target) -> Values:
    """See that the host runs commands."""
    return {"ping": target.read("echo pong").text.strip()}
