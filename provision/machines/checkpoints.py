"""Checkpoints: which copies of a provider's machines are whole, and what they are called."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from provision.files.text import write_private
from provision.machines.owner import MachineOwner
from provision.model.errors import BusyError, ProvisionError
from provision.model.fields import Name
from provision.model.records import Record


class Checkpoint(Record):
    name: Name
    copy_name: str
    """The provider's. It is new each time, so a checkpoint that is replaced stays until the new one is whole."""
    created: datetime
    machines: dict[str, str]
    """Each host's identity."""
    is_whole: bool = False
    is_being_put_back: bool = False
    """A rollback has begun and not ended, so the machines may be from different moments."""

    def has_its_machines(self, now: dict[str, str]) -> bool:
        return all(now.get(host, identity) == identity for host, identity in self.machines.items())


@dataclass(frozen=True)
class Checkpoints:
    owner: MachineOwner

    def usable(self) -> list[Checkpoint]:
        """Oldest first."""
        now = self.owner.identities()
        whole = [one for one in self._recorded() if one.is_whole and one.has_its_machines(now)]
        return sorted({one.name: one for one in whole}.values(), key=lambda one: one.created)

    def named(self, name: str) -> Checkpoint | None:
        return next((one for one in self.usable() if one.name == name), None)

    def unfinished_rollback(self) -> Checkpoint | None:
        return next((one for one in self.usable() if one.is_being_put_back), None)

    def make(self, name: str) -> None:
        copy_name, machines = f"provision-{name}-{secrets.token_hex(3)}", self.owner.identities()
        new = Checkpoint(name=name, copy_name=copy_name, created=datetime.now(UTC), machines=machines)
        with self._alone():
            self._sweep()
            self._write(new)
            try:
                self.owner.copy_machines(copy_name)
            except ProvisionError:
                with suppress(ProvisionError):
                    self._sweep()
                raise
            self._write(new, is_whole=True)
            self._sweep(replaced_by=new)

    def put_back(self, checkpoint: Checkpoint) -> None:
        with self._alone():
            self.owner.check_copy(checkpoint.copy_name)
            self._write(checkpoint, is_being_put_back=True)
            self.owner.put_back(checkpoint.copy_name)
            for one in (one for one in self._recorded() if one.is_being_put_back):
                self._write(one, is_being_put_back=False)

    def delete(self, name: str) -> None:
        with self._alone():
            for one in (one for one in self._recorded() if one.name == name):
                self._delete(one)

    def _sweep(self, replaced_by: Checkpoint | None = None) -> None:
        """What a killed run left half made, and the older checkpoints of a new one's name."""
        for one in self._recorded():
            is_replaced = replaced_by and one.name == replaced_by.name and one.copy_name != replaced_by.copy_name
            if is_replaced or not one.is_whole:
                self._delete(one)

    def _delete(self, checkpoint: Checkpoint) -> None:
        self._write(checkpoint, is_whole=False)
        self.owner.delete_copy(checkpoint.copy_name)
        self._file_of(checkpoint).unlink()

    def _recorded(self) -> list[Checkpoint]:
        read = (Checkpoint.read(file.read_text("utf-8")) for file in self.owner.checkpoint_folder.glob("*.json"))
        ours = (one for one in read if one and self.owner.answers_for(one.machines))
        return sorted(ours, key=lambda one: one.created)

    def _write(self, checkpoint: Checkpoint, **changed: bool) -> None:
        write_private(self._file_of(checkpoint), checkpoint.model_copy(update=changed).text.encode())

    def _file_of(self, checkpoint: Checkpoint) -> Path:
        return self.owner.checkpoint_folder / f"{checkpoint.copy_name}.json"

    @contextmanager
    def _alone(self) -> Iterator[None]:
        self.owner.checkpoint_folder.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.owner.checkpoint_folder / "lock", timeout=1):
                yield
        except Timeout:
            raise BusyError("Another run is working on this lab's checkpoints. Wait for it to end.") from None
