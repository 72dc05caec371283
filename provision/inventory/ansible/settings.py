"""What Ansible's and kubespray's variables mean to us."""

import getopt
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from provision.files.yaml_file import explain
from provision.inventory.ansible.kubespray import LOAD_BALANCER, endpoint
from provision.inventory.ansible.sources import Sources
from provision.inventory.ansible.templates import HostVariables, Unreadable
from provision.inventory.settings import ClusterSettings
from provision.model.errors import InputError
from provision.model.hosts import HostSettings
from provision.model.limits import LINE_LENGTH

# Of several names for one setting, the first that is given counts, wherever the others are set.
HOST_VARIABLES = {
    "address": ("ansible_ssh_host", "ansible_host", "inventory_hostname"),
    "port": ("ansible_ssh_port", "ansible_port"),
    "user": ("ansible_ssh_user", "ansible_user"),
    "key": ("ansible_ssh_private_key_file", "ansible_private_key_file"),
    "password": ("ansible_ssh_password", "ansible_ssh_pass", "ansible_password"),
    "sudo_password": ("ansible_sudo_pass", "ansible_become_pass", "ansible_become_password"),
    "node_ip": ("ip",),
}
SSH_ARGUMENTS = ("ansible_ssh_extra_args", "ansible_ssh_common_args", "ansible_ssh_args")  # The last counts most.
CLUSTER_VARIABLES = {
    "kubernetes": ("kube_version",),
    "cni": ("kube_network_plugin",),
    "pod_cidr": ("kube_pods_subnet",),
    "service_cidr": ("kube_service_addresses",),
    "runtime": ("container_manager",),
}
# kubespray's words that differ from ours. Its network `cni` is the plugins alone.
_WORDS = {("cni", "cni"): "none", ("runtime", "crio"): "cri-o"}
_ADVICE = {
    "password": "Use --ask-pass.",
    "sudo_password": "Use --ask-become-pass.",
    "node_ip": "Name this inventory under `machines:` in a file of provision's own, and set node_ip there.",
    **{key: f"Use --{key.replace('_', '-')}." for key in CLUSTER_VARIABLES},
}
_FLAGS = "46AaCgKkMnqTtvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:o:p:R:S:"
_AS_OPTION = {"-J": "proxyjump", "-i": "identityfile", "-l": "user", "-p": "port", "-F": "ssh_config"}
_AS_SETTING = {"proxyjump": "jump", "identityfile": "key", "user": "user", "port": "port", "ssh_config": "ssh_config"}


@dataclass
class Reading:
    """The settings that could be read, and for each of the others, why not."""

    sources: Sources
    variables: HostVariables
    values: dict[str, Any] = field(default_factory=dict)
    obstacles: dict[str, str] = field(default_factory=dict)

    def take(self, key: str, names: tuple[str, ...], convert: Callable[[str], Mapping[str, Any]]) -> None:
        for name in names:
            try:
                if text := self.variables.text(name):
                    self.values |= convert(text)
                    return
            except (Unreadable, ValidationError) as error:
                why = explain(error, HostSettings)[1] if isinstance(error, ValidationError) else str(error)
                problem = f"{self.variables.origin(name)}: cannot use {name}: {why}."
                if isinstance(error, ValidationError) and key not in (
                    *CLUSTER_VARIABLES,
                    "node_ip",
                ):  # Wrong for Ansible too.
                    hint = " Ansible takes a remark after a value as part of it." if " #" in str(text) else ""
                    raise InputError(problem + hint) from None
                if self.sources.vaults and "undefined" in why:
                    problem += f" It may be in {self.sources.vaults[0]}, which is encrypted with ansible-vault."
                self.obstacles[key] = f"{problem} {_ADVICE.get(key, '')}".rstrip()
                return

    def take_table(self, table: Mapping[str, tuple[str, ...]], model: type[BaseModel]) -> None:
        for key, names in table.items():
            self.take(key, names, partial(self._one, model, key))

    def _one(self, model: type[BaseModel], key: str, text: str) -> dict[str, Any]:
        return self.checked(model, {key: _WORDS.get((key, text), text)})

    def require(self, name: str, *allowed: str) -> None:
        def check(text: str) -> dict[str, Any]:
            if text.rpartition(".")[2].lower() not in allowed:
                raise Unreadable(f"provision works with {allowed[0]}, not {text}")
            return {}

        self.take(name, (name,), check)

    def checked(self, model: type[BaseModel], values: Mapping[str, Any]) -> dict[str, Any]:
        # Ansible reads paths from where it is run, which is usually the inventory's folder.
        from_here = any(os.path.exists(values.get(key, "")) for key in ("key", "ssh_config"))  # noqa: PTH110
        folder = Path.cwd() if from_here else self.sources.folder.absolute()
        settings = model.model_validate(values, context={"folder": folder})
        return {key: getattr(settings, key) for key in values}


