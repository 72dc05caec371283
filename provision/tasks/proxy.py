"""Send downloads through a proxy, and the cluster's own traffic around it."""

import shlex
from collections.abc import Iterator

from provision.engine.task import task
from provision.model.change import Change, Run
from provision.model.host_facts import HostFacts
from provision.model.inventory import Proxy
from provision.model.paths import PROXY_SETTINGS
from provision.model.spec import ClusterSpec
from provision.tasks.files import ensure_file

_APT = "/etc/apt/apt.conf.d/90provision-proxy"
_DROP_IN = "/etc/systemd/system/containerd.service.d/provision-proxy.conf"


@task
def configure_proxy(host: HostFacts, cluster: ClusterSpec) -> Iterator[Change]:
    """apt and containerd have to know the proxy."""
    if cluster.proxy is None:
        if _APT in host.digests:
            yield Run("rm", "-f", _APT, summary="stop using the proxy for apt")
            yield from ensure_file(host, PROXY_SETTINGS, "")  # Emptied, not removed: containerd is then seen as stale.
        return
    # A file for root, because anyone can read a unit's Environment lines, and the URL may hold a password.
    yield from ensure_file(host, PROXY_SETTINGS, _environment(cluster.proxy, cluster), mode=0o600)
    yield from ensure_file(host, _DROP_IN, f"[Service]\nEnvironmentFile=-{PROXY_SETTINGS}\n")
    apt = _apt(cluster.proxy)
    yield from ensure_file(host, _APT, apt, mode=0o600 if "@" in apt else 0o644)


def proxy_will_change(host: HostFacts, cluster: ClusterSpec) -> bool:
    return any(True for _ in configure_proxy(host, cluster))


def _urls(proxy: Proxy) -> dict[str, str]:
    return {"http": proxy.http or proxy.https or "", "https": proxy.https or proxy.http or ""}


def _environment(proxy: Proxy, cluster: ClusterSpec) -> str:
    inside = [cluster.pod_cidr, cluster.service_cidr, *(n for node in cluster.nodes for n in (node.node_ip, node.name))]
    inside += [str(other.node_ip) for other in cluster.others] + (
        [cluster.endpoint.address] if cluster.endpoint else []
    )
    direct = ["localhost", "127.0.0.1", ".svc", ".cluster.local", *map(str, inside), *proxy.no_proxy]
    values = {f"{scheme}_proxy": url for scheme, url in _urls(proxy).items()} | {"no_proxy": ",".join(direct)}
    return "".join(f"{key}={shlex.quote(value)}\n" for name, value in values.items() for key in (name, name.upper()))


def _apt(proxy: Proxy) -> str:
    plain_hosts = [name for name in proxy.no_proxy if name[0].isalnum() and not {*"/:*"} & {*name}]
    return "".join(
        f'Acquire::{scheme}::Proxy "{url}";\n'
        + "".join(f'Acquire::{scheme}::Proxy::{n} "DIRECT";\n' for n in plain_hosts)
        for scheme, url in _urls(proxy).items()
    )
