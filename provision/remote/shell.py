"""Run shell scripts as root on one host."""

import shlex
import threading
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Protocol

import paramiko

from provision.files.package import script_in
from provision.model.errors import BusyError, ProvisionError, TaskError, UnreachableError
from provision.model.hosts import Host
from provision.model.limits import OUTPUT_MB
from provision.model.paths import PROXY_SETTINGS
from provision.model.result import Output
from provision.model.scripts import READ_AND_RUN, as_line
from provision.model.secrets import redact
from provision.remote.log import RunLog
from provision.remote.pace import Pace, poll
from provision.remote.ssh import keepalive
from provision.remote.ssh.channel import Collected, Sink, Terminal, TooMuchOutput
from provision.remote.ssh.login import Logins, SshConnection
from provision.remote.ssh.root import NoStatus, Root

_OUSTED = "while this run was out of touch, another took the host: "
_WITH_PROXY = f"if [ -e {PROXY_SETTINGS} ]; then set -a; . {PROXY_SETTINGS}; set +a; fi"
# kubectl would send the cluster's own traffic to a proxy, and kubeadm would copy the setting into its pods.
_WITHOUT_PROXY = "unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY"
_SESSIONS = 8  # sshd allows ten on a connection.
_KILL_SECONDS = 20
_LOOK_SECONDS = 15


class ScriptRunner(Protocol):
    """The part of a Shell that tasks use."""

    def run(
        self,
        script: str,
        stdin: str = "",
        *,
        timeout: float = 120,
        check: bool = True,
        use_proxy: bool = False,
        log_as: str | None = None,
    ) -> Output: ...

    def change(
        self, script: str, stdin: str, summary: str, *, timeout: float, use_proxy: bool, secret: bool = False
    ) -> Output: ...


