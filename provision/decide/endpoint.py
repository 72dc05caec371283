"""Choose the address that stands for all control planes, and how the load balancer serves it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from ipaddress import IPv4Address

from provision.cni.footprints import is_container_link
from provision.decide.addresses import choose_addresses
from provision.decide.existing import Existing
from provision.inventory.settings import Inventory
from provision.model import haproxy
from provision.model.documents import dig
from provision.model.errors import InputError
from provision.model.fields import Endpoint
from provision.model.host_facts import HostFacts
from provision.model.hosts import Role
from provision.model.paths import HAPROXY_CONFIG
from provision.model.result import Note
from provision.model.snapshot import Snapshot
from provision.model.spec import Balancer, ClusterSpec, NodeSpec

ENDPOINT_OVERRIDE = ("ClusterConfiguration", "controlPlaneEndpoint")

_DEFAULT_PORT = 8443


def choose_endpoint(
    inventory: Inventory, snapshot: Snapshot, nodes: Sequence[NodeSpec], existing: Existing | None, live: bool
) -> tuple[Endpoint | None, Balancer | None]:
    wanted, current = inventory.cluster.endpoint, existing.endpoint if existing else None
    for host in inventory.load_balancers:
        facts = snapshot.hosts[host.name]
        if current and not _may_lead_to(current, facts):
            current = None
        known = wanted or current
        address = _address(facts, host.node_ip or _own_address(known, facts), nodes[0], snapshot)
        port = host.listen_port or (known.port if known else _DEFAULT_PORT)
        if wanted and wanted.port != port and _own_address(wanted, facts):
            problem = f"cluster.endpoint is {wanted}, but {host.name} would listen on {port}. Give both the same port."
            raise InputError(problem, [host.name])
        name = current.address if current and not host.node_ip else str(address)
        balancer = Balancer(host.name, address, port, _is_the_users(facts, port, nodes))
        return wanted or Endpoint(name, port), balancer
    several = len(inventory.control_planes) > 1
    endpoint = wanted or (current if live else _overridden(inventory) or (current if several else None))
    if several and not endpoint:
        raise InputError(
            "Several control planes need one address that stands for all of them. Add a host under load_balancer "
            "(in an Ansible inventory, the group lb), or give a balancer of your own as cluster.endpoint."
            + (" A cluster that was built with neither has to be rebuilt." if live else "")
        )
    return endpoint, None


def _overridden(inventory: Inventory) -> Endpoint | None:
    with suppress(ValueError):
        return Endpoint.parse(dig(inventory.kubeadm, *ENDPOINT_OVERRIDE, default=""))
    return None


def _own_address(endpoint: Endpoint | None, host: HostFacts) -> IPv4Address | None:
    addresses = (interface.ip for link in host.links.values() for interface in link.addresses)
    return next((address for address in addresses if endpoint and str(address) == endpoint.address), None)


def _may_lead_to(endpoint: Endpoint, host: HostFacts) -> bool:
    return not re.fullmatch(r"[\d.]+", endpoint.address) or _own_address(endpoint, host) is not None


def _address(host: HostFacts, given: IPv4Address | None, first: NodeSpec, snapshot: Snapshot) -> IPv4Address:
    fixed = {first.host: first.node_ip} | ({host.name: given} if given else {})
    attachments, _ = choose_addresses([host, snapshot.hosts[first.host]], fixed, is_container_link)
    return attachments[host.name].interface.ip


def _is_the_users(host: HostFacts, port: int, nodes: Sequence[NodeSpec]) -> bool:
    if HAPROXY_CONFIG in host.unknown:
        raise InputError(f"{host.name}: {HAPROXY_CONFIG} cannot be read, so it cannot be edited.", [host.name])
    config = host.files.get(HAPROXY_CONFIG, "")
    if not (frontend := haproxy.frontend_on(config, port)):
        return False
    names = {name for node in nodes if node.role is Role.CONTROL_PLANE for name in (node.name, str(node.node_ip))}
    if names.isdisjoint(haproxy.servers_behind(config, frontend)):
        raise InputError(
            f"{host.name}: haproxy's frontend {frontend} has port {port} already. Give the host another listen_port.",
            [host.name],
        )
    return True


def endpoint_conflicts(cluster: ClusterSpec, live: Existing, snapshot: Snapshot) -> Iterator[str]:
    """Every certificate and kubeconfig holds the endpoint."""
    plane = snapshot.hosts[cluster.first_control_plane.host].kubernetes.control_plane
    if plane and cluster.endpoint not in (None, live.endpoint) and plane.server != f"https://{cluster.endpoint}":
        yield f"the cluster's endpoint is {live.endpoint or 'not set'}, not {cluster.endpoint}"
    elif (balancer := cluster.balancer) and live.endpoint and balancer.port != live.endpoint.port:
        config = snapshot.hosts[balancer.host].files.get(HAPROXY_CONFIG, "")
        if haproxy.port_of_block(config) == live.endpoint.port:
            yield f"the nodes reach the API on port {live.endpoint.port} of {balancer.host}, not on {balancer.port}"


def endpoint_remarks(cluster: ClusterSpec, snapshot: Snapshot) -> Iterator[Note]:
    if (number := len(cluster.control_planes)) % 2 == 0:
        yield Note(
            f"{number} control planes survive no more failures than {number - 1}, since etcd needs more than half of "
            f"its members. {'With either down, the API is down. ' if number == 2 else ''}Use an odd number.",
            warning=True,
        )
    if (balancer := cluster.balancer) and balancer.is_the_users:
        config = snapshot.hosts[balancer.host].files[HAPROXY_CONFIG]
        frontend = haproxy.frontend_on(config, balancer.port) or ""
        served = haproxy.servers_behind(config, frontend)
        yield Note(f"{balancer.host}: your frontend {frontend} serves the API, so haproxy is left as it is.")
        if lacking := [node.name for node in cluster.control_planes if not {node.name, str(node.node_ip)} & served]:
            yield Note(f"{balancer.host}: add {', '.join(lacking)} to the servers behind {frontend}.", warning=True)
