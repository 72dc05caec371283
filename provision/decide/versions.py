"""Choose the Kubernetes version, for a new cluster or an upgrade."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import date

from provision.cni.networks import pod_network
from provision.model.errors import InputError
from provision.model.host_facts import HostFacts
from provision.model.hosts import Role
from provision.model.paths import DRAINED_LABEL, UNFINISHED_UPGRADE
from provision.model.records import UpgradeSettings
from provision.model.result import Note
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, NodeSpec
from provision.model.upstream import END_OF_LIFE, NEWEST_KUBERNETES, OLDEST_KUBERNETES, release_for
from provision.model.version import Version


def choose_version(
    wanted: Version | None, current: Version | None, installed: Version | None, default: Version, keep_newer: bool
) -> tuple[Version, list[Note]]:
    """`current` is the cluster's version, and `installed` that of the control plane's kubeadm."""
    if keep_newer and current and wanted and wanted.is_older_than(current):
        text = f"The cluster runs Kubernetes {current}, newer than the {wanted} asked for. It is never downgraded."
        return current, [Note(text, warning=True)]
    usable = [v for v in (current, installed) if v and not v.is_older_than(OLDEST_KUBERNETES)]
    return next((v for v in usable if wanted is None or wanted.accepts(v)), wanted or default), []


def version_remarks(version: Version, cni: str, today: date) -> Iterator[Note]:
    """For a version that is about to be installed."""
    minor, network = version.without_patch, pod_network(cni)
    if minor not in END_OF_LIFE:
        yield Note(f"Kubernetes {minor} is newer than {NEWEST_KUBERNETES}, the newest that provision knows.")
    elif END_OF_LIFE[minor] < today:
        yield Note(f"Kubernetes {minor} has had no security fixes since {END_OF_LIFE[minor]}, its end of life.")
    release = release_for(network.releases, version) if network.releases else None
    if release and (newest := release.newest_kubernetes) and newest.is_older_than(minor):
        yield Note(f"{network.title} {release.version} is tested only up to Kubernetes {newest}.", warning=True)


def unfinished_upgrade(lead: HostFacts) -> Version | None:
    marker = UpgradeSettings.read(lead.files.get(UNFINISHED_UPGRADE, ""))
    return Version.find(marker.kubernetes) if marker else None


def running_versions(snapshot: Snapshot) -> tuple[dict[str, Version], dict[str, Version]]:
    """Of the API servers, and of the kubelets."""
    planes = {name: host.kubernetes.control_plane for name, host in snapshot.hosts.items()}
    nodes = snapshot.cluster.nodes.values() if snapshot.cluster else ()
    return (
        {name: plane.version for name, plane in planes.items() if plane and plane.version},
        {node.name: node.kubelet for node in nodes if node.kubelet},
    )


def choose_target(
    wanted: Version | None, begun: Version | None, servers: Mapping[str, Version], kubelets: Mapping[str, Version]
) -> Version:
    """A minor that the control plane already runs means the patch that it runs."""
    if not servers:
        raise InputError("The API server's image does not say which version it is.")
    newest = max(servers.values(), key=_order)
    if not (wanted := wanted or begun):
        following = Version(newest.major, newest.minor + 1)
        raise InputError(f"The cluster runs {newest}. Say what to upgrade to: --kubernetes {following}")
    target = begun if begun and wanted.accepts(begun) else newest if wanted.accepts(newest) else wanted
    if begun and target.is_older_than(begun):
        raise InputError(f"The upgrade to {begun} is unfinished. Carry on with --kubernetes {begun}, not {wanted}.")
    if target.is_older_than(newest):
        raise InputError(
            f"The cluster runs Kubernetes {newest}, and kubeadm cannot downgrade it to {wanted}. "
            f"For a new cluster: provision up --rebuild --kubernetes {wanted}"
        )
    name, oldest = min([*servers.items(), *kubelets.items()], key=lambda item: _order(item[1]))
    if oldest.series < newest.series < target.series:
        raise InputError(f"{name} still runs {oldest}. First upgrade to {newest.without_patch}.", [name])
    if target.series > (newest.major, newest.minor + 1):
        raise InputError(
            f"The cluster runs Kubernetes {newest}, and kubeadm upgrades one minor at a time. "
            f"First upgrade to {Version(newest.major, newest.minor + 1)}."
        )
    return target


def check_replaceable(hosts: Iterable[HostFacts]) -> None:
    if names := [host.name for host in hosts if not host.has_replaceable_kubernetes]:
        raise InputError(
            f"On {', '.join(names)}, Kubernetes is not from packages. Upgrade it the way that it was installed.",
            names,
        )


def _order(version: Version) -> tuple[int, int, int]:
    return *version.series, version.patch or 0


def aimed_at(cluster: ClusterSpec, target: Version, snapshot: Snapshot) -> ClusterSpec:
    """A kubelet is replaced only after kubeadm has done its part on that node, so the cluster shows what is left."""
    servers, kubelets = running_versions(snapshot)

    def is_behind(node: NodeSpec) -> bool:
        seen = snapshot.cluster.nodes.get(node.name) if snapshot.cluster else None
        server = servers.get(node.host) if node.role is Role.CONTROL_PLANE else target
        kubelet = kubelets.get(node.name)
        return not seen or DRAINED_LABEL in seen.labels or server != target or kubelet != target

    nodes = tuple(replace(node, needs_upgrade=is_behind(node)) for node in cluster.nodes)
    return replace(cluster, kubernetes=target, suitable_kubernetes=target, nodes=nodes)
