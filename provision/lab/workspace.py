"""What this computer keeps for one inventory: a kubeconfig, host keys, logs, and a student's progress."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from platformdirs import user_state_path

from provision.exercises.progress import ProgressFile
from provision.inventory.settings import Inventory
from provision.model.errors import InputError
from provision.remote.log import RunLog

_LOGS_KEPT = 100


@dataclass(frozen=True)
class Workspace:
    directory: Path

    @classmethod
    def of(cls, inventory: Inventory) -> "Workspace":
        # Many labs keep the default name, so the inventory's path tells them apart.
        tag = hashlib.sha256(os.fsencode(inventory.path.resolve())).hexdigest()[:6]
        return cls(user_state_path("provision", appauthor=False) / f"{inventory.cluster.name}-{tag}")

    @property
    def kubeconfig(self) -> Path:
        return self.directory / "kubeconfig"

    @property
    def known_hosts(self) -> Path:
        return self.directory / "known_hosts"

    @property
    def forwarded_kubeconfig(self) -> Path:
        return self.directory / "kubeconfig-forwarded"

    @property
    def progress(self) -> ProgressFile:
        return ProgressFile(self.directory / "exercises.json")

    def known_saves(self) -> list[str]:
        """As the nodes last showed them, for the Tab key."""
        return self._saves.read_text("utf-8").split() if self._saves.exists() else []

    def remember_saves(self, names: Iterable[str]) -> None:
        self._saves.write_text("\n".join(dict.fromkeys(names)), "utf-8")

    def forget_cluster(self) -> None:
        for file in (self.kubeconfig, self.forwarded_kubeconfig, self._saves):
            file.unlink(missing_ok=True)
        with suppress(InputError):
            if self.progress.sitting:  # Its scene has gone with the machines. The results stay.
                self.progress.sit(None)

    @property
    def _saves(self) -> Path:
        return self.directory / "saves"

    def new_log(self, command: str) -> RunLog:
        logs = self.directory / "logs"
        try:
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            logs.mkdir(exist_ok=True)
            for old in sorted(logs.glob("*.log"))[:-_LOGS_KEPT]:
                old.unlink(missing_ok=True)
            return RunLog(logs / f"{datetime.now():%Y%m%d-%H%M%S-%f}-{command}.log")
        except OSError as error:
            raise InputError(f"Cannot write a log in {logs}: {error.strerror}.") from None
