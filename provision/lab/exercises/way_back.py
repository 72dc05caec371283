"""What an exercise keeps before it changes anything: a checkpoint where the machines have them, or else a save."""

import secrets
from dataclasses import dataclass

from provision.engine.reporter import Reporter
from provision.lab import checkpointing, resetting, saves
from provision.lab.access import Access
from provision.lab.consent import Consent
from provision.machines import provider_of
from provision.machines.owner import MachineOwner
from provision.model.errors import InputError, ProvisionError
from provision.model.result import SaveKind

AGREED = Consent(True, None)


@dataclass(frozen=True)
class WayBack:
    access: Access
    kind: SaveKind
    name: str

    @classmethod
    def new(cls, access: Access) -> "WayBack":
        """Under a name that replaces none of the user's."""
        has_checkpoints = isinstance(provider_of(access.inventory, lambda _: None), MachineOwner)
        return cls(access, "checkpoint" if has_checkpoints else "save", f"exercise-{secrets.token_hex(3)}")

    @property
    def loss(self) -> str:
        what = "the machines" if self.kind == "checkpoint" else "the cluster"
        return f"This takes {what} of {self.access.inventory.title} back to the start. All that was done since is lost."

    def keep(self, reporter: Reporter, seconds: float) -> None:
        with reporter.step("Keep a way back"):
            if self.kind == "checkpoint":
                checkpointing.checkpoint(self.access, reporter.muted(), self.name, AGREED, seconds)
                return
            with self.access.joining(reporter.muted(), self.access.inventory.nodes) as session:
                session.with_lead().prove(seconds)
                resetting.save(session.with_lead(), self.name, AGREED)

    def take(self, reporter: Reporter, seconds: float) -> None:
        """It ends with a proof."""
        if self.kind == "checkpoint":
            checkpointing.rollback(self.access, reporter, self.name, AGREED, seconds)
            return
        with self.access.joining(reporter, self.access.inventory.hosts) as everyone:
            session = everyone.with_lead()
            restored, _ = resetting.restore(session, self.name, AGREED, save=True)
            session.fetch_kubeconfig(merge=False)
            session.prove(seconds, restored.cni)
            session.runner().run(session.plays("proven.yml"))

    def forget(self, reporter: Reporter) -> None:
        try:
            saves.delete(self.access, reporter.muted(), self.name, self.kind, AGREED)
        except InputError:  # The user has deleted it.
            pass
        except ProvisionError:
            reporter.note(f"The {self.kind} {self.name} is left. `provision saves delete` deletes it.", warning=True)
