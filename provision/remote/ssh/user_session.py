"""A session as the login user, as ssh gives. It needs no sudo, so it works on a machine that has lost that."""

import threading
from contextlib import closing, suppress

import paramiko

from provision.model.errors import UnreachableError
from provision.remote.ssh import keepalive
from provision.remote.ssh.channel import Streams, UserEnd, follow_size, pump


def run_as_user(transport: paramiko.Transport, host: str, command: str | None, user: UserEnd) -> int:
    """The command, or else the login shell. Returns its status."""

    def start(channel: paramiko.Channel) -> None:
        if command is None:
            channel.invoke_shell()
        else:
            channel.exec_command(command)

    status = -1
    with (
        suppress(EOFError, ConnectionError, paramiko.SSHException),
        closing(transport.open_session(timeout=2 * keepalive.SILENCE_SECONDS)) as channel,
    ):
        if isinstance(user, Streams):
            start(channel)
            status = pump(channel, user.stdin, user.stdout, user.stderr, None)
        else:
            with user as terminal:
                channel.get_pty(terminal.name, *terminal.size())
                start(channel)
                threading.Thread(target=follow_size, args=(channel, terminal), daemon=True).start()
                status = pump(channel, terminal.keys, terminal.show, terminal.show, None)
    if status == -1:
        raise UnreachableError(f"{host}: the session was cut off.", [host])
    return status
