"""The link by which a node's pods reach other nodes."""

from provision.model.host_facts import HostFacts, Link

TUNNELS = ("flannel.1", "vxlan.calico", "tunl0")


def pod_path(host: HostFacts) -> Link | None:
    """The tunnel, or else the pods' bridge. Other nodes reach its address the way that they reach the pods."""
    return next((link for name in (*TUNNELS, "cni0") if (link := host.links.get(name)) and link.addresses), None)
