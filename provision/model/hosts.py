"""A machine of the inventory, and how to log in to it."""

from enum import StrEnum
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SecretStr

from provision.model.fields import Address, AnyCase, LocalPath, OneLine, Port, Settings, SshOption, User, split_jumps
from provision.model.marks import Labels, Taints


class Role(StrEnum):
    CONTROL_PLANE = "control-plane"
    WORKER = "worker"
    LOAD_BALANCER = "load-balancer"


HostKeyPolicy = Literal["accept-new", "strict"]


class Login(Settings):
    user: User | None = None
    """The user to log in as."""
    port: Port | None = None
    """The port of the SSH server."""
    key: LocalPath | None = None
    """A private key file. With neither this nor a password, the agent and the keys in `~/.ssh` are tried."""
    password: SecretStr | None = None
    """The login's password, which also serves for sudo. `--ask-pass` asks for it instead."""


class Hop(Login):
    """A jump host."""

    address: Address
    """The jump host's name or IP address."""


class SshSettings(Login):
    sudo_password: SecretStr | None = None
    """The password for sudo, where it differs. `--ask-become-pass` asks for it instead."""
    host_keys: Annotated[HostKeyPolicy, AnyCase] = "accept-new"
    """`accept-new` remembers a host's key at the first contact. `strict` refuses a key that is not known yet."""
    known_hosts: LocalPath | None = None
    """A file of host keys to check instead of `~/.ssh/known_hosts`."""
    jump: Annotated[tuple[Hop, ...], BeforeValidator(split_jumps)] = ()
    """Jump hosts to go through: `user@host:port`, several of those with commas, or a list of hosts with keys."""
    ssh_config: LocalPath | None = None
    """A file to read instead of `~/.ssh/config` and `/etc/ssh/ssh_config`."""
    ssh_options: dict[SshOption, OneLine] = Field(default={}, repr=False)
    """Options that win over that file, as those of `ssh -o` do."""


class HostSettings(SshSettings):
    address: Address | None = None
    """The name or IP address that SSH connects to, with no user or port. By default, the host's name."""
    node_ip: IPv4Address | None = None
    """The address that the cluster uses for this host. By default, one on a network that all nodes share."""
    listen_port: Port | None = None
    """On the load balancer, haproxy's port for the API. The default is 8443."""
    cpus: Annotated[int, Field(ge=1)] | None = None
    """The number of CPUs of a sandbox node or a Vagrant machine."""
    memory: Annotated[int, Field(ge=256)] | None = None
    """The memory of a sandbox node or a Vagrant machine, in MB."""
    labels: Labels = {}
    """Labels for its node, such as `{disk: ssd}`, by which a pod can choose it."""
    taints: Taints = ()
    """Taints for its node, such as `[dedicated=db:NoSchedule]`, which keep off the pods that do not tolerate them."""
    vars: dict[str, Any] = {}
    """Variables for playbooks, on this host."""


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
    provider_state: str = ""
    """In the provider's own words, where it was asked when the inventory was read."""
