"""Open an SSH connection, or say which host failed, what was tried and what to do."""

import logging
import socket
from pathlib import Path
from typing import Any

import fabric
import paramiko
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from provision.model.errors import InputError, UnreachableError
from provision.model.inventory import Host
from provision.remote.host_keys import HostKeys

_CONNECT_SECONDS = 10

# Without a handler, Python prints paramiko's tracebacks to standard error.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


def log_in(host: Host, host_keys: HostKeys) -> paramiko.SSHClient:
    credentials = _credentials(host)
    try:
        connection = fabric.Connection(
            host.address, user=host.user, port=host.port, connect_timeout=_CONNECT_SECONDS, connect_kwargs=credentials
        )
    except paramiko.ConfigParseError as error:
        raise InputError(f"Cannot read your SSH config: {error}.") from None
    client: paramiko.SSHClient = connection.client
    known_as = connection.host if connection.port == 22 else f"[{connection.host}]:{connection.port}"
    host_keys.install(client, host, known_as)
    try:
        Retrying(
            retry=retry_if_exception(_was_dropped), stop=stop_after_attempt(3), wait=wait_exponential(0.5), reraise=True
        )(connection.open)
    except paramiko.BadHostKeyException as error:
        client.close()
        raise host_keys.changed(host, known_as, error.key) from None
    except (OSError, EOFError, paramiko.SSHException) as error:
        transport = client.get_transport()
        refused_us = bool(transport and transport.initial_kex_done)
        client.close()
        where = f"{connection.user}@{connection.host}, port {connection.port}"
        problem = _login_problem(host) if refused_us else _network_problem(error)
        raise UnreachableError(f"{host.name}: cannot log in to {where}: {problem}", [host.name]) from None
    except UnreachableError:
        client.close()
        raise
    _tune(client)
    return client


def _credentials(host: Host) -> dict[str, Any]:
    credentials: dict[str, Any] = {"channel_timeout": 30}
    if host.password:
        credentials["password"] = host.password.get_secret_value()
    if host.key:
        credentials |= _key(host, host.key)
    # sshd allows six tries, which a full agent would use up before the credential that was named.
    if host.password or "pkey" in credentials:
        credentials |= {"allow_agent": False, "look_for_keys": False}
    return credentials


def _key(host: Host, path: Path) -> dict[str, Any]:
    try:
        return {"pkey": paramiko.PKey.from_path(path)}
    except OSError as error:
        raise InputError(f"{host.name}: cannot read the SSH key {path}: {error.strerror}.", [host.name]) from None
    except (TypeError, paramiko.PasswordRequiredException):
        return {}  # It is encrypted, so the agent has to offer it.
    except (ValueError, paramiko.SSHException, paramiko.pkey.UnknownKeyType):
        raise InputError(
            f"{host.name}: {path} is not a private SSH key (RSA, ECDSA or Ed25519).", [host.name]
        ) from None


def _was_dropped(error: BaseException) -> bool:
    """A busy or starting sshd hangs up before its banner."""
    return isinstance(error, EOFError | ConnectionResetError) or isinstance(
        error.__context__, EOFError | ConnectionResetError
    )


def _login_problem(host: Host) -> str:
    if host.key and not _key(host, host.key):
        return f"the key {host.key} is encrypted, and no agent offered it. Load it with ssh-add."
    tried = [text for text, given in ((f"the key {host.key}", host.key), ("the password", host.password)) if given]
    return (
        f"it refused {' and '.join(tried) or 'the keys in your agent and in ~/.ssh'}. "
        "Check user, key and password in the inventory."
    )


def _network_problem(error: Exception) -> str:
    if isinstance(error, socket.gaierror):
        return "that name does not resolve. Give the host an address in the inventory."
    if isinstance(error, TimeoutError):
        return f"no answer in {_CONNECT_SECONDS} s. Is the machine running, and is the address right?"
    if isinstance(error, paramiko.ssh_exception.NoValidConnectionsError):
        error = next(iter(error.errors.values()))
    reason = getattr(error, "strerror", None) or str(error).rstrip(".") or "it hung up"
    return f"{reason}. Is the machine running, with sshd on that port?"


def _tune(client: paramiko.SSHClient) -> None:
    transport = client.get_transport()
    assert transport
    transport.set_keepalive(15)
    if isinstance(transport.sock, socket.socket):
        # Without this, each short command stalls on a delayed acknowledgement.
        transport.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # Notice a host that no longer acknowledges keepalives.
            transport.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 90_000)
