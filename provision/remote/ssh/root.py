"""Start a script as root on a connection: directly, or through sudo."""

import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

import paramiko

from provision.model.errors import UnreachableError
from provision.model.hosts import Host
from provision.model.scripts import READ_AND_RUN, as_line
from provision.remote.ssh import keepalive
from provision.remote.ssh.channel import After, Collected, Sink, Terminal, follow_size, pump

_MARKER = "--provision-output--"
_PROMPT, _STARTED = "provision-password:", "provision-started:"
# The only text that the login shell sees.
_START = (
    f"sh -c 'echo {_MARKER}; echo {_MARKER} >&2; "
    f"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH; {READ_AND_RUN}'"
)
_IS_ROOT = 'cat /proc/sys/kernel/random/boot_id; [ "$(id -u)" = 0 ]'


class NoStatus(UnreachableError):
    """The connection went, or the command was killed."""


class _NoShell(UnreachableError):
    """The login worked, but our script never started."""


@dataclass
class Root:
    """One host's way to root. `become` finds it, anew for each connection."""

    host: Host
    boot_id: str = ""
    _sudo: str = ""
    _sudo_input: list[bytes] = field(default_factory=list, repr=False)

    def become(self, transport: paramiko.Transport) -> None:
        def is_root(sudo: str, sudo_input: list[bytes]) -> bool:
            self._sudo, self._sudo_input = sudo, sudo_input
            said = Collected()
            status = self.execute(transport, _IS_ROOT, [], said, len, 2 * keepalive.SILENCE_SECONDS)
            self.boot_id = said.decode(errors="replace")
            return status == 0

        name, user = self.host.name, transport.get_username()
        password = self.host.sudo_password or self.host.password
        try:
            if user == "root" and is_root("", []):
                return
            try:
                is_root("sudo -n -H ", [])
            except _NoShell:
                if not password:
                    raise
                if re.search("[\r\n]", password.get_secret_value()):  # What follows would be read as a script.
                    raise _NoShell(f"{name}: sudo cannot take a password with a line break.") from None
                if not self._accepts(transport, password.get_secret_value()):
                    raise _NoShell(f"{name}: sudo refused the password.", [name]) from None
                # -k makes sudo ask every time, so the password is never left for the script to read.
                is_root("sudo -k -S -H -p '' ", [f"{password.get_secret_value()}\n".encode()])
        except (_NoShell, TimeoutError) as error:
            transport.close()
            raise UnreachableError(
                f"{str(error) or f'{name}: sudo did not answer.'}\n"
                f"{user} needs sudo. If it asks for a password, "
                "use --ask-become-pass, or set sudo_password in the inventory.",
                [name],
            ) from None

    def execute(
        self,
        transport: paramiko.Transport,
        script: str,
        stdin: Iterable[bytes],
        stdout: Sink,
        stderr: Sink,
        timeout: float | None,
    ) -> int:
        out, err = (After(f"{_MARKER}\n".encode(), sink) for sink in (stdout, stderr))
        status = self._exchange(
            transport, self._sudo + _START, chain(self._sudo_input, [as_line(script)], stdin), out, err, timeout
        )
        if not out.seen:
            said = (err.noise or out.noise).decode(errors="replace").strip()
            raise _NoShell(f"{self.host.name}: logged in, but cannot run commands: {said}", [self.host.name])
        return status

    def attach(self, transport: paramiko.Transport, script: str, terminal: Terminal) -> int:
        """Run a script on a terminal of the host's. Until it starts, that terminal echoes nothing that is sent."""
        sudo = self._sudo.replace("-p ''", f"-p {_PROMPT}")
        # sudo may drop what is typed ahead, so each thing is sent only when it is asked for.
        cues = [(_PROMPT, password) for password in self._sudo_input]
        cues.append((_MARKER, as_line(f"stty sane; printf %s {_STARTED}\n{script}")))
        channel = self._open(transport)
        try:
            channel.get_pty(terminal.name, *terminal.size())
            channel.exec_command(f"stty -echo -icanon; {sudo}{_START}")
            for cue, answer in [*cues, (_STARTED, b"")]:
                self._await(channel, cue)
                channel.sendall(answer)
            threading.Thread(target=follow_size, args=(channel, terminal), daemon=True).start()
            status = pump(channel, terminal.keys, terminal.show, terminal.show, None)
        except (OSError, EOFError, paramiko.SSHException):
            status = -1
        finally:
            channel.close()
        if status == -1:
            raise self._lost()
        return status

    def _await(self, channel: paramiko.Channel, cue: str) -> None:
        said = b""
        channel.settimeout(2 * keepalive.SILENCE_SECONDS)
        while not said.endswith(cue.encode()):
            if not (byte := channel.recv(1)):  # One at a time: what follows the cue is the user's to see.
                problem = said.decode(errors="replace").strip()
                raise _NoShell(f"{self.host.name}: cannot run commands on a terminal: {problem}", [self.host.name])
            said += byte
        channel.settimeout(None)

    def _accepts(self, transport: paramiko.Transport, password: str) -> bool:
        """Try the password alone, so that a wrong one counts as one failure against the account."""
        return self._exchange(transport, "sudo -k -S -p '' true", [f"{password}\n".encode()], len, len, 60) == 0

    def _exchange(
        self,
        transport: paramiko.Transport,
        command: str,
        stdin: Iterable[bytes],
        stdout: Sink,
        stderr: Sink,
        timeout: float | None,
    ) -> int:
        channel = self._open(transport)
        try:
            channel.exec_command(command)
        except (OSError, EOFError, paramiko.SSHException):
            transport.close()
            raise self._lost() from None
        try:
            status = pump(channel, stdin, stdout, stderr, timeout)
        finally:
            with suppress(OSError, EOFError, paramiko.SSHException):
                channel.close()
        if status == -1:
            raise self._lost()
        return status

    def _open(self, transport: paramiko.Transport) -> paramiko.Channel:
        try:
            return transport.open_session(timeout=2 * keepalive.SILENCE_SECONDS)
        except paramiko.ChannelException:
            problem = "its sshd refused another session on the connection. It needs MaxSessions 10, the default."
            raise UnreachableError(f"{self.host.name}: {problem}", [self.host.name]) from None
        except (OSError, EOFError, paramiko.SSHException):
            transport.close()
            raise self._lost() from None

    def _lost(self) -> NoStatus:
        return NoStatus(f"{self.host.name}: the SSH connection was lost. Run the command again.", [self.host.name])
