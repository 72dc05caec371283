"""Install the pod network from its manifest, and keep others from getting in its way."""

import shlex
from collections.abc import Iterator

from provision.cni.configs import PLACEHOLDER, PLACEHOLDER_TEXT, SET_ASIDE, cni_configs
from provision.cni.footprints import BRIDGE_PORT, unmanaged_links
from provision.cni.networks import INSTALLABLE, pod_network
from provision.engine.task import task
from provision.model.change import Change, Run, ensure_file, predict_file
from provision.model.host_facts import HostFacts
from provision.model.paths import RESET_CONFIG
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, NodeSpec
from provision.tasks.cluster.manifests import applying


@task
def apply_pod_network(cluster: ClusterSpec, snapshot: Snapshot) -> Iterator[Change]:
    """Nodes are NotReady, and CoreDNS is Pending, until there is a pod network."""
    if manifest := cluster.cni_manifest:
        yield applying(manifest.objects, f"apply {manifest.name}", cluster, snapshot, cluster.cni != "custom")


def set_aside_shadows(host: HostFacts, network: str | None = None) -> Iterator[Change]:
    """With a `network`, only that one's configs, wherever they sort."""
    for config in cni_configs(host):
        if (config.network == network if network else config.shadows) and not config.is_hidden:
            yield Change(
                f"mkdir -p {SET_ASIDE}\nmv --backup=numbered {shlex.quote(config.path)} {SET_ASIDE}/",
                f"set aside {config.path}",
                note=f"{host.name}: {config.path} would hide the pod network's config, so it is now in {SET_ASIDE}.",
                predict=predict_file(host, config.path, None),
            )


@task
def make_way_for_pod_network(host: HostFacts, cluster: ClusterSpec) -> Iterator[Change]:
    """The runtime uses whichever CNI config sorts first, even Podman's if the pod network's is not there yet."""
    configs = cni_configs(host)
    if host.kubernetes.joined and RESET_CONFIG in host.files:  # A reset lost power, and was not run again.
        yield Run("rm", "-f", RESET_CONFIG)
    if cluster.cni in INSTALLABLE and not (host.kubernetes.joined and any(config.owner for config in configs)):
        yield from set_aside_shadows(host)
        if any(not (config.owner or config.shadows) for config in configs):
            yield from ensure_file(host, PLACEHOLDER, PLACEHOLDER_TEXT)
    elif not host.kubernetes.joined:  # With an unknown pod network, only CRI-O's default config is safe to move aside.
        yield from set_aside_shadows(host, network="crio")


@task
def configure_network_manager(host: HostFacts) -> Iterator[Change]:
    """NetworkManager would take over the pod network's links, and drop their addresses and routes."""
    if host.service("NetworkManager").active or host.service("NetworkManager").enabled:
        patterns, users = unmanaged_links(host, BRIDGE_PORT)  # It would pull the pods' ends off their bridge.
        specs = [*(f"interface-name:{one}" for one in patterns), *(f"except:interface-name:={one}" for one in users)]
        devices = ";".join(specs)
        text = f"[device-provision]\nmatch-device={devices}\nmanaged=0\n"
        if changes := list(ensure_file(host, "/etc/NetworkManager/conf.d/provision.conf", text)):
            yield from changes
            yield Run("systemctl", "try-reload-or-restart", "NetworkManager")


@task
def bridge_network(
    host: HostFacts, node: NodeSpec, cluster: ClusterSpec, snapshot: Snapshot, name: str | None = None
) -> Iterator[Change]:
    """Pods sit on a bridge, and each node has a route to every other node's pods."""
    yield from pod_network(name or cluster.cni).set_up_node(host, node, cluster, snapshot)
