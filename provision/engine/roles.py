"""A role's folders."""

import os
from pathlib import Path

from provision.engine.folders import Folders
from provision.engine.steps import PlayRole
from provision.inventory.ansible.config import config_for
from provision.inventory.ansible.sources import variable_files
from provision.inventory.ansible.tree import Variables
from provision.inventory.ansible.yaml_format import read_variables


def find_role(name: str, folders: Folders) -> Path:
    config = config_for(folders.playbook)
    places = [
        folders.playbook / "roles",
        *(Path(entry).expanduser() for entry in os.environ.get("ANSIBLE_ROLES_PATH", "").split(os.pathsep) if entry),
        *(config.roles if config else ()),
        Path.home() / ".ansible" / "roles",
        *([folders.role.parent] if folders.role else []),
        folders.playbook,
    ]
    if found := name and next(filter(os.path.isdir, (place / name for place in places)), None):
        return Path(found).resolve()
    raise ValueError(f"there is no role {name} in {', '.join(map(str, dict.fromkeys(places)))}")


def role_file(folder: Path, part: str, name: str = "main") -> Path | None:
    return next(
        filter(os.path.exists, (folder / part / f"{name}{end}" for end in (".yml", ".yaml", ".json", ""))), None
    )


def read_role(folder: Path) -> PlayRole:
    return PlayRole(folder, _variables(folder, "defaults"), _variables(folder, "vars"))


def _variables(folder: Path, part: str) -> Variables:
    files = variable_files(main) if (main := role_file(folder, part)) else ()
    return {name: variable for file in files for name, variable in read_variables(file).items()}
