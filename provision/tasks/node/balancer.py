"""haproxy in front of the control planes."""

from collections.abc import Iterator
from posixpath import dirname

from provision.engine.task import task
from provision.model import haproxy
from provision.model.change import Change, NotYetError, WriteFile, digest, has_content, now_or_later
from provision.model.host_facts import HostFacts
from provision.model.paths import HAPROXY_CONFIG
from provision.model.scripts import edit, heredoc
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec
from provision.tasks.node.distributions import distribution

_LOADED = "/var/lib/provision/haproxy.loaded"  # The digest of the block that haproxy runs with.
# Fedora's unit also reads conf.d, where the user's frontends may have their backends.
_VALIDATE = """sh -c 'haproxy -c -f "$0" $(find /etc/haproxy/conf.d -name "*.cfg" -printf " -f %p" 2> /dev/null)'"""
_RELOAD = "systemctl enable haproxy\nsystemctl reload-or-restart haproxy"
_IS_LOADED = f'systemctl is-active haproxy\nsystemctl is-enabled haproxy\n[ "$(cat)" = "$(cat {_LOADED})" ]'


@task
def install_haproxy(host: HostFacts) -> Iterator[Change]:
    """The nodes reach the API through haproxy, which knows which control planes are up."""
    if "haproxy" not in host.programs:
        yield distribution(host).install("haproxy")


@task
def configure_haproxy(host: HostFacts, cluster: ClusterSpec, snapshot: Snapshot) -> Iterator[Change]:
    """Pass TCP on to each API server that says it is ready. The rest of haproxy's config stays as it is."""
    if not (balancer := cluster.balancer) or balancer.is_the_users:
        return
    old = host.files.get(HAPROXY_CONFIG, "")
    servers = {node.name: f"{node.node_ip}:{cluster.api_port}" for node in cluster.control_planes}
    block = haproxy.block(balancer.port, servers)

    def config(now: Snapshot) -> str:
        if "haproxy" not in now.hosts[host.name].programs:  # Its package brings the file.
            raise NotYetError
        return haproxy.with_block(now.hosts[host.name].files.get(HAPROXY_CONFIG, ""), block)

    if host.system.selinux_enforces:
        allowed = "getsebool haproxy_connect_any | grep -q 'on$'"
        yield Change("setsebool -P haproxy_connect_any 1", "let haproxy use any port under SELinux", unless=allowed)
    new = now_or_later("haproxy's config", config, snapshot)
    if writing := not has_content(host, HAPROXY_CONFIG, new):
        yield _refuse_taken_port(balancer.port)
        by_hand = edit(HAPROXY_CONFIG, old, new) if isinstance(new, str) else heredoc(f"cat >> {HAPROXY_CONFIG}", block)
        yield WriteFile(HAPROXY_CONFIG, new, backup=True, validate=_VALIDATE, compare=False, by_hand=by_hand)
    yield Change(
        f"{_RELOAD}\nmkdir -p {dirname(_LOADED)}\n(umask 022; cat > {_LOADED})",
        "reload haproxy",
        stdin=digest(block),
        unless=None if writing else _IS_LOADED,
        advice="`journalctl -u haproxy` on that host says why.",
        by_hand=f"haproxy -c -f {HAPROXY_CONFIG} && {{ {_RELOAD}; }}",
    )


def _refuse_taken_port(port: int) -> Change:
    """haproxy's own check does not try the port, and with one that is taken it would not start again at all."""
    holders = f"""ss -Hltnp 'sport = :{port}' | grep -v '"haproxy"'"""
    return Change(
        f"! {holders} >&2",
        f"see that port {port} is free",
        unless=f"! {holders}",
        advice="Another program listens there. Give the load balancer another listen_port.",
        by_hand="",
    )
