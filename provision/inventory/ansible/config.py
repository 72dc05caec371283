"""The login defaults of ansible.cfg, as the variables that would override them."""

import configparser
import os
from pathlib import Path

from provision.inventory.ansible.tree import Variable, Variables
from provision.inventory.text_file import read_text
from provision.model.errors import InputError

_VARIABLES = {
    ("defaults", "remote_user"): "ansible_user",
    ("defaults", "remote_port"): "ansible_port",
    ("defaults", "private_key_file"): "ansible_private_key_file",
    ("ssh_connection", "ssh_args"): "ansible_ssh_args",
    ("ssh_connection", "ssh_common_args"): "ansible_ssh_common_args",
}


def read_defaults(inventory_folder: Path) -> Variables:
    places = (Path(os.environ.get("ANSIBLE_CONFIG", "")), Path("ansible.cfg"), inventory_folder / "ansible.cfg")
    if not (path := next((place for place in places if place.is_file()), None)):
        return {}
    if os.name == "posix" and path.absolute().parent.stat().st_mode & 0o002 and path != places[0]:
        return {}  # Anybody could have put it there, so Ansible ignores it too.
    config = configparser.ConfigParser(inline_comment_prefixes=(";",), interpolation=None, strict=False)
    try:
        config.read_string(read_text(path))
    except configparser.ParsingError as error:
        line = getattr(error, "lineno", None) or error.errors[0][0]
        raise InputError(f"{path}, line {line}: expected [section], then key = value.") from None
    found = {name: config.get(*place, fallback="") for place, name in _VARIABLES.items()}
    return {name: Variable(text, str(path)) for name, text in found.items() if text}
