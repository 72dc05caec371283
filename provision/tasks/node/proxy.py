"""Send downloads through a proxy, and the cluster's own traffic around it."""

import shlex
from collections.abc import Iterator

from provision.engine.task import task
from provision.model.change import Change, ensure_file
from provision.model.fields import Proxy
from provision.model.host_facts import HostFacts
from provision.model.paths import PROXY_SETTINGS
from provision.model.runtimes import SERVICES
from provision.model.spec import ClusterSpec
from provision.tasks.node.distributions import distribution


@task
def configure_proxy(host: HostFacts, cluster: ClusterSpec) -> Iterator[Change]:
    """The package manager and the runtime have to know the proxy."""
    if cluster.proxy:
        # A file for root, because anyone can read a unit's Environment lines, and the URL may hold a password.
        yield from ensure_file(host, PROXY_SETTINGS, _environment(cluster.proxy, cluster), mode=0o600)
        for service in (SERVICES[node.runtime][0] for node in cluster.nodes if node.host == host.name):
            drop_in = f"/etc/systemd/system/{service}.service.d/provision-proxy.conf"
            yield from ensure_file(host, drop_in, f"[Service]\nEnvironmentFile=-{PROXY_SETTINGS}\n")
    elif PROXY_SETTINGS in host.digests:
        yield from ensure_file(host, PROXY_SETTINGS, "")  # Emptied, not removed: the runtime is then seen as stale.
    yield from distribution(host).use_proxy(cluster)


def proxy_will_change(host: HostFacts, cluster: ClusterSpec) -> bool:
    return any(True for _ in configure_proxy(host, cluster))


def _environment(proxy: Proxy, cluster: ClusterSpec) -> str:
    inside = [cluster.pod_cidr, cluster.service_cidr, *(n for node in cluster.nodes for n in (node.node_ip, node.name))]
    inside += [str(other.node_ip) for other in cluster.others] + (
        [cluster.endpoint.address] if cluster.endpoint else []
    )
    direct = ["localhost", "127.0.0.1", ".svc", ".cluster.local", *map(str, inside), *proxy.no_proxy]
    values = {f"{scheme}_proxy": url for scheme, url in proxy.urls.items()} | {"no_proxy": ",".join(direct)}
    return "".join(f"{key}={shlex.quote(value)}\n" for name, value in values.items() for key in (name, name.upper()))
