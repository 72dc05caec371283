"""Ansible's YAML syntax, for inventories and for files of variables."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from provision.files.yaml_file import Place, Tags, YamlFile, read_yaml, suggestion
from provision.inventory.ansible.patterns import expand
from provision.inventory.ansible.tree import Tree, Variable, Variables

SAVE_IT = "Save its hosts with `ansible-inventory -i FILE --list --yaml`, and use that."
_SECTIONS = ("hosts", "children", "vars")


@dataclass(frozen=True)
class Vaulted:
    """A value that only ansible-vault can read."""


class Verbatim(str):
    """Text that is not a template, whatever it looks like."""


TAGS: Tags = {"!vault": lambda _: Vaulted(), "!vault-encrypted": lambda _: Vaulted(), "!unsafe": Verbatim}


def read_groups(path: Path, tree: Tree) -> None:
    file = read_yaml(path, typed_under=None, tags=TAGS)
    groups = _mapping(file, file.data, ())
    if isinstance(groups.get("plugin"), str):
        raise file.error(("plugin",), f"this is a dynamic inventory. {SAVE_IT}")
    for name, body in groups.items():
        _group(file, tree, name, body, (name,))


def read_variables(path: Path) -> Variables:
    # These files mostly hold other tools' settings, where a repeated key is not ours to refuse.
    file = read_yaml(path, typed_under=None, tags=TAGS, last_wins=True)
    return variables_at(file, file.data, ())


def _group(file: YamlFile, tree: Tree, name: str, body: Any, place: Place) -> None:
    tree.group(name, file.origin(place))
    for section, content in _mapping(file, body, place).items():
        here = (*place, section)
        if section not in _SECTIONS:
            hint = suggestion(section, _SECTIONS) or " A group has hosts, children and vars."
            raise file.error(here, f"unknown key {section} in the group {name}.{hint}")
        entries = _mapping(file, {content: None} if isinstance(content, str) else content, here)
        for key, value in entries.items():
            origin = file.origin((*here, key))
            if section == "vars":
                tree.set_variable(name, key, Variable(value, origin))
            elif section == "children":
                _group(file, tree, key, value, (*here, key))
                tree.add_child(name, key, origin)
            else:
                hosts, port = expand(key, origin)
                for host in hosts:
                    tree.add_host(name, host, port, variables_at(file, value, (*here, key)), origin)


def variables_at(file: YamlFile, data: Any, place: Place) -> Variables:
    return {key: Variable(value, file.origin((*place, key))) for key, value in _mapping(file, data, place).items()}


def _mapping(file: YamlFile, data: Any, place: Place) -> dict[str, Any]:
    if data and not isinstance(data, dict):
        found = ", not a list" if isinstance(data, list) else ""
        raise file.error(place, f"expected keys and values here (key: value){found}")
    return data or {}
