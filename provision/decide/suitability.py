"""Refuse, before connecting, an inventory that is known not to work."""

from provision.decide.endpoint import ENDPOINT_OVERRIDE
from provision.model.documents import dig
from provision.model.errors import InputError
from provision.model.inventory import Inventory

# What the inventory's own keys decide. An override would slip past the checks that they get.
_DECIDED = {
    "ClusterConfiguration.kubernetesVersion": "cluster.kubernetes",
    "ClusterConfiguration.networking.podSubnet": "cluster.pod_cidr",
    "ClusterConfiguration.networking.serviceSubnet": "cluster.service_cidr",
    "InitConfiguration.localAPIEndpoint.advertiseAddress": "the host's node_ip",
    "JoinConfiguration.controlPlane": "the hosts under control_planes",
    "InitConfiguration.nodeRegistration.name": "the host's name",
    "JoinConfiguration.nodeRegistration.name": "the host's name",
}


def check_inventory(inventory: Inventory) -> None:
    """What can be refused without connecting."""
    if inventory.all_obstacles:
        raise InputError("\n".join(inventory.all_obstacles), [host.name for host in inventory.hosts if host.obstacles])
    if not inventory.has_roles:
        raise InputError("This needs an inventory, which says what each host is for.")
    if len(balancers := [host.name for host in inventory.load_balancers]) > 1:
        raise InputError(
            f"provision sets up one load balancer, and the inventory has {', '.join(balancers)}. If they share a "
            "virtual address already, give that as cluster.endpoint and leave them out.",
            balancers,
        )
    if (balancers or inventory.cluster.endpoint) and dig(inventory.kubeadm, *ENDPOINT_OVERRIDE):
        raise InputError(f"kubeadm.{'.'.join(ENDPOINT_OVERRIDE)} is set too. Give the address as cluster.endpoint.")
    for path, key in _DECIDED.items():
        if dig(inventory.kubeadm, *path.split(".")) is not None:
            raise InputError(f"kubeadm.{path} cannot be overridden. Set {key} instead.")
