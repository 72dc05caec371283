"""The link by which a node's pods reach other nodes."""

import re

from provision.model.host_facts import HostFacts, Link
from provision.model.paths import CNI_CONFIGS

TUNNELS = ("flannel.1", "vxlan.calico", "tunl0")


def pod_path(host: HostFacts) -> Link | None:
    """The tunnel, or else the pods' bridge. Other nodes reach its address the way that they reach the pods."""
    return next((link for name in (*TUNNELS, "cni0") if (link := host.links.get(name)) and link.addresses), None)


def pod_mtu(host: HostFacts, path: Link) -> int:
    """A bridge with no pod on it falls back to 1500, whatever its pods would get."""
    settings = (text for name, text in sorted(host.files.items()) if name.startswith((CNI_CONFIGS, "/run/flannel")))
    configured = re.search(r'(?:"mtu": *|FLANNEL_MTU=)(\d+)', "".join(settings))
    return int(configured[1]) if configured and not path.up else path.mtu
