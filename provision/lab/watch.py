"""Diagnose while a run waits, and when it fails."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from provision.baseline.compare import compare
from provision.decide.capacity import eviction_in
from provision.doctor.cause import Layer
from provision.doctor.diagnose import Diagnosis, diagnose
from provision.engine.reporter import Reporter
from provision.facts.examiner import Examiner
from provision.files.downloads import cached_copy
from provision.files.manifests import read_manifest
from provision.inventory.settings import Inventory
from provision.machines import provider_named
from provision.machines.owner import MachineOwner
from provision.model.errors import ClusterError, InputError, ProvisionError, TaskError
from provision.model.examination import Expectations
from provision.model.fields import file_name_in, is_url
from provision.remote.pace import Pace
from provision.verify.traffic import TRAFFIC_CHECKS

_FIRST_LOOK_SECONDS = 12  # A healthy cluster is mostly up by then, and pays nothing.
_SECONDS_BETWEEN_LOOKS = 20
_SECONDS_TO_CONFIRM = 2


@dataclass
class Watch:
    inventory: Inventory
    examiner: Examiner
    reporter: Reporter
    pace: Pace
    diagnosis: Diagnosis | None = None
    """What the run failed of."""
    _due: float = float("inf")
    _suspected: set[tuple[str, str]] = field(default_factory=set)
    _looking: threading.Lock = field(default_factory=threading.Lock)

    def look(self, up_to: Layer = Layer.WORKLOAD) -> None:
        """Call this often. It raises once two examinations in a row show a cause that waiting cannot cure."""
        with self._looking:  # Workers join at the same time, and one examination serves them all.
            if self.diagnosis is None and (started := self.pace.clock.monotonic()) >= self._due:
                permanent = _permanent(diagnose(self.examiner.examine()), up_to)
                seen = {(item.cause.code, one.host) for item in permanent.found for one in item.sightings}
                self.diagnosis = permanent if seen & self._suspected else None
                self._suspected = seen
                rest = self.pace.interval(_SECONDS_BETWEEN_LOOKS, started)
                self._due = self.pace.clock.monotonic() + (_SECONDS_TO_CONFIRM if seen else rest)
        if self.diagnosis:
            finding = self.diagnosis.findings[0]
            raise ClusterError(
                f"Waiting would not help: on {', '.join(finding.hosts)}, {finding.summary}.", finding.hosts
            )

    def deeper(self, diagnosis: Diagnosis) -> Diagnosis:
        """Where no rule is sure, compare the cluster with what kubeadm would make. That takes seconds."""
        examination = diagnosis.case.examination
        if not diagnosis.is_in_doubt:
            return diagnosis
        return diagnose(replace(examination, comparison=compare(self.examiner.fleet, examination, self.inventory)))

    @contextmanager
    def over_proof(self) -> Iterator[None]:
        self.begin()
        try:
            yield
        except ClusterError:
            with suppress(ProvisionError):
                traffic = tuple(check for check in self.reporter.result.checks if check.name in TRAFFIC_CHECKS)
                self.diagnosis = self.diagnosis or self.deeper(
                    diagnose(replace(self.examiner.examine(), traffic=traffic))
                )
                self.reporter.record(findings=self.diagnosis.findings)
            raise

    @contextmanager
    def over_build(self) -> Iterator[None]:
        """Half-way through a build much is missing by rights, so only permanent causes are told."""
        try:
            yield
        except (TaskError, ClusterError):
            with suppress(ProvisionError):
                self.diagnosis = self.diagnosis or _permanent(diagnose(self.examiner.examine()), Layer.WORKLOAD)
                self.reporter.record(findings=self.diagnosis.findings)
            raise

    @contextmanager
    def over_change(self, host: str) -> Iterator[None]:
        """kubeadm waits minutes for a control plane or a kubelet that will never come. This ends it sooner."""
        ended, reasons = threading.Event(), []

        def keep_looking() -> None:
            with suppress(ProvisionError):
                try:
                    while not ended.wait(1):
                        self.look(Layer.API)
                except ClusterError as error:
                    reasons.append(error)
                    self.examiner.fleet[host].run("pkill -f '^kubeadm [a-z]* --config /etc/provision/'", check=False)

        self.begin()
        threading.Thread(target=keep_looking, daemon=True).start()
        try:
            yield
        except TaskError:
            if reasons:
                raise reasons[0] from None
            raise
        finally:
            ended.set()

    def begin(self) -> None:
        self.diagnosis, self._suspected, self._due = None, set(), self.pace.clock.monotonic() + _FIRST_LOOK_SECONDS


def _permanent(diagnosis: Diagnosis, up_to: Layer) -> Diagnosis:
    found = [item for item in diagnosis.known_errors if item.cause.permanent and item.cause.layer <= up_to]
    return replace(diagnosis, found=found)


def expectations(inventory: Inventory) -> Expectations:
    cni, kinds = inventory.cluster.cni, {}
    for source in filter(None, (cni.manifest if cni else None, *inventory.manifests)):
        with suppress(InputError):  # A diagnosis downloads nothing.
            manifest = read_manifest(str(cached_copy(source)) if is_url(source) else source)
            kinds[file_name_in(source)] = tuple(
                dict.fromkeys(f"{item['apiVersion']} {item['kind']}" for item in manifest.objects)
            )
    return Expectations(
        roles={host.name: host.role.value for host in inventory.hosts if inventory.has_roles},
        node_ips={host.name: str(host.node_ip) for host in inventory.hosts if host.node_ip},
        cni=cni.name if cni else None,
        manifest_kinds=kinds,
        kubernetes=inventory.cluster.kubernetes or inventory.default_kubernetes,
        eviction=eviction_in(inventory.kubeadm),
        runs_here=issubclass(provider_named(inventory.machines), MachineOwner),
    )
