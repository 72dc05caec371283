"""A machine of the inventory, and how to log in to it."""

from enum import StrEnum
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SecretStr

from provision.model.fields import Address, AnyCase, LocalPath, OneLine, Port, Settings, SshOption, User, split_jumps


class Role(StrEnum):
    CONTROL_PLANE = "control-plane"
    WORKER = "worker"
    LOAD_BALANCER = "load-balancer"


HostKeyPolicy = Literal["accept-new", "strict"]


class Login(Settings):
    user: User | None = None
    port: Port | None = None
    key: LocalPath | None = None
    password: SecretStr | None = None


class Hop(Login):
    """A jump host."""

    address: Address


class SshSettings(Login):
    sudo_password: SecretStr | None = None
    host_keys: Annotated[HostKeyPolicy, AnyCase] = "accept-new"
    known_hosts: LocalPath | None = None
    jump: Annotated[tuple[Hop, ...], BeforeValidator(split_jumps)] = ()
    ssh_config: LocalPath | None = None
    ssh_options: dict[SshOption, OneLine] = Field(default={}, repr=False)


class HostSettings(SshSettings):
    address: Address | None = None
    node_ip: IPv4Address | None = None
    listen_port: Port | None = None
    cpus: Annotated[int, Field(ge=1)] | None = None
    memory: Annotated[int, Field(ge=256)] | None = None
    vars: dict[str, Any] = {}


class Host(HostSettings):
    """One machine, with the inventory's SSH defaults filled in."""

    name: str
    role: Role
    also_worker: bool = False
    groups: tuple[str, ...] = ()
    """Those of an Ansible inventory."""
    passphrases: dict[Path, SecretStr] = {}
    """For its encrypted keys."""
    obstacles: dict[str, str] = {}
    """For each setting that cannot be honoured, why. Nothing connects to a host that has any."""
    other_keys: tuple[Path, ...] = ()
    """Tried after `key`."""
    absent: str | None = None
    """Why the machine has no address now, and how to start it."""
