"""What `start`, `exam`, `stop` and `test` share: judge the lab, set scenes on it, and clear them away."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from provision.addons import observe_addons
from provision.decide.existing import existing_cluster
from provision.engine.reporter import Reporter
from provision.exercises.format import Catalogue
from provision.exercises.needs import LabOffer
from provision.exercises.progress import ProgressFile, Sitting
from provision.lab.access import Access
from provision.lab.building import require_api
from provision.lab.exercises.scene import Scene
from provision.lab.exercises.way_back import WayBack
from provision.lab.session import Session
from provision.lab.status import look_at
from provision.lab.workspace import Workspace
from provision.model.errors import ClusterError, InputError, TaskError
from provision.model.upstream import NEWEST_IN_SANDBOX, NEWEST_KUBERNETES
from provision.model.version import Version


@dataclass(frozen=True)
class Stage:
    access: Access
    reporter: Reporter
    seconds: float
    """For each proof."""

    @property
    def progress(self) -> ProgressFile:
        return Workspace.of(self.access.inventory).progress

    @property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.access.inventory.path.absolute().parent)

    def scenes(self, sitting: Sitting) -> list[Scene]:
        return [Scene(self.access, self.catalogue.find(name), sitting) for name in sitting.ids]

    def way_back(self, sitting: Sitting) -> WayBack:
        return WayBack(self.access, *sitting.way_back)

    @contextmanager
    def session(self, **options: bool) -> Iterator[Session]:
        with self.access.joining(self.reporter, self.access.inventory.hosts, **options) as session:
            yield session if session.unreachable else session.with_lead()

    def refuse_if_taken(self) -> None:
        if sitting := self.progress.sitting:
            what = "An exam" if sitting.kind == "exam" else f"The exercise {sitting.ids[0]}"
            raise InputError(f"{what} is running. `{self.access.inventory.command('exercise stop')}` ends it.")

    def offer(self) -> LabOffer:
        """Of a lab that is healthy. On any other, nobody could tell the exercise from what was there."""
        with self.session(reads_only=True) as session:
            (snapshot, cluster), kubectl = require_api(session), session.observer.kubectl
            existing, inventory = existing_cluster(session.inventory, snapshot), session.inventory
            assert existing
            offer = LabOffer(
                snapshot.hosts,
                inventory.lead.name,
                existing,
                cluster,
                addons=observe_addons(kubectl).ours,
                apis=kubectl("api-versions").text.split(),
                namespaces=[item["metadata"]["name"] for item in kubectl.objects("namespaces")],
                has_containers=kubectl.shell.run("systemd-detect-virt --container", check=False).ok,
                newest_kubernetes=NEWEST_IN_SANDBOX if inventory.local_mirror else NEWEST_KUBERNETES,
            )
        if (status := look_at(self.access, self.reporter.muted())).state != "running":
            raise ClusterError(f"An exercise needs a lab that works. {status.advice}: {status.next_command}")
        return offer

    def set_scenes(self, sitting: Sitting) -> Sitting:
        """It is noted first, so that `stop` can clear what a run that was cut off has left."""
        scenes = self.scenes(sitting)
        self.progress.sit(sitting)
        if any(scene.exercise.about.needs.upgrade for scene in scenes):
            self._serve(Version.parse(sitting.lab["next_kubernetes"]))
        with self.session() as session:
            for scene in scenes:
                scene.set_up(session)
        self.progress.sit(begun := sitting.but(started=datetime.now(UTC)))
        return begun

    def undo(self, scenes: Sequence[Scene], prove: bool = True) -> None:
        with self.session() as session:
            for scene in reversed(scenes):
                scene.undo(session)
        with self.session() as session:  # With fresh facts: a node may have joined again.
            if prove:
                session.prove(self.seconds)
            for scene in scenes:
                scene.wait_until_gone(session)

    def go_back(self, sitting: Sitting) -> None:
        way_back = self.way_back(sitting)
        if way_back.kind == "save":  # It holds only the cluster, and the scene may reach beyond that.
            with suppress(TaskError, ClusterError, InputError):
                self.undo(self.scenes(sitting), prove=False)
        way_back.take(self.reporter, self.seconds)

    def _serve(self, version: Version) -> None:
        """The sandbox's mirror has only the versions that it was asked for."""
        inventory = self.access.inventory
        newer = inventory.model_copy(update={"cluster": inventory.cluster.model_copy(update={"kubernetes": version})})
        replace(self.access, inventory=newer).start_machines(self.reporter.muted())
