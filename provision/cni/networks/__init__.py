"""The table of pod networks. Each is one module here, and is found by itself."""

from provision.cni.base import PodNetwork
from provision.files.package import table_of

DEFAULT_CNI = "calico"
NETWORKS = table_of(__name__, PodNetwork, lambda network: network.name)
INSTALLABLE = tuple(name for name, network in NETWORKS.items() if network.can_install)
ON_A_BRIDGE = tuple(name for name, network in NETWORKS.items() if network.uses_bridge)
TUNNELS = {link: tunnel for name in INSTALLABLE for link, tunnel in NETWORKS[name].tunnels.items()}


def pod_network(name: str) -> PodNetwork:
    """Look a network up by name. "none", "custom" and unknown names get an empty one."""
    return NETWORKS.get(name) or PodNetwork(name)