class Shell:
    def __init__(self, host: Host, logins: Logins, log: RunLog, pace: Pace) -> None:
        self.name = host.name
        self.pace = pace
        self.run_id = ""
        """The run that has locked the host. Its changes are refused once another has."""
        self.unfinished: list[str] = []
        """The changes that were started and not seen to end."""
        self.inside: int | None = None
        """The process in whose namespaces `run` reads. It has only the rights of their owner there."""
        self._host = host
        self._logins = logins
        self._log = log
        self._link: SshConnection | None = None
        self._closed = False
        self._root = Root(host)
        self._connecting = threading.Lock()
        self._sessions = threading.Semaphore(_SESSIONS)

    def connect(self) -> paramiko.Transport:
        """The open connection. One that dropped between commands is opened again."""
        with self._connecting:
            if not (self._closed or (self._link and self._link.transport.is_active())):
                if self._link:
                    self._link.resources.close()
                self._log.write(self.name, f"connect to {self._host.address}")
                self._link = self._logins.to(self._host)
                self._root.become(self._link.transport)
            if self._closed or not self._link:
                self.close()  # The run may have ended during the login.
                raise UnreachableError(f"{self.name}: the run is over.", [self.name])
            return self._link.transport

    def close(self) -> None:
        self._closed = True
        if self._link:
            self._link.resources.close()

    @property
    def boot_id(self) -> str:
        """As of the last login."""
        return self._root.boot_id

    @property
    def peer_address(self) -> str | None:
        """The address that SSH really connected to, unless it goes through another host."""
        self.connect()
        return self._link.peer_address if self._link else None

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
        """Run a script that stops at its first error.

        With `log_as`, the log gets those words in place of a script or an output that is secret or bulky.
        """
        what = log_as or script.strip().rpartition("\n")[2]
        self._log.write(self.name, f"$ {log_as or script}")
        if self.inside:
            script = f"nsenter --target {self.inside} --all sh -ec {shlex.quote(script)}"
        with self._log.timeline.timing("other", redact(what), self.name):
            output = self._logged(_strict(script, use_proxy), [_encoded(stdin)], what, timeout, bool(log_as))
        if check and not output.ok:
            raise failure(output, what)
        return output

    def change(
        self, script: str, stdin: str, summary: str, *, timeout: float, use_proxy: bool, secret: bool = False
    ) -> Output:
        """Like `run`, but the script goes on if the connection is lost, and the host itself ends it at the timeout."""
        self._log.write(self.name, f"$ {script}")
        summary = " ".join(redact(summary).split())
        settings = {"RUN": self.run_id, "SUMMARY": summary, "LIMIT": f"{max(timeout, 0.001):f}", "OUSTED": _OUSTED}
        wrapper = script_in("remote", "change.sh", READ_AND_RUN=READ_AND_RUN, **settings)
        lines = [as_line(f"trap 'exit 143' TERM; {_strict(script, use_proxy)}"), _encoded(stdin)]  # Let it clean up.
        self.connect()
        started = time.monotonic()
        self.unfinished.append(summary)
        with self._log.timeline.timing("change", summary, self.name):
            output = self._logged(wrapper, lines, f'"{summary}"', timeout + _KILL_SECONDS, secret)
        self.unfinished.remove(summary)
        if output.status in (124, 137) and time.monotonic() - started >= timeout:
            raise _overdue(replace(output, stdout=b"") if secret else output, f'"{summary}"', timeout)
        if output.complaint.startswith(_OUSTED):
            raise BusyError(f"{self.name}: {output.complaint}.", [self.name])
        return output

    def feed(self, script: str, content: Iterable[bytes], what: str, timeout: float) -> Output:
        """Like `run`, for an input that is too large to hold. The script must notice if that ends early."""
        self._log.write(self.name, f"$ {script}")
        with self._log.timeline.timing("other", what, self.name):
            return self._logged(_strict(script, use_proxy=False), content, what, timeout, secret=False)

    def capture(self, command: str) -> Output:
        """Run a script as it is, for as long as it takes, and keep what it prints."""
        return self._collected(command, [], "the command", None, Collected(), Collected())

    def stream(
        self,
        script: str,
        stdin: Iterable[bytes],
        stdout: Sink,
        stderr: Sink,
        timeout: float | None = None,
        what: str = "the command",
    ) -> int:
        """Run a script as it is, passing its output on as it comes. Returns its exit status."""
        with self._sessions:
            transport = self.connect()
            link, boot_id = self._link, self.boot_id
            assert link
            try:
                return self._root.execute(transport, script, stdin, stdout, stderr, timeout)
            except NoStatus:
                raise self._cause(link, boot_id, redact(what)) from None

    def attach(self, script: str, terminal: Terminal) -> int:
        """Like `stream`, for a person at a terminal."""
        return self._root.attach(self.connect(), script, terminal)

    def _logged(self, script: str, stdin: Iterable[bytes], what: str, timeout: float, secret: bool) -> Output:
        stdout, stderr, started = Collected(), Collected(), time.monotonic()
        try:
            output = self._collected(script, stdin, what, timeout, stdout, stderr)
        finally:
            self._log.write(self.name, (stderr if secret else stdout + stderr).decode(errors="replace"))
        self._log.write(self.name, f"exit {output.status} after {time.monotonic() - started:.2f} s")
        return output

    def _collected(
        self,
        script: str,
        stdin: Iterable[bytes],
        what: str,
        timeout: float | None,
        stdout: Collected,
        stderr: Collected,
    ) -> Output:
        try:
            status = self.stream(script, stdin, stdout, stderr, timeout, what)
        except TimeoutError:
            raise _overdue(Output(self.name, -1, bytes(stdout), bytes(stderr)), what, timeout or 0) from None
        except TooMuchOutput:
            stdout.clear()
            stderr.clear()
            problem = f"{self.name}: {what} printed more than {OUTPUT_MB} MB, the most that provision keeps."
            raise TaskError(redact(f"{problem} Send its output to a file."), [self.name]) from None
        return Output(self.name, status, bytes(stdout), bytes(stderr))

    def _cause(self, link: SshConnection, boot_id: str, what: str) -> ProvisionError:
        """Why a command gave no exit status. Only the host can tell a reboot from a cut."""

        def look() -> str | None:
            state = Collected()
            try:
                self._root.execute(self.connect(), "systemctl is-system-running", [], state, len, _LOOK_SECONDS)
            except (UnreachableError, TimeoutError):
                return None
            return "rebooted" if self.boot_id != boot_id else state.decode(errors="replace").strip()

        patience = 0 if link.went_silent else _LOOK_SECONDS
        state = poll(look, lambda state: self._closed or state not in (None, "stopping"), patience)
        if state == "rebooted":
            cause = f"it rebooted during {what}."
        elif state == "stopping":
            cause = f"it began to shut down during {what}."
        elif link.transport.is_active():
            return TaskError(f"{self.name}: {what} was killed by a signal.", [self.name])
        else:
            how = f"nothing came from it for {keepalive.SILENCE_SECONDS} s" if link.went_silent else "it was cut"
            how += f", on the way through {link.jump.peer_address}" if link.jump else ""
            now = "The host no longer answers: is it off, or rebooting?" if state is None else "The host answers again."
            cause = f"the SSH connection was lost during {what}: {how}. {now}"
        advice = "Run the command again" + (": it waits for what still runs there." if self.unfinished else ".")
        return UnreachableError(f"{self.name}: {cause}\n{advice}", [self.name])


def _strict(script: str, use_proxy: bool) -> str:
    return f"set -e; umask 022; export LC_ALL=C; {_WITH_PROXY if use_proxy else _WITHOUT_PROXY}\n{script}"


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _overdue(output: Output, what: str, timeout: float) -> TaskError:
    return TaskError(redact(f"{output.host}: no end after {timeout:.0f} s: {what}\n{output.complaint}"), [output.host])


def failure(output: Output, what: str, advice: str | None = None) -> TaskError:
    """One line, then the failed command's own last words."""
    lines = [f"{output.host}: {what} failed with status {output.status}", output.complaint, advice]
    error = TaskError(redact("\n".join(filter(None, lines))), [output.host])
    error.output = output
    return error
