"""Open an SSH connection, or say which host failed, what was tried and what to do."""

import logging
import socket
from contextlib import ExitStack, closing
from dataclasses import dataclass

import fabric
import paramiko
from paramiko.common import OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential, wait_random

from provision.model.errors import InputError, UnreachableError
from provision.model.inventory import Host
from provision.remote.credentials import Credentials
from provision.remote.host_keys import HostKeys
from provision.remote.proxy_command import ProxyCommand
from provision.remote.route import Stop, route_to

# Without a handler, Python prints paramiko's tracebacks to standard error.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Link:
    """A connection, and all that it goes through."""

    transport: paramiko.Transport
    peer_address: str
    resources: ExitStack


class _Dropped(UnreachableError):
    """A busy or starting sshd hangs up before its banner."""


def log_in(host: Host, host_keys: HostKeys) -> Link:
    if host.absent:
        raise UnreachableError(host.absent, [host.name])
    retrying = Retrying(
        retry=retry_if_exception_type(_Dropped),
        stop=stop_after_attempt(4),
        wait=wait_exponential(0.2) + wait_random(0, 0.5),  # Many hosts may crowd one jump host.
        reraise=True,
    )
    try:
        return retrying(_follow, route_to(host), host, host_keys)
    except _Dropped as error:
        raise UnreachableError(error.message, error.hosts) from None
    except InputError as error:
        raise InputError(f"{host.name}: {error.message.removeprefix(f'{host.name}: ')}", [host.name]) from None


def _follow(route: list[Stop], host: Host, host_keys: HostKeys) -> Link:
    with ExitStack() as resources:
        transport = None
        for before, stop in zip([None, *route], route, strict=False):
            where = str(stop) if stop is route[-1] else f"its jump host {stop}"
            where += f", through {before.address}" if before else ""
            transport = _open(stop, transport, host, host_keys, resources, where)
        assert transport
        is_direct = len(route) == 1 and not route[0].proxy_command
        return Link(transport, transport.getpeername()[0] if is_direct else route[-1].address, resources.pop_all())


def _open(
    stop: Stop, jump: paramiko.Transport | None, host: Host, host_keys: HostKeys, resources: ExitStack, where: str
) -> paramiko.Transport:
    credentials = Credentials(stop, host.passphrases)
    connection = fabric.Connection(
        stop.address,
        user=stop.user,
        port=stop.port,
        config=fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True),  # The route has read the real one.
        connect_timeout=stop.seconds,
        connect_kwargs={"auth_strategy": credentials, "channel_timeout": 30},
    )
    client: paramiko.SSHClient = connection.client
    host_keys.install(client, host, stop)
    proxy = resources.enter_context(closing(ProxyCommand(stop.proxy_command))) if stop.proxy_command else None
    resources.callback(client.close)
    try:
        if proxy:
            connection.connect_kwargs["sock"] = proxy.socket
        elif jump:
            target = (stop.address, stop.port)
            connection.connect_kwargs["sock"] = jump.open_channel("direct-tcpip", target, ("", 0), timeout=stop.seconds)
        connection.open()
    except paramiko.BadHostKeyException as error:
        raise host_keys.changed(host, stop, error.key) from None
    except (OSError, EOFError, paramiko.SSHException) as error:
        transport = client.get_transport()
        kind = UnreachableError
        if transport and transport.initial_kex_done:
            problem = credentials.problem()
        elif proxy:
            problem = f"its ProxyCommand gave no connection. {proxy.last_words()}".rstrip()
        else:
            problem = _network_problem(error, stop)
            if any(isinstance(cause, EOFError | ConnectionResetError) for cause in (error, error.__context__)):
                kind = _Dropped
        raise kind(f"{host.name}: cannot log in to {where}: {problem}", [host.name]) from None
    return _tuned(connection.transport, is_tcp=not (proxy or jump))


def _network_problem(error: Exception, stop: Stop) -> str:
    if isinstance(error, socket.gaierror):
        return "that name does not resolve. Give the host an address in the inventory."
    if isinstance(error, TimeoutError):
        return f"no answer in {stop.seconds} s. Is the machine running, and is the address right?"
    if isinstance(error, paramiko.ChannelException):
        if error.code == OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED:
            return "the jump host forbids forwarding. Its sshd needs AllowTcpForwarding yes."
        return "the jump host cannot reach it. Is the machine running, with sshd on that port?"
    if isinstance(error, paramiko.ssh_exception.IncompatiblePeer):
        return f"{error}. Its sshd offers only algorithms that are no longer safe; upgrade it."
    if isinstance(error, paramiko.ssh_exception.NoValidConnectionsError):
        error = next(iter(error.errors.values()))
    reason = getattr(error, "strerror", None) or str(error).rstrip(".") or "it hung up"
    return f"{reason}. Is the machine running, with sshd on that port?"


def _tuned(transport: paramiko.Transport, is_tcp: bool) -> paramiko.Transport:
    transport.set_keepalive(15)
    if is_tcp and isinstance(transport.sock, socket.socket):
        # Without this, each short command stalls on a delayed acknowledgement.
        transport.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # Notice a host that no longer acknowledges keepalives.
            transport.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 90_000)
    return transport
