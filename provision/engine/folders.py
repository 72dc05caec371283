"""Where a playbook's files are looked for, on this computer."""

import glob
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from provision.engine.templates import NeedsAnsible, render_file
from provision.files.jinja_filters import dict2items, flatten, plain
from provision.files.text import read_text


class NoSuchFile(ValueError):
    """An earlier task may yet make it."""


@dataclass(frozen=True)
class Folders:
    playbook: Path = Path()
    own: Path = Path()
    """That of the file which has the task."""
    role: Path | None = None

    def search_path(self, kind: str) -> list[Path]:
        """`kind` is a role's folder for such files: files, templates, vars or tasks."""
        in_role = (self.role / kind, self.role) if self.role else ()
        return list(dict.fromkeys((*in_role, self.own, self.own / kind, self.playbook, self.playbook / kind)))

    def find(self, kind: str, name: str) -> Path:
        paths = dict.fromkeys(folder / os.path.expanduser(name) for folder in self.search_path(kind))  # noqa: PTH111
        if found := next(filter(os.path.exists, paths), None):
            return found
        raise NoSuchFile(f"there is no file {' or '.join(map(str, paths))}")

    def query(self, variables: Mapping[str, Any], plugin: str, *given: Any, **options: Any) -> list[Any]:
        """One of Ansible's lookups, which `with_items` and its kin are too."""
        terms = plain(given)
        match plugin.removeprefix("ansible.builtin."), sorted(options):
            case "items", []:
                return flatten(terms, 1, skip_nulls=False)
            case "list", []:
                return list(terms)
            case "dict", []:
                return [item for term in terms for item in dict2items(term)]
            case "env", [] | ["default"]:
                return [os.environ.get(term, options.get("default", "")) for term in terms]
            case "file", []:
                return [read_text(self.find("files", term)).rstrip() for term in terms]
            case "fileglob", []:
                return [path for term in terms for path in self._matching(term)]
            case "template", []:
                folders = self.search_path("templates")
                return [render_file(self.find("templates", term), variables, folders) for term in terms]
        raise NeedsAnsible(f"it needs Ansible's {plugin} lookup{' with ' if options else ''}{', '.join(options)}")

    def lookup(self, variables: Mapping[str, Any], *given: Any, wantlist: bool = False, **options: Any) -> Any:
        found = self.query(variables, *given, **options)
        if wantlist or not found:
            return found
        return found[0] if len(found) == 1 else ",".join(map(str, found))

    def _matching(self, pattern: str) -> list[str]:
        for folder in self.search_path("files"):
            paths = (folder / name for name in glob.glob(os.path.expanduser(pattern), root_dir=folder))  # noqa: PTH111, PTH207
            if files := sorted(str(path) for path in paths if path.is_file()):
                return files
        return []
