"""Gather a playbook's mistakes, so that one run lists them all."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ValidationError

from provision.engine.templates import NeedsAnsible
from provision.files.yaml_file import Model, Place, YamlFile, explanations
from provision.model.errors import InputError

HIDDEN = "(hidden by no_log)"
WAY_OUT = (
    "provision has only a part of what Ansible has. To run a playbook that needs more, use Ansible itself:\n"
    "  provision inventory INVENTORY --format ansible > hosts.yml\n"
    "  ansible-playbook -i hosts.yml PLAYBOOK"
)


@dataclass
class Problems:
    _lines: dict[str, None] = field(default_factory=dict)
    _needs_ansible: bool = False

    def add(self, origin: str, problem: str, needs_ansible: bool = False) -> None:
        self._lines[f"{origin}: {problem}" if origin else problem] = None
        self._needs_ansible |= needs_ansible

    def __len__(self) -> int:
        return len(self._lines)

    @contextmanager
    def collecting(self, origin: str = "") -> Iterator[None]:
        """Note the error that ends this part, and go on with the next."""
        try:
            yield
        except InputError as error:
            message = error.message.removesuffix(f"\n{WAY_OUT}")
            for line in message.splitlines():
                self.add("" if ", line " in line else origin, line, message != error.message)
        except ValueError as error:
            self.add(origin, str(error), isinstance(error, NeedsAnsible))

    def validated(self, file: YamlFile, place: Place, model: type[Model], data: dict[str, Any]) -> Model | None:
        """Without its bad keys, so that what it holds is checked too. None if it cannot do without them."""
        data = {key: value for key, value in data.items() if value is not None or key.startswith(("loop", "with_"))}
        context = {"folder": file.path.absolute().parent}
        try:
            return model.model_validate(data, context=context)
        except ValidationError as error:
            self.add_all(file, place, error, model)
            bad = {detail["loc"][0] for detail in error.errors()}
        try:
            return model.model_validate({key: data[key] for key in data.keys() - bad}, context=context)
        except ValidationError:
            return None

    def add_all(self, file: YamlFile, place: Place, error: ValidationError, model: type[BaseModel]) -> None:
        for detail, (where, problem) in zip(error.errors(), explanations(error, model), strict=True):
            self.add(file.origin((*place, *where)), problem, is_beyond_us(detail))

    def raise_any(self) -> None:
        def position(line: str) -> tuple[int, int]:
            file, number = found.groups() if (found := re.match(r"(.*?), line (\d+): ", line)) else ("", 0)
            return files.setdefault(file, len(files)), int(number)

        files: dict[str, int] = {}
        if lines := sorted(self._lines, key=position):
            raise InputError("\n".join([*lines, WAY_OUT] if self._needs_ansible else lines))


def is_beyond_us(detail: Any) -> bool:
    """For one of pydantic's errors."""
    is_unknown = detail["type"] in ("extra_forbidden", "literal_error")
    return is_unknown or isinstance(detail.get("ctx", {}).get("error"), NeedsAnsible)
