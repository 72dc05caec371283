"""The charts' part in a run: compare them with the releases, and see what removing one would lose."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from provision.decide.charts import wanted_release, with_facts
from provision.decide.cluster import Decision
from provision.facts.releases import is_whole, objects_in, observe_releases
from provision.files.charts import read_values
from provision.lab.session import Session
from provision.model.charts import OWNER_LABEL, Charts, ChartSettings, InstalledRelease, ReleaseOwner, WantedRelease
from provision.model.documents import Document, dig
from provision.model.errors import InputError
from provision.model.result import Note
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec
from provision.remote.shell import Shell
from provision.tasks.cluster.helm import has_helm, rendering

_HOLD_DATA = ("PersistentVolumeClaim", "CustomResourceDefinition", "Namespace")


def with_charts(session: Session, snapshot: Snapshot, decision: Decision, *, retire: bool) -> Decision:
    inventory, cluster, shell = session.inventory, decision.cluster, session.observer.kubectl.shell
    lead, notes = cluster.first_control_plane, list[Note]()
    is_worth_asking = snapshot.cluster and (
        inventory.uses_helm or any(one.release for one in snapshot.cluster.workloads)
    )
    found = observe_releases(shell) if is_worth_asking else {}
    listed: list[tuple[ChartSettings, ReleaseOwner]] = [(chart, "charts") for chart in inventory.charts or ()]
    if listed and (obstacle := _obstacle(cluster, snapshot)):
        notes.append(Note(f"Not installing {', '.join(c.name for c, _ in listed)} in this run: {obstacle}.", True))
        listed, retire = [], False
    if (network := inventory.network_chart) and (snapshot.cluster or lead.joining):
        if any((chart.namespace, chart.name) == (network.namespace, network.name) for chart, _ in listed):
            raise InputError(f"{network.name} is the pod network, and is in `charts` too. Take it off that list.")
        listed.insert(0, (network, "cni"))

    def decided(chart: ChartSettings, owner: ReleaseOwner) -> WantedRelease:
        values, installed = with_facts(read_values(chart), lambda: cluster.facts_for_users), found.get(_key(chart))
        wanted = wanted_release(
            chart,
            owner,
            values,
            installed,
            lambda release: not lead.joining and is_whole(shell, release),
            inventory.download_settings,
        )
        return replace(wanted, installed=None) if lead.joining else wanted  # A rebuild keeps only the version.

    wanted = tuple(decided(*entry) for entry in listed)
    staying = {_key(chart) for chart, _ in listed}
    unlisted = [r for key, r in found.items() if key not in staying and r.labels.get(OWNER_LABEL) == "charts"]
    if unlisted and retire and inventory.charts is None:
        names = ", ".join(release.name for release in unlisted)
        fate = f"the new cluster will not have {names}" if lead.joining else f"the cluster keeps {names}"
        notes.append(Note(f"With no `charts` key, {fate}." + ("" if lead.joining else " `charts: []` removes them.")))
    retired = tuple(unlisted) if retire and inventory.charts is not None and not lead.joining else ()
    if inventory.uses_helm:
        charts = Charts(wanted, retired, _Renderer(shell, cluster), not has_helm(snapshot.hosts[lead.host]))
        cluster = replace(cluster, charts=charts)
    losses = (*decision.losses, *(_questions(wanted, retired) if retire else ()))
    return replace(decision, cluster=cluster, notes=(*decision.notes, *notes), losses=losses)


def _key(chart: ChartSettings) -> tuple[str, str]:
    return chart.namespace, chart.name


def _obstacle(cluster: ClusterSpec, snapshot: Snapshot) -> str | None:
    if cluster.cni == "none":
        return "charts need a pod network. For a chart that is the pod network, use cluster.cni.chart"
    if not (snapshot.cluster or cluster.first_control_plane.joining):
        return "the API server cannot say what the cluster has already"
    return None


def _questions(wanted: Sequence[WantedRelease], retired: Sequence[InstalledRelease]) -> Iterator[str]:
    for release in (one.installed for one in wanted if one.installed and OWNER_LABEL not in one.installed.labels):
        yield (
            f"The release {release.name} in the namespace {release.namespace} was not installed by provision. "
            "The inventory's chart and values replace its own."
        )
    for release in retired:
        going = (i for i in release.objects if dig(i, "metadata", "annotations", "helm.sh/resource-policy") != "keep")
        data = ", ".join(f"{i['kind']} {i['metadata']['name']}" for i in going if i["kind"] in _HOLD_DATA)
        yield f"{release.name} is no longer in `charts`, so it is removed from the namespace {release.namespace}." + (
            f" With it goes all that is in its {data}." if data else ""
        )


@dataclass
class _Renderer:
    """Every node asks what a chart holds, and the control plane works that out once."""

    shell: Shell
    cluster: ClusterSpec
    _rendered: dict[tuple[str, str], Sequence[Document]] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __call__(self, release: WantedRelease) -> Sequence[Document]:
        if not release.archive:
            return release.installed.objects if release.installed else ()
        with self._lock:
            if (key := _key(release.settings)) not in self._rendered:
                script, stdin = rendering(release, self.cluster.kubernetes)
                output = self.shell.run(script, stdin, check=False, log_as=f"render the chart of {key[1]}")
                if not output.ok:  # Its installation says why. Some charts render only against a real cluster.
                    return ()
                self._rendered[key] = objects_in(output.text, release.settings.namespace)
            return self._rendered[key]
