"""The lab as an inventory for Ansible itself."""

import shlex
from pathlib import Path
from typing import Any

import yaml

from provision.engine.templates import has_template
from provision.inventory.settings import Inventory
from provision.lab.workspace import Workspace
from provision.model.errors import InputError
from provision.model.hosts import Host
from provision.remote.ssh.route import SshHop, route_to

_HEAD = "# For ansible and ansible-playbook: -i THIS_FILE. Export it again when the machines are made anew.\n"
_PASSWORDS = "# Passwords are left out. Add --ask-pass or --ask-become-pass.\n"
_VARIABLES = "# The Ansible inventory's own variables are left out. Name that inventory too, with another -i, first.\n"
_CHILDREN = {"nodes": ("control_planes", "workers"), "control_planes": ("first_control_plane", "other_control_planes")}


class _TextDumper(yaml.SafeDumper):
    """To Ansible, braces in a value would be a template."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


_TextDumper.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar("!unsafe" if has_template(text) else "tag:yaml.org,2002:str", text),
)


def ansible_inventory(inventory: Inventory) -> str:
    if unknown := [host for host in inventory.hosts if not host.address or host.obstacles]:
        reasons = (why for host in unknown for why in host.obstacles.values() or [host.absent or _not_started(host)])
        raise InputError("\n".join(dict.fromkeys(reasons)), [host.name for host in unknown])
    workspace = Workspace.of(inventory)
    workspace.directory.mkdir(mode=0o700, parents=True, exist_ok=True)  # ssh adds new host keys there.
    groups: dict[str, dict[str, Any]] = {
        name: {"hosts": dict.fromkeys(members)} for name, members in inventory.groups().items() if name != "ungrouped"
    }
    for parent, children in _CHILDREN.items():
        groups[parent]["children"] = dict.fromkeys(children)
    hosts = {host.name: _login(host, workspace.known_hosts) | host.vars for host in inventory.hosts}
    groups["all"] = {"hosts": hosts, "vars": inventory.vars}
    has_passwords = any(host.password or host.sudo_password for host in inventory.hosts)
    remarks = _HEAD + (_PASSWORDS if has_passwords else "") + (_VARIABLES if inventory.ansible else "")
    return remarks + yaml.dump(groups, Dumper=_TextDumper, sort_keys=False, width=10**6)


def _not_started(host: Host) -> str:
    return f"{host.name} has no address yet. Start the machines first."


def _login(host: Host, own_known_hosts: Path) -> dict[str, Any]:
    route = route_to(host)
    last, arguments = route[-1], _arguments(route, own_known_hosts)
    login = {"ansible_host": last.address, "ansible_port": last.port, "ansible_user": last.user}
    key = {"ansible_ssh_private_key_file": str(last.keys[0].absolute())} if last.keys else {}
    return {**login, **key, "ansible_ssh_common_args": shlex.join(arguments)}


def _arguments(route: list[SshHop], own_known_hosts: Path) -> list[str]:
    """ssh's, for the last hop. -J would not take a jump host's own key or known hosts."""
    *jumps, hop = route
    files = (own_known_hosts, *(hop.known_hosts or [Path.home() / ".ssh" / "known_hosts"]))
    options = {
        "UserKnownHostsFile": " ".join(map(_for_ssh, files)),
        "StrictHostKeyChecking": "yes" if hop.strict else "accept-new",
        "HostKeyAlias": hop.known_as,
        "IdentitiesOnly": None if hop.any_agent_key else "yes",
        "ProxyCommand": hop.proxy_command,
    }
    if jumps:
        jump = jumps[-1]
        login = ["-l", jump.user, "-p", str(jump.port), "-W", f"[{hop.address}]:{hop.port}", jump.address]
        options["ProxyCommand"] = shlex.join(["ssh", *_arguments(jumps, own_known_hosts), *login]).replace("%", "%%")
    settings = [*(f"{name}={value}" for name, value in options.items() if value)]
    settings += [f"IdentityFile={_for_ssh(key)}" for key in hop.keys]
    return [word for setting in settings for word in ("-o", setting)]


def _for_ssh(path: Path) -> str:
    return '"{}"'.format(path.absolute().as_posix().replace("%", "%%"))
