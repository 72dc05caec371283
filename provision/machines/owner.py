"""A provider that makes its machines, and so can stop, start, destroy and copy them."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path

from provision.machines.provider import Provider
from provision.model.result import MachineState


class MachineOwner(Provider, ABC):
    """It touches only the hosts of the inventory, unless its machines can go only as a whole."""

    @property
    def creating_command(self) -> str:
        """What the user types to make the machines and build the cluster."""
        return self._inventory.command("up")

    @abstractmethod
    def states(self) -> dict[str, MachineState]:
        """By host."""

    @abstractmethod
    def start(self) -> None:
        """Until all answer SSH. One that does not exist is made, bare."""

    @abstractmethod
    def stop(self) -> None: ...

    def at_stake(self) -> list[str]:
        """The machines that `destroy` would delete."""
        return [name for name, state in self.states().items() if state != "not created"]

    @abstractmethod
    def destroy(self) -> None: ...

    @property
    @abstractmethod
    def checkpoint_folder(self) -> Path:
        """For the records of its checkpoints."""

    def identities(self) -> dict[str, str]:
        """Where a machine's copies go with it: for each host, text that changes when it is made anew."""
        return dict.fromkeys((host.name for host in self._inventory.hosts), "")

    def answers_for(self, hosts: Collection[str]) -> bool:
        """Whether a checkpoint of these hosts is this inventory's, and not another's that shares the folder."""
        return any(host.name in hosts for host in self._inventory.hosts)

    @abstractmethod
    def copy_machines(self, copy: str) -> None:
        """Keep the disks of all as they are at one moment, under that name. Those that ran, run afterwards too."""

    @abstractmethod
    def check_copy(self, copy: str) -> None:
        """Raises InputError if it could not be put back."""

    @abstractmethod
    def put_back(self, copy: str) -> None:
        """Whatever state the machines are in. It leaves them stopped."""

    @abstractmethod
    def delete_copy(self, copy: str) -> None:
        """As much of it as there is."""
