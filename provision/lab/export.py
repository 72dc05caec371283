"""The way to the lab's machines, for other programs: an inventory for Ansible, and a config file for ssh."""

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


def ssh_config(inventory: Inventory) -> str:
    """Each host also has a name with the lab's, which tells it from the cp1 of another lab."""
    known_hosts = _prepared_workspace(inventory).known_hosts
    blocks = ["# For ssh -F THIS_FILE, or for an Include line at the top of ~/.ssh/config.\n"]
    for host in inventory.hosts:
        *jumps, last = route_to(host)
        full_name = f"{host.name}.{inventory.cluster.name}"
        stops = [(f"jump{number}.{full_name}", hop) for number, hop in enumerate(jumps, 1)]
        through: list[tuple[str, str]] = []
        for names, hop in (*stops, (f"{host.name} {full_name}", last)):
            login = [("HostName", hop.address), ("Port", str(hop.port)), ("User", f'"{hop.user}"')]
            lines = (f"  {name} {value}\n" for name, value in (*login, *through, *_options(hop, known_hosts)))
            blocks.append(f"Host {names}\n{''.join(lines)}")
            through = [("ProxyJump", names)]
    return "\n".join(blocks)


def _prepared_workspace(inventory: Inventory) -> Workspace:
    if unknown := [host for host in inventory.hosts if not host.address or host.obstacles]:
        reasons = (why for host in unknown for why in host.obstacles.values() or [host.absent or _not_started(host)])
        raise InputError("\n".join(dict.fromkeys(reasons)), [host.name for host in unknown])
    workspace = Workspace.of(inventory)
    workspace.directory.mkdir(mode=0o700, parents=True, exist_ok=True)  # ssh adds new host keys there.
    return workspace


def ansible_inventory(inventory: Inventory) -> str:
    workspace = _prepared_workspace(inventory)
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
    options = _options(hop, own_known_hosts)
    if jumps:
        jump = jumps[-1]
        login = ["-l", jump.user, "-p", str(jump.port), "-W", f"[{hop.address}]:{hop.port}", jump.address]
        command = shlex.join(["ssh", *_arguments(jumps, own_known_hosts), *login])
        options.append(("ProxyCommand", command.replace("%", "%%")))
    return [word for name, value in options for word in ("-o", f"{name}={value}")]


def _options(hop: SshHop, own_known_hosts: Path) -> list[tuple[str, str]]:
    files = (own_known_hosts, *(hop.known_hosts or [Path.home() / ".ssh" / "known_hosts"]))
    options = {
        "UserKnownHostsFile": " ".join(map(_for_ssh, files)),
        "StrictHostKeyChecking": "yes" if hop.strict else "accept-new",
        "HostKeyAlias": hop.known_as,
        "IdentitiesOnly": None if hop.any_agent_key else "yes",
        "ProxyCommand": hop.proxy_command and hop.proxy_command.replace("%", "%%"),
    }
    keys = [("IdentityFile", _for_ssh(key)) for key in hop.keys]
    return [*((name, value) for name, value in options.items() if value), *keys]


def _for_ssh(path: Path) -> str:
    return '"{}"'.format(path.absolute().as_posix().replace("%", "%%"))
