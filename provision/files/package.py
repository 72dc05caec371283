"""What comes with the package: playbooks, shell scripts, and the modules that fill its tables."""

import shlex
from collections.abc import Callable
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from pkgutil import walk_packages
from typing import TypeVar

Defined = TypeVar("Defined")


def shipped(name: str, in_a_wheel: str | None = None) -> Path:
    package = Path(str(files("provision")))
    installed = package / (in_a_wheel or name)
    return installed if installed.exists() else package.parent / name  # The second is a checkout.


def script_in(package: str, *names: str, **settings: str) -> str:
    """Scripts that are kept in a package, after the shell variables that they read."""
    texts = (files(f"provision.{package}").joinpath(name).read_text(encoding="utf-8") for name in names)
    return "\n".join([*(f"{key}={shlex.quote(value)}" for key, value in settings.items()), *texts])


def table_of(package: str, kind: type[Defined], key: Callable[[Defined], str]) -> dict[str, Defined]:
    """The values of that kind in all of a package's modules, so that adding one takes only a new file."""
    table: dict[str, Defined] = {}
    for module in walk_packages(import_module(package).__path__, f"{package}."):
        for value in vars(import_module(module.name)).values():
            if isinstance(value, kind) and table.setdefault(key(value), value) is not value:
                raise ValueError(f"{module.name} defines {key(value)}, which {package} has already")
    return table
