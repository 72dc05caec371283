"""Run a playbook's scripts on this computer, as its user, for `localhost`."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from provision.model.errors import TaskError
from provision.model.result import Output
from provision.remote.log import RunLog
from provision.remote.shell import failure

LOCALHOST = "localhost"
THIS_COMPUTER = (LOCALHOST, "127.0.0.1")


@dataclass(frozen=True)
class LocalShell:
    folder: Path
    log: RunLog

    def run(
        self,
        script: str,
        stdin: str = "",
        *,
        timeout: float = 120,
        check: bool = True,
        use_proxy: bool = False,
        log_as: str | None = None,
    ) -> Output:
        self.log.write(LOCALHOST, f"$ {log_as or script}")
        given = stdin.encode(errors="surrogateescape")
        try:
            done = subprocess.run(
                ["sh", "-ec", script], input=given, capture_output=True, cwd=self.folder, timeout=timeout, check=False
            )
        except FileNotFoundError:
            raise TaskError(
                f"{LOCALHOST}: this computer has no sh. Delegate the task to a node.", [LOCALHOST]
            ) from None
        except subprocess.TimeoutExpired:
            raise TaskError(f"{LOCALHOST}: no end after {timeout:.0f} s.", [LOCALHOST]) from None
        output = Output(LOCALHOST, done.returncode, done.stdout, done.stderr)
        self.log.write(LOCALHOST, (done.stderr if log_as else done.stdout + done.stderr).decode(errors="replace"))
        if check and not output.ok:
            raise failure(output, log_as or "a script")
        return output

    def change(
        self, script: str, stdin: str, summary: str, *, timeout: float, use_proxy: bool, secret: bool = False
    ) -> Output:
        return self.run(script, stdin, timeout=timeout, check=False, log_as=summary if secret else None)
