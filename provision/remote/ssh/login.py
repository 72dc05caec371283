"""Open an SSH connection, or say which host failed, what was tried and what to do."""

import logging
import socket
import threading
import time
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, field

import fabric
import paramiko
from paramiko.common import OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential, wait_random

from provision.model.errors import InputError, UnreachableError
from provision.model.hosts import Host
from provision.remote.ssh.credentials import Credentials
from provision.remote.ssh.host_keys import HostKeys
from provision.remote.ssh.keepalive import Keepalive
from provision.remote.ssh.proxy_command import ProxyCommand
from provision.remote.ssh.route import SshHop, route_to

_STARTUPS = 8  # A stock sshd drops connections at random once ten are logging in.
_REFUSAL_SECONDS = 5


# Without a handler, Python prints paramiko's tracebacks to standard error.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class SshConnection:
    """A connection, and what it alone uses."""

    transport: paramiko.Transport
    peer_address: str
    keepalive: Keepalive
    jump: "SshConnection | None"
    resources: ExitStack

    @property
    def went_silent(self) -> bool:
        return self.keepalive.went_silent or bool(self.jump and self.jump.went_silent)


class _Dropped(UnreachableError):
    """A busy or starting sshd hangs up before its banner."""


@dataclass
class _Jump:
    lock: threading.Lock = field(default_factory=threading.Lock)
    link: SshConnection | None = None
    refusal: str = ""
    refused_until: float = 0


class Logins:
    """The logins of one run. Hosts behind the same jump host share one connection to it."""

    def __init__(self, host_keys: HostKeys) -> None:
        self._host_keys = host_keys
        self._jumps: dict[tuple[SshHop, ...], _Jump] = {}
        self._startups = threading.Semaphore(_STARTUPS)
        self._closed = False

    def to(self, host: Host) -> SshConnection:
        if host.absent:
            raise UnreachableError(host.absent, [host.name])
        try:
            return self._follow(tuple(route_to(host)), host, is_jump=False)
        except InputError as error:
            raise InputError(f"{host.name}: {error.message.removeprefix(f'{host.name}: ')}", [host.name]) from None

    def close(self) -> None:
        """The nearest first: closing what goes through a silent one would wait for it."""
        self._closed = True
        for _, jump in sorted(self._jumps.copy().items(), key=lambda entry: len(entry[0])):
            if jump.link:
                jump.link.resources.close()

    def _follow(self, route: tuple[SshHop, ...], host: Host, is_jump: bool) -> SshConnection:
        before, hop = route[:-1], route[-1]
        where = (f"its jump host {hop}" if is_jump else str(hop)) + (
            f", through {before[-1].address}" if before else ""
        )
        jump = self._shared(before, host) if before else None
        retrying = Retrying(
            retry=retry_if_exception_type(_Dropped),
            stop=stop_after_attempt(4),
            wait=wait_exponential(0.2) + wait_random(0, 0.5),  # Many runs may crowd one jump host.
            reraise=True,
        )
        try:
            with self._startups if is_jump or hop.proxy_command else nullcontext():  # That is mostly ssh -W.
                return retrying(_open, hop, jump, host, self._host_keys, where)
        except _Dropped as error:
            raise UnreachableError(error.message, error.hosts) from None

    def _shared(self, route: tuple[SshHop, ...], host: Host) -> SshConnection:
        jump = self._jumps.setdefault(route, _Jump())
        with jump.lock:
            if jump.link and jump.link.transport.is_active():
                return jump.link
            if self._closed:
                raise UnreachableError(f"{host.name}: the run is over.", [host.name])
            if time.monotonic() < jump.refused_until:  # Or every host would wait for it in turn.
                raise UnreachableError(f"{host.name}: {jump.refusal}", [host.name])
            if jump.link:
                jump.link.resources.close()
            try:
                jump.link = self._follow(route, host, is_jump=True)
            except UnreachableError as error:
                jump.refusal = error.message.removeprefix(f"{host.name}: ")
                jump.refused_until = time.monotonic() + _REFUSAL_SECONDS
                raise
            return jump.link


def _open(hop: SshHop, jump: SshConnection | None, host: Host, host_keys: HostKeys, where: str) -> SshConnection:
    credentials = Credentials(hop, host.passphrases)
    connection = fabric.Connection(
        hop.address,
        user=hop.user,
        port=hop.port,
        config=fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True),  # The route has read the real one.
        connect_timeout=hop.seconds,
        connect_kwargs={"auth_strategy": credentials, "channel_timeout": 30},
    )
    client: paramiko.SSHClient = connection.client
    host_keys.install(client, host, hop)
    with ExitStack() as resources:
        proxy = resources.enter_context(closing(ProxyCommand(hop.proxy_command))) if hop.proxy_command else None
        try:
            way, peer_address = (proxy.socket, hop.address) if proxy else _way_to(hop, jump)
            keepalive = connection.connect_kwargs["sock"] = resources.enter_context(closing(Keepalive(way)))
            resources.callback(client.close)
            connection.open()
        except paramiko.BadHostKeyException as error:
            raise host_keys.changed(host, hop, error.key) from None
        except (OSError, EOFError, UnicodeError, paramiko.SSHException) as error:
            transport = client.get_transport()
            kind = UnreachableError
            if transport and transport.initial_kex_done:
                problem = credentials.problem()
            elif proxy:
                problem = f"its ProxyCommand gave no connection. {proxy.last_words()}".rstrip()
            else:
                problem = _network_problem(error, hop)
                if any(isinstance(cause, EOFError | ConnectionResetError) for cause in (error, error.__context__)):
                    kind = _Dropped
            raise kind(f"{host.name}: cannot log in to {where}: {problem}", [host.name]) from None
        keepalive.watch(connection.transport)
        return SshConnection(connection.transport, peer_address, keepalive, jump, resources.pop_all())


def _way_to(hop: SshHop, jump: SshConnection | None) -> tuple[socket.socket | paramiko.Channel, str]:
    target = (hop.address, hop.port)
    if jump:
        return jump.transport.open_channel("direct-tcpip", target, ("", 0), timeout=hop.seconds), hop.address
    direct = socket.create_connection(target, hop.seconds)
    # Without this, each short command stalls on a delayed acknowledgement.
    direct.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return direct, direct.getpeername()[0]


def _network_problem(error: Exception, hop: SshHop) -> str:
    if isinstance(error, socket.gaierror | UnicodeError):
        return "that name does not resolve. Give the host an address in the inventory."
    if isinstance(error, TimeoutError):
        return f"no answer in {hop.seconds} s. Is the machine running, and is the address right?"
    if isinstance(error, paramiko.ChannelException):
        if error.code == OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED:
            return "the jump host forbids forwarding. Its sshd needs AllowTcpForwarding yes."
        return "the jump host cannot reach it. Is the machine running, with sshd on that port?"
    if isinstance(error, paramiko.ssh_exception.IncompatiblePeer):
        return f"{error}. Its sshd offers only algorithms that are no longer safe; upgrade it."
    reason = getattr(error, "strerror", None) or str(error).rstrip(".") or "it hung up"
    return f"{reason}. Is the machine running, with sshd on that port?"
