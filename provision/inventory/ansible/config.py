"""What ansible.cfg says of logins, and of where the inventory and the roles are."""

import configparser
import os
from dataclasses import dataclass
from pathlib import Path

from provision.files.text import read_settings
from provision.inventory.ansible.tree import Variable, Variables
from provision.model.errors import InputError

_VARIABLES = {
    ("defaults", "remote_user"): "ansible_user",
    ("defaults", "remote_port"): "ansible_port",
    ("defaults", "private_key_file"): "ansible_private_key_file",
    ("ssh_connection", "ssh_args"): "ansible_ssh_args",
    ("ssh_connection", "ssh_common_args"): "ansible_ssh_common_args",
}


@dataclass(frozen=True)
class Config:
    path: Path
    defaults: Variables
    """As the variables that would override them."""
    inventories: list[Path]
    roles: list[Path]


def config_for(inventory: Path) -> Config | None:
    """The one in use. A folder's own comes before that of the current folder."""
    if (named := Path(os.environ.get("ANSIBLE_CONFIG", ""))).is_file():
        return _read(named)
    return _config_in(inventory) or _config_in(Path()) or _config_in(inventory.parent)


def inventories_of(path: Path) -> list[Path]:
    """A project's folder stands for what its ansible.cfg names. Any other path stands for itself."""
    if not (config := _config_in(path)):
        return [path]
    if missing := [inventory for inventory in config.inventories if not inventory.exists()]:
        raise InputError(f"{config.path}: its inventory {missing[0]} does not exist.")
    return config.inventories or [path]


def _config_in(folder: Path) -> Config | None:
    if not (path := folder / "ansible.cfg").is_file():
        return None
    if os.name == "posix" and folder.stat().st_mode & 0o002:
        return None  # Anybody could have put it there, so Ansible ignores it too.
    return _read(path)


def _read(path: Path) -> Config:
    config = configparser.ConfigParser(inline_comment_prefixes=(";",), interpolation=None, strict=False)
    try:
        config.read_string(read_settings(path))
    except configparser.ParsingError as error:
        line = getattr(error, "lineno", None) or error.errors[0][0]
        raise InputError(f"{path}, line {line}: expected [section], then key = value.") from None
    found = {name: config.get(*place, fallback="") for place, name in _VARIABLES.items()}

    def paths(key: str, separator: str) -> list[Path]:
        listed = map(str.strip, os.path.expandvars(config.get("defaults", key, fallback="")).split(separator))
        return [path.parent / os.path.expanduser(entry) for entry in listed if entry]  # noqa: PTH111

    defaults = {name: Variable(text, str(path)) for name, text in found.items() if text}
    return Config(path, defaults, paths("inventory", ","), paths("roles_path", ":"))
