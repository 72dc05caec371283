"""The way to a host: its jump hosts, then itself, each with the inventory and the SSH config combined."""

import getpass
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import SecretStr, ValidationError

from provision.model.errors import InputError
from provision.model.fields import split_jumps
from provision.model.hosts import Hop, Host
from provision.remote.ssh.config import look_up
from provision.remote.ssh.private_keys import is_key

_MOST_JUMPS = 8
_USUAL_KEYS = ("id_ed25519", "id_ecdsa", "id_rsa")


@dataclass(frozen=True)
class SshHop:
    address: str
    port: int
    user: str
    keys: tuple[Path, ...]
    password: SecretStr | None
    any_agent_key: bool
    """Otherwise the agent only stands in for `keys`."""
    proxy_command: str | None = field(repr=False)
    known_as: str
    known_hosts: tuple[Path, ...] | None
    strict: bool
    seconds: int

    def __str__(self) -> str:
        return f"{self.user}@{self.address}, port {self.port}"


def route_to(host: Host) -> list[SshHop]:
    assert host.address
    own = Hop.model_construct(
        address=host.address, user=host.user, port=host.port, key=host.key, password=host.password
    )
    *jumps, last = _stops(host, own, host.jump, host.ssh_options, 0)
    return [*jumps, replace(last, keys=(*last.keys, *host.other_keys))]


def _stops(host: Host, hop: Hop, jumps: tuple[Hop, ...], options: Mapping[str, str], depth: int) -> list[SshHop]:
    if depth > _MOST_JUMPS:
        raise InputError(f"{host.name}: the ProxyJump lines of your SSH config go round in a circle.", [host.name])
    said = {key: value for key, value in (("user", hop.user), ("port", hop.port)) if value}
    config = look_up(hop.address, {**options, **said}, host.ssh_config)
    # Of the two ways through, the one that is given first counts.
    way = None if jumps else next((key for key in config if key in ("proxyjump", "proxycommand")), None)
    through = config[way] if way and str(config[way]).lower() != "none" else None
    try:
        if through and way == "proxyjump":
            jumps = tuple(map(Hop.model_validate, split_jumps(through)))
        port, seconds = int(config.get("port", 22)), int(config.get("connecttimeout", "10").rstrip("s"))
        if not (0 < port < 65536 and 0 <= seconds < 2**31):
            raise ValueError
    except (ValidationError, ValueError):
        raise InputError(f"{host.name}: ProxyJump, Port or ConnectTimeout for {hop.address} is not valid.") from None
    address, user = config["hostname"], config.get("user") or getpass.getuser()
    is_jump = depth > 0
    # A jump host gets the host's password only where it looks like the same account.
    password = hop.password or (host.password if is_jump and user == host.user else None)
    is_named = bool(hop.key or hop.password)
    files = config.get("userknownhostsfile")
    stop = SshHop(
        address,
        port,
        user,
        keys=_keys(hop, [_path(name) for name in config.get("identityfile", ())], host.key if is_jump else None),
        password=password,
        any_agent_key=not is_named and config.get("identitiesonly", "no").lower() != "yes",
        proxy_command=through if way == "proxycommand" else None,
        known_as=config.get("hostkeyalias") or (address if port == 22 else f"[{address}]:{port}"),
        known_hosts=(host.known_hosts,) if host.known_hosts else tuple(map(_path, files.split())) if files else None,
        strict=host.host_keys == "strict" or config.get("stricthostkeychecking", "").lower() == "yes",
        seconds=seconds or 10,
    )
    return [*(_stops(host, jumps[-1], jumps[:-1], {}, depth + 1) if jumps else ()), stop]


def _keys(hop: Hop, configured: list[Path], hosts_key: Path | None) -> tuple[Path, ...]:
    """sshd allows six tries, so nothing is tried beside a credential that the inventory names."""
    if hop.key:
        return (hop.key,)
    usual = [] if configured or hop.password else [Path.home() / ".ssh" / name for name in _USUAL_KEYS]
    return tuple(dict.fromkeys(path for path in (*configured, hosts_key, *usual) if path and is_key(path)))


def _path(name: str) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 (it leaves an unknown user alone)
