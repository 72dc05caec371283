"""Run shell scripts as root on one host."""

import base64
import threading
import time
from collections.abc import Iterable
from itertools import chain

import paramiko

from provision.model.errors import TaskError, UnreachableError
from provision.model.inventory import Host
from provision.model.paths import PROXY_SETTINGS
from provision.model.result import Output
from provision.remote.channel import After, Sink, pump
from provision.remote.host_keys import HostKeys
from provision.remote.log import RunLog, redact
from provision.remote.login import Link, log_in

_MARKER = "--provision-output--"
# The only text that the login shell sees. The script arrives as the first line of standard input, so no login
# shell can misread it and no process list shows it; the rest of the input is the script's own.
_START = (
    f"sh -c 'echo {_MARKER}; echo {_MARKER} >&2; read -r script; "
    'PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH; eval "$(echo "$script" | base64 -d)"\''
)
_WITH_PROXY = f"if [ -e {PROXY_SETTINGS} ]; then set -a; . {PROXY_SETTINGS}; set +a; fi"
# kubectl would send the cluster's own traffic to a proxy, and kubeadm would copy the setting into its pods.
_WITHOUT_PROXY = "unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY"
_SESSIONS = 8  # sshd allows ten on a connection.


class Shell:
    def __init__(self, host: Host, host_keys: HostKeys, log: RunLog) -> None:
        self.name = host.name
        self._host = host
        self._host_keys = host_keys
        self._log = log
        self._link: Link | None = None
        self._closed = False
        self._sudo = ""
        self._sudo_input: list[bytes] = []
        self._connecting = threading.Lock()
        self._sessions = threading.Semaphore(_SESSIONS)

    def connect(self) -> paramiko.Transport:
        """The open connection. One that dropped between commands is opened again."""
        with self._connecting:
            if self._closed:
                raise UnreachableError(f"{self.name}: the run is over.", [self.name])
            if not (self._link and self._link.transport.is_active()):
                if self._link:
                    self._link.resources.close()
                self._log.write(self.name, f"connect to {self._host.address}")
                self._link = log_in(self._host, self._host_keys)
                self._become_root(self._link.transport)
            return self._link.transport

    def close(self) -> None:
        self._closed = True
        if self._link:
            self._link.resources.close()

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
        self._log.write(self.name, f"$ {log_as or script}")
        stdout, stderr = bytearray(), bytearray()
        started = time.monotonic()
        whole = f"set -e; umask 022; export LC_ALL=C; {_WITH_PROXY if use_proxy else _WITHOUT_PROXY}\n{script}"
        try:
            status = self.stream(whole, [stdin.encode(errors="surrogateescape")], stdout.extend, stderr.extend, timeout)
        except TimeoutError:
            said = Output(self.name, -1, bytes(stdout), bytes(stderr)).complaint
            what = log_as or script.splitlines()[-1]
            raise TaskError(redact(f"{self.name}: no end after {timeout:.0f} s: {what}\n{said}"), [self.name]) from None
        finally:
            self._log.write(self.name, (stderr if log_as else stdout + stderr).decode(errors="replace"))
        self._log.write(self.name, f"exit {status} after {time.monotonic() - started:.2f} s")
        output = Output(self.name, status, bytes(stdout), bytes(stderr))
        if check and not output.ok:
            raise failure(output, log_as or script.splitlines()[-1])
        return output

    def stream(
        self, script: str, stdin: Iterable[bytes], stdout: Sink, stderr: Sink, timeout: float | None = None
    ) -> int:
        """Run a script as it is, passing its output on as it comes. Returns its exit status."""
        with self._sessions:
            return self._execute(self.connect(), script, stdin, stdout, stderr, timeout)

    def _execute(
        self,
        transport: paramiko.Transport,
        script: str,
        stdin: Iterable[bytes],
        stdout: Sink,
        stderr: Sink,
        timeout: float | None,
    ) -> int:
        out, err = (After(f"{_MARKER}\n".encode(), sink) for sink in (stdout, stderr))
        script_line = base64.b64encode(script.encode(errors="surrogateescape")) + b"\n"
        try:
            channel = transport.open_session(timeout=30)
            channel.exec_command(self._sudo + _START)
        except (OSError, EOFError, paramiko.SSHException):
            raise self._lost() from None
        with channel:
            status = pump(channel, chain(self._sudo_input, [script_line], stdin), out, err, timeout)
        if status == -1:
            if transport.is_active():
                raise TaskError(f"{self.name}: the command was killed by a signal.", [self.name])
            raise self._lost()
        if not out.seen:
            said = (err.noise or out.noise).decode(errors="replace").strip()
            raise _NoShell(f"{self.name}: logged in, but cannot run commands: {said}", [self.name])
        return status

    def _lost(self) -> UnreachableError:
        return UnreachableError(f"{self.name}: the SSH connection was lost. Run the command again.", [self.name])

    def _become_root(self, transport: paramiko.Transport) -> None:
        def is_root(sudo: str, sudo_input: list[bytes]) -> bool:
            self._sudo, self._sudo_input = sudo, sudo_input
            return self._execute(transport, '[ "$(id -u)" = 0 ]', [], len, len, 60) == 0

        user = transport.get_username()
        if user == "root" and is_root("", []):
            return
        password = self._host.sudo_password or self._host.password
        try:
            try:
                is_root("sudo -n -H ", [])
            except _NoShell:
                if not password:
                    raise
                if not self._accepts(transport, password.get_secret_value()):
                    raise _NoShell(f"{self.name}: sudo refused the password.", [self.name]) from None
                # -k makes sudo ask every time, so the password is never left for the script to read.
                is_root("sudo -k -S -H -p '' ", [f"{password.get_secret_value()}\n".encode()])
        except (_NoShell, TimeoutError) as error:
            transport.close()
            raise UnreachableError(
                f"{str(error) or f'{self.name}: sudo did not answer.'}\n"
                f"{user} needs sudo. If it asks for a password, "
                "use --ask-become-pass, or set sudo_password in the inventory.",
                [self.name],
            ) from None

    @staticmethod
    def _accepts(transport: paramiko.Transport, password: str) -> bool:
        """Try the password alone, so that a wrong one counts as one failure against the account."""
        with transport.open_session(timeout=30) as channel:
            channel.exec_command("sudo -k -S -p '' true")
            return pump(channel, [f"{password}\n".encode()], len, len, 60) == 0


class _NoShell(UnreachableError):
    """The login worked, but our script never started."""


def failure(output: Output, what: str, advice: str | None = None) -> TaskError:
    """One line, then the failed command's own last words."""
    lines = [f"{output.host}: {what} failed with status {output.status}", output.complaint, advice]
    return TaskError(redact("\n".join(filter(None, lines))), [output.host])
