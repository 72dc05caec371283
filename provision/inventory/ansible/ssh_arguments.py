"""Arguments for the ssh command, as the settings of a host."""

import getopt
import re
import shlex
from typing import Any

from provision.inventory.ansible.templates import Unreadable
from provision.model.limits import LINE_LENGTH

_FLAGS = "46AaCgKkMnqTtvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:o:p:R:S:"
_AS_OPTION = {"-J": "proxyjump", "-i": "identityfile", "-l": "user", "-p": "port", "-F": "ssh_config"}
_AS_SETTING = {"proxyjump": "jump", "identityfile": "key", "user": "user", "port": "port", "ssh_config": "ssh_config"}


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
