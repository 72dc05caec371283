"""The inventory's `charts`, and a chart that is the pod network."""

from collections.abc import Iterator

from provision.engine.task import task
from provision.model.change import Change
from provision.model.charts import ReleaseOwner
from provision.model.host_facts import HostFacts
from provision.model.hosts import Role
from provision.model.spec import ClusterSpec, NodeSpec
from provision.tasks.cluster.helm import installing_helm, releasing, uninstalling


@task
def install_helm(host: HostFacts, node: NodeSpec, cluster: ClusterSpec) -> Iterator[Change]:
    """Helm installs charts: packages of manifests, which are filled in from your values."""
    if cluster.charts and node.role is Role.CONTROL_PLANE:
        yield from installing_helm(host, cluster.mirrors)


@task
def install_network_chart(cluster: ClusterSpec) -> Iterator[Change]:
    """Nodes are NotReady, and CoreDNS is Pending, until there is a pod network."""
    yield from _releases(cluster, "cni")


@task
def remove_charts(cluster: ClusterSpec) -> Iterator[Change]:
    """A chart that has left the inventory leaves the cluster."""
    for release in cluster.charts.retired if cluster.charts else ():
        yield uninstalling(release.name, release.namespace, cluster.first_control_plane.host, cluster.patience)


@task
def install_charts(cluster: ClusterSpec) -> Iterator[Change]:
    """Your charts, in the order given. Each runs before the next goes in."""
    yield from _releases(cluster, "charts")


def _releases(cluster: ClusterSpec, owner: ReleaseOwner) -> Iterator[Change]:
    for release in cluster.charts.wanted if cluster.charts else ():
        if release.owner == owner:
            yield from releasing(release, cluster.first_control_plane.host, cluster.patience)