def host_settings(sources: Sources, variables: HostVariables) -> Reading:
    reading = Reading(sources, variables)

    def from_arguments(text: str) -> dict[str, Any]:
        found = reading.checked(HostSettings, ssh_settings(text))
        return found | {"ssh_options": reading.values.get("ssh_options", {}) | found.get("ssh_options", {})}

    for name in SSH_ARGUMENTS:
        reading.take("jump", (name,), from_arguments)
    reading.take_table(HOST_VARIABLES, HostSettings)
    reading.require("ansible_connection", "ssh", "smart", "paramiko", "paramiko_ssh", "libssh")
    if reading.values.get("user") != "root":
        reading.require("ansible_become_method", "sudo")
    return reading


def misspellings(variables: HostVariables) -> Iterator[str]:
    """Any name is a valid variable, so one that is nearly ours can only be warned of."""
    known = [name for names in (*HOST_VARIABLES.values(), *CLUSTER_VARIABLES.values(), SSH_ARGUMENTS) for name in names]
    for name in variables:
        if name not in known and (close := get_close_matches(name.lower(), known, n=1, cutoff=0.91)):
            yield f"{variables.origin(name)}: {name} is not used. Did you mean {close[0]}?"


def cluster_settings(sources: Sources, first_control_plane: HostVariables) -> Reading:
    reading = Reading(sources, first_control_plane)
    reading.take_table(CLUSTER_VARIABLES, ClusterSettings)
    try:
        if address := endpoint(first_control_plane):
            reading.values |= reading.checked(ClusterSettings, {"endpoint": address})
    except (Unreadable, ValidationError) as error:
        why = explain(error, ClusterSettings)[1] if isinstance(error, ValidationError) else str(error)
        reading.obstacles["endpoint"] = (
            f"{first_control_plane.origin(LOAD_BALANCER)}: cannot use {LOAD_BALANCER}: {why}. "
            "Name this inventory under `machines:` in a file of provision's own, and set cluster.endpoint there."
        )
    return reading


def ssh_settings(arguments: str) -> dict[str, Any]:
    if len(arguments) > LINE_LENGTH:
        raise Unreadable(f"it is longer than {LINE_LENGTH} characters")
    try:
        flags, rest = getopt.getopt(shlex.split(arguments), _FLAGS)
    except (ValueError, getopt.GetoptError):
        raise Unreadable("it has an unclosed quote, or a flag that ssh does not know") from None
    if rest:
        raise Unreadable("it has a word that is not an ssh option; a ProxyCommand needs quotes")
    options: dict[str, str] = {}
    for flag, value in flags:  # As in ssh, the first value counts.
        if flag in _AS_OPTION:
            options.setdefault(_AS_OPTION[flag], value)
        elif flag == "-o" and (match := re.fullmatch(r"\s*(\w+)[\s=]+(.*)", value)):
            options.setdefault(match[1].lower(), match[2])
    if options.get("proxyjump", "").lower() == "none":
        options["proxycommand"] = options.pop("proxyjump")
    settings = {setting: options.pop(option) for option, setting in _AS_SETTING.items() if option in options}
    return settings | ({"ssh_options": options} if options else {})
