"""The files that make up an Ansible inventory, and whose variables win."""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from provision.files.text import read_settings
from provision.files.yaml_file import read_yaml
from provision.inventory.ansible.config import config_for, inventories_of
from provision.inventory.ansible.ini_format import read_ini
from provision.inventory.ansible.tree import Tree, Variable, Variables
from provision.inventory.ansible.yaml_format import SAVE_IT, TAGS, read_groups, read_variables
from provision.model.errors import InputError

_YAML = (".yml", ".yaml", ".json")
_NOT_SOURCES = re.compile(
    r"\..*|group_vars|host_vars|vars_plugins|.*(~|\.(py[co]|swp|bak|rpm|md|txt|rst|orig|cfg|retry))"
    r"|credentials|artifacts|patches"  # kubespray keeps these beside its inventory.
)
_VAULT = "$ANSIBLE_VAULT"


def is_ansible(path: Path) -> bool:
    if not path.is_file():  # A pipe can be read only once, so it is taken to be our own format.
        return path.is_dir()
    if read_settings(path).startswith(_VAULT) or _is_ini(path):
        return True
    data = read_yaml(path, typed_under=(), tags=TAGS).data
    groups = {key: body for key, body in data.items() if key != "vars"} if isinstance(data, dict) else {}
    return bool({"all", "plugin"} & set(groups)) or any(
        isinstance(body, dict) and {"hosts", "children"} & set(body) for body in groups.values()
    )


def _is_ini(path: Path) -> bool:
    """By its first line, since inventories often have no extension."""
    first = next((line for line in map(str.strip, read_settings(path).splitlines()) if line and line[0] != "#"), "")
    if first.startswith(("[", ";")):
        return True
    return path.suffix.lower() not in _YAML and not re.match(r"---|%YAML|\{|[^\s=]+\s*:(\s|$)|$", first)


@dataclass
class Sources:
    folder: Path
    """Of the path that was given."""
    inventory_folders: list[Path]
    project: Path | None
    """The folder of the ansible.cfg in use, taken for that of the playbooks."""
    defaults: Variables
    tree: Tree = field(default_factory=Tree)
    vaults: list[Path] = field(default_factory=list)
    """The files of variables that were met and are encrypted as a whole."""
    _read: dict[tuple[Path, str], Variables] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Sources":
        config, inventories = config_for(path), inventories_of(path)
        project, defaults = (config.path.parent, config.defaults) if config else (None, {})
        sources = cls(_folder_of(path), [_folder_of(inventory) for inventory in inventories], project, defaults)
        for file in (file for inventory in inventories for file in _inventory_files(inventory)):
            text = read_settings(file)
            if text.startswith(_VAULT):
                raise InputError(f"{file}, line 1: it is encrypted with ansible-vault, which provision cannot read.")
            if text.startswith("#!") and file.suffix not in _YAML:
                raise InputError(f"{file}, line 1: this is a script, and provision does not run it. {SAVE_IT}")
            (read_ini if _is_ini(file) else read_groups)(file, sources.tree)
        return sources

    def variables(self, host: str) -> Mapping[str, Variable]:
        groups = self.tree.groups_of(host)
        folders = {folder.resolve(): folder for folder in (*self.inventory_folders, self.project) if folder}.values()
        layers = [
            self.defaults,
            *(self.tree.groups[group].variables for group in ("all", *groups)),
            *(self._beside(folder / "group_vars", "all") for folder in folders),
            *(self._beside(folder / "group_vars", group) for folder in folders for group in groups),
            self.tree.hosts[host],
            *(self._beside(folder / "host_vars", host) for folder in folders),
        ]
        return ChainMap(*filter(None, reversed(layers)))  # A copy for each host would multiply them.

    def _beside(self, folder: Path, name: str) -> Variables:
        if (folder, name) not in self._read:
            found = self._read[folder, name] = {}
            spellings = {path.name: path for path in _listed(folder)}
            first = next((spellings[name + end] for end in ("", *_YAML) if name + end in spellings), None)
            for file in variable_files(first) if first else ():
                if read_settings(file).startswith(_VAULT):
                    self.vaults.append(file)
                else:
                    found |= read_variables(file)
        return self._read[folder, name]


def _folder_of(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def _inventory_files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for child in _listed(path):
        if not _NOT_SOURCES.fullmatch(child.name):
            yield from _inventory_files(child)


def variable_files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    for child in _listed(path):
        has_right_end = not child.suffix or (child.suffix in _YAML and child.is_file())
        if has_right_end and not child.name.startswith(".") and not child.name.endswith("~"):
            yield from variable_files(child)


def _listed(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir(), key=lambda path: path.name) if folder.is_dir() else []
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}.") from None
