"""MetalLB, announcing its addresses by ARP."""

from collections.abc import Collection, Mapping, Sequence
from ipaddress import IPv4Address, IPv4Network

from provision.model.addons import Pool
from provision.model.documents import Document
from provision.model.errors import InputError
from provision.model.host_facts import HostFacts
from provision.model.objects import container, named

WHY = "MetalLB gives each LoadBalancer Service an address from a pool, and has one node answer for it."
NAMESPACE = "metallb-system"
POOL = "provision"
MEMBERS_PORT = 7946
_SIZE = 10
_LEFT_FOR_ROUTERS = 5
_CANDIDATES = 60


def configure(objects: list[Document], pool: Sequence[str]) -> None:
    # kubeadm labels control planes as not for load balancers, so one node alone would announce nothing.
    container(named(objects, "DaemonSet", "speaker"), "speaker")["args"].append("--ignore-exclude-lb")
    if pool:
        objects.append(_resource("IPAddressPool", {"addresses": list(pool), "avoidBuggyIPs": True}))
        objects.append(_resource("L2Advertisement", {"ipAddressPools": [POOL]}))


def _resource(kind: str, spec: Document) -> Document:
    metadata = {"name": POOL, "namespace": NAMESPACE}
    return {"apiVersion": "metallb.io/v1beta1", "kind": kind, "metadata": metadata, "spec": spec}


def candidates(network: IPv4Network, node_ip: IPv4Address) -> list[IPv4Address]:
    """Near the top of the node's /24, since labs and DHCP servers count up from the bottom."""
    block = IPv4Network((node_ip, max(network.prefixlen, 24)), strict=False)
    return list(block.hosts())[:-_LEFT_FOR_ROUTERS][-_CANDIDATES:]


def free_pool(addresses: Sequence[IPv4Address], taken: Collection[IPv4Address]) -> Pool:
    """The highest run of addresses that nobody has."""
    for end in range(len(addresses), _SIZE - 1, -1):
        run = addresses[end - _SIZE : end]
        if not any(address in taken for address in run):
            return Pool(run[0], run[-1])
    raise InputError(
        f"The top of the nodes' network has no {_SIZE} free addresses in a row for MetalLB. "
        "Name some that are free: addons: {metallb: {pool: FIRST-LAST}}."
    )


def owners(hosts: Sequence[HostFacts]) -> dict[IPv4Address, str]:
    """The addresses that the hosts know to be in use, and by whom."""
    found: dict[IPv4Address, str] = {}
    for host in hosts:
        found |= dict.fromkeys(host.resolvers, f"a DNS server of {host.name}")
        found |= {route.via: f"a gateway of {host.name}" for route in host.routes if route.via}
    for host in hosts:
        # In IPVS mode, kube-proxy puts every Service's address on a dummy link.
        links = [link for link in host.links.values() if link.kind != "dummy"]
        found |= {address.ip: f"an address of {host.name}" for link in links for address in link.addresses}
    return found


def check_pool(pool: Pool, networks: Collection[IPv4Network], taken: Mapping[IPv4Address, str]) -> None:
    if not any(pool.first in network and pool.last in network for network in networks):
        known = ", ".join(map(str, networks))
        raise InputError(
            f"addons.metallb.pool {pool} is on none of the nodes' networks ({known}), so ARP cannot serve it."
        )
    for address, owner in taken.items():
        if address in pool:
            raise InputError(f"addons.metallb.pool {pool} holds {address}, which is {owner}.")
