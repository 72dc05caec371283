"""The kubeconfig for this computer."""

from collections.abc import Iterable
from ipaddress import ip_address
from urllib.parse import urlsplit

import yaml

from provision.model.documents import Document
from provision.model.host_facts import Route
from provision.model.paths import ADMIN_CONF
from provision.remote.shell import Shell


def laptop_kubeconfig(control_plane: Shell, gate: Shell | None, name: str, routes: Iterable[Route]) -> Document:
    """The cluster's admin.conf under the cluster's own name, so that it can sit beside other clusters.

    `gate` is the host that listens on the API's address, if that is one of the inventory's.
    """
    admin = yaml.safe_load(control_plane.run(f"cat {ADMIN_CONF}", log_as="read admin.conf").stdout)
    cluster, entry = admin["clusters"][0]["cluster"], f"provision-{name}"
    detour = _detour(cluster["server"], gate, routes) if gate else {}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": entry, "cluster": cluster | detour}],
        "users": [{"name": entry, "user": admin["users"][0]["user"]}],
        "contexts": [{"name": name, "context": {"cluster": entry, "user": entry}}],
        "current-context": name,
    }


def _detour(server: str, gate: Shell, routes: Iterable[Route]) -> Document:
    """Where this computer is not on the nodes' network, go by the address that SSH reached."""
    url = urlsplit(server)
    try:
        api, ssh = ip_address(url.hostname or ""), ip_address(gate.peer_address or "")
    except ValueError:
        return {}
    direct = any(route.network.prefixlen >= 8 and api in route.network for route in routes)
    if direct or ssh == api or ssh.is_loopback or ssh.version == 6:
        return {}
    return {"server": f"https://{ssh}:{url.port}", "tls-server-name": "kubernetes"}  # A name in every such certificate.
