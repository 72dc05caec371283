"""Keys, the agent and passwords: what is offered to a host, and in what order."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import paramiko
from pydantic import SecretStr

from provision.model.errors import InputError
from provision.model.hosts import Host
from provision.remote.ssh.private_keys import agent_key_for, is_encrypted, read_key
from provision.remote.ssh.route import SshHop, route_to

AskPassphrase = Callable[[Path], str]

_AGENT = "the keys in your agent"


class Credentials:
    """An auth_strategy for paramiko, whose own cannot say what it tried, and reports a refused key as a broken one."""

    def __init__(self, hop: SshHop, passphrases: Mapping[Path, SecretStr]) -> None:
        self._hop = hop
        self._keys = {path: read_key(path, passphrases.get(path)) for path in hop.keys}
        self._tried: list[str] = []
        self._locked: list[Path] = []
        self._accepted_kinds: list[str] = []

    def authenticate(self, transport: paramiko.Transport) -> None:
        with _agent_keys() as agent:
            for what, attempt in self._attempts(transport, agent):
                self._tried.append(what)
                try:
                    attempt()
                except paramiko.BadAuthenticationType as error:
                    self._accepted_kinds = error.allowed_types
                except paramiko.AuthenticationException:
                    pass
                if transport.is_authenticated():
                    return
        raise paramiko.AuthenticationException

    def problem(self) -> str:
        said = [f"it refused {' and '.join(dict.fromkeys(self._tried))}."] if self._tried else []
        if self._accepted_kinds:
            said.append(f"It takes only: {', '.join(self._accepted_kinds)}.")
        for path in self._locked:
            if is_encrypted(path):
                said.append(f"The key {path} is encrypted: load it with ssh-add, or run on a terminal to be asked.")
            else:
                said.append(f"The key {path} works only through an agent: load it with ssh-add.")
        if self._hop.any_agent_key and _AGENT not in self._tried:
            said.append(f"There is no {'other ' if said else ''}key in your agent or in ~/.ssh.")
        return " ".join([*said, "Check user, key and password in the inventory, or use --ask-pass."])

    def _attempts(
        self, transport: paramiko.Transport, agent: tuple[paramiko.AgentKey, ...]
    ) -> Iterator[tuple[str, Callable[[], object]]]:
        user, offered = self._hop.user, []
        for path, own in self._keys.items():
            if key := own or agent_key_for(path, agent):
                offered.append(key.asbytes())
                yield f"the key {path}", partial(transport.auth_publickey, user, key)
            else:
                self._locked.append(path)
        if self._hop.password:
            yield "the password", partial(transport.auth_password, user, self._hop.password.get_secret_value())
        if self._hop.any_agent_key or self._locked:  # A key in the old format does not tell which one it is.
            for key in agent:
                if key.asbytes() not in offered:
                    yield _AGENT, partial(transport.auth_publickey, user, key)


def unlocked(hosts: Iterable[Host], ask: AskPassphrase) -> list[Host]:
    """The hosts with the passphrases that they cannot do without. Each is asked for once."""
    hosts, passphrases = list(hosts), dict[Path, SecretStr]()
    with _agent_keys() as agent:
        for hop in (hop for host in hosts if not host.absent for hop in route_to(host)):
            usable = (path in passphrases or read_key(path) or agent_key_for(path, agent) for path in hop.keys)
            if not (hop.password or any(usable)) and (path := next(filter(is_encrypted, hop.keys), None)):
                passphrases[path] = _passphrase(path, ask)
    return [host.model_copy(update={"passphrases": passphrases}) for host in hosts]


def _passphrase(path: Path, ask: AskPassphrase) -> SecretStr:
    for _ in range(3):
        passphrase = SecretStr(ask(path))
        if not passphrase or read_key(path, passphrase):  # As with ssh, an empty answer skips the key.
            return passphrase
    raise InputError(f"That is not the passphrase of {path}.")


@contextmanager
def _agent_keys() -> Iterator[tuple[paramiko.AgentKey, ...]]:
    agent = None
    with suppress(paramiko.SSHException, OSError):  # An agent that has gone is no agent.
        agent = paramiko.Agent()
    if agent is None:
        yield ()
        return
    with closing(agent):
        yield agent.get_keys()
