"""The kubeconfig for this computer."""

from collections.abc import Iterable
from ipaddress import ip_address
from urllib.parse import urlsplit

import yaml

from provision.model.documents import Document
from provision.model.host_facts import Route
from provision.model.paths import ADMIN_CONF
from provision.remote.shell import Shell


def laptop_kubeconfig(control_plane: Shell, name: str, routes: Iterable[Route]) -> Document:
    """The cluster's admin.conf under the cluster's own name, so that it can sit beside other clusters."""
    admin = yaml.safe_load(control_plane.run(f"cat {ADMIN_CONF}", log_as="read admin.conf").stdout)
    cluster, entry = admin["clusters"][0]["cluster"], f"provision-{name}"
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": entry, "cluster": cluster | _detour(cluster["server"], control_plane, routes)}],
        "users": [{"name": entry, "user": admin["users"][0]["user"]}],
        "contexts": [{"name": name, "context": {"cluster": entry, "user": entry}}],
        "current-context": name,
    }


def _detour(server: str, control_plane: Shell, routes: Iterable[Route]) -> Document:
    """Where this computer is not on the nodes' network, go by the address that SSH reached."""
    url = urlsplit(server)
    try:
        api, ssh = ip_address(url.hostname or ""), ip_address(control_plane.peer_address or "")
    except ValueError:
        return {}
    direct = any(route.network.prefixlen >= 8 and api in route.network for route in routes)
    if direct or ssh == api or ssh.is_loopback or ssh.version == 6:
        return {}
    return {"server": f"https://{ssh}:{url.port}", "tls-server-name": "kubernetes"}  # A name in every such certificate.
