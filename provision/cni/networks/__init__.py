"""The table of pod networks. Each is one module here, and is found by itself."""

from provision.cni.base import PodNetwork
from provision.files.package import defined_in

DEFAULT_CNI = "calico"
NETWORKS = {network.name: network for network in defined_in(__name__, PodNetwork)}
INSTALLABLE = tuple(name for name, network in NETWORKS.items() if network.can_install)
ON_A_BRIDGE = tuple(name for name, network in NETWORKS.items() if network.uses_bridge)
TUNNELS = {link: tunnel for name in INSTALLABLE for link, tunnel in NETWORKS[name].tunnels.items()}


def pod_network(name: str) -> PodNetwork:
    """Of "none", "custom" and the like, nothing is known."""
    return NETWORKS.get(name) or PodNetwork(name)
