"""Open what the cluster needs in a firewall that is on, to its nodes and pods alone."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from provision.addons import ADDONS
from provision.cni.networks import pod_network
from provision.engine.task import task
from provision.model.change import Change, ensure_file
from provision.model.host_facts import HostFacts
from provision.model.hosts import Role
from provision.model.spec import ClusterSpec, NodeSpec

_KUBELET_PORT = 10250
_ETCD_PORTS = (2379, 2380)

# Reads the rules wanted, and prints the arguments for each ufw command still needed.
_UFW_DIFFERENCE = """{
    wanted=$(cat); added=$(ufw show added | sed -n 's/^ufw //p')
    echo "$added" | sed -n "s/ comment 'provision'$//p" | grep -vxF "$wanted" |
        sed 's/^allow/delete allow/; s/^route allow/route delete allow/'
    echo "$wanted" | grep -vxF "$(echo "$added" | sed 's/ comment .*//')" | sed 's/$/ comment provision/'
}"""
# A reload drops what was never made permanent, which may be what lets SSH in.
_RELOAD_FIREWALLD = """\
allowed() {
    firewall-cmd "$@" --list-all-zones | awk '/^[^ \\t]/ { zone = $1 } $1 == "rule" { print zone, $0 }
        $1 ~ /^(services|ports|sources):/ && zone != "provision" { for (i = 2; i <= NF; i++) print zone, $i }'
}
if passing=$(allowed | grep -vxF "$(allowed --permanent)"); then
    echo "A reload would drop these rules. Keep them with: firewall-cmd --runtime-to-permanent" >&2
    echo "$passing" >&2
    exit 1
fi
firewall-cmd --reload"""


Forwarded = Sequence[tuple[str, str | None]]
"""Sources and destinations."""


@dataclass(frozen=True)
class Opening:
    source: str
    protocol: str
    port: int | None = None


def openings(node: NodeSpec, cluster: ClusterSpec) -> list[Opening]:
    nodes = [address for address in _addresses(cluster) if address != str(node.node_ip)]
    inside = [*nodes, str(cluster.pod_cidr)]
    needed = [Opening(source, "tcp", _KUBELET_PORT) for source in inside]
    if node.role is Role.CONTROL_PLANE:
        needed += [Opening(source, "tcp", cluster.api_port) for source in (*inside, *_beside(cluster))]
        peers = [str(other.node_ip) for other in cluster.control_planes if other is not node]
        needed += [Opening(source, "tcp", port) for source in peers for port in _ETCD_PORTS]
    between_nodes = pod_network(cluster.cni).ports(cluster.encapsulation)
    between_nodes += [port for name in cluster.addons for port in ADDONS[name].ports]
    return needed + [Opening(source, *what) for source in nodes for what in between_nodes]


def _addresses(cluster: ClusterSpec) -> list[str]:
    return [str(node.node_ip) for node in cluster.nodes] + [str(other.node_ip) for other in cluster.other_nodes]


def _beside(cluster: ClusterSpec) -> list[str]:
    """The machines that are no nodes and call the API servers: this computer, and the load balancer."""
    balancer = cluster.balancer.address if cluster.balancer else cluster.endpoint and cluster.endpoint.address
    sources = [str(source) for source in (cluster.local_ip, balancer) if re.fullmatch(r"[\d.]+", str(source))]
    # A name or a virtual address does not say where a balancer of the user's calls from.
    is_unknown = not cluster.balancer and len(cluster.control_planes) > 1
    return [*sources, str(cluster.first_control_plane.network)] if is_unknown else sources


def _forwarded(cluster: ClusterSpec) -> Forwarded:
    """Pods reach anything, and nodes reach pods."""
    pods = str(cluster.pod_cidr)
    return [(pods, None), *((address, pods) for address in _addresses(cluster))]


@task
def open_firewall(host: HostFacts, node: NodeSpec, cluster: ClusterSpec) -> Iterator[Change]:
    """A firewall that blocks the nodes' ports or forwarding leaves every pod Running and cut off."""
    if host.system.ufw_is_on:
        yield _ufw(openings(node, cluster), _forwarded(cluster))
    if host.service("firewalld").active:
        yield from _firewalld(host, cluster, openings(node, cluster), _forwarded(cluster))


@task
def open_balancer_port(host: HostFacts, cluster: ClusterSpec) -> Iterator[Change]:
    """The nodes and this computer have to get through to haproxy."""
    if not (balancer := cluster.balancer) or balancer.is_the_users:
        return
    sources = [*_addresses(cluster), *filter(None, [cluster.local_ip])]
    needed = [Opening(str(source), "tcp", balancer.port) for source in sources]
    if host.system.ufw_is_on:
        yield _ufw(needed, ())
    if host.service("firewalld").active:
        yield from _firewalld(host, cluster, needed, ())


def _ufw(needed: Sequence[Opening], forwarded: Forwarded) -> Change:
    """Rules are written as `ufw show added` prints them. Only those with our comment are ever deleted."""
    # ufw has no name for IPIP, so that takes every protocol from the other nodes.
    rules = [f"allow from {o.source}" + (f" to any port {o.port} proto {o.protocol}" if o.port else "") for o in needed]
    rules += [f"route allow from {source}" + (f" to {to}" if to else "") for source, to in forwarded]
    return Change(
        f"{_UFW_DIFFERENCE} | xargs -r -L 1 ufw",
        "open the cluster's ports in ufw",
        stdin="".join(f"{rule}\n" for rule in dict.fromkeys(rules)),
        unless=f'[ -z "$({_UFW_DIFFERENCE})" ]',
    )


def _firewalld(
    host: HostFacts, cluster: ClusterSpec, needed: Sequence[Opening], forwarded: Forwarded
) -> Iterator[Change]:
    """A zone and two policies of our own, so the user's stay as they are."""
    to_host = [
        f'<source address="{o.source}"/>'
        + (f'<port port="{o.port}" protocol="{o.protocol}"/>' if o.port else f'<protocol value="{o.protocol}"/>')
        for o in needed
    ]
    through_host = [
        f'<source address="{source}"/>' + (f'<destination address="{destination}"/>' if destination else "")
        for source, destination in forwarded
    ]
    # firewalld applies a policy only between zones, so the pods need one.
    zone = f'<zone>\n  <source address="{cluster.pod_cidr}"/>\n  <forward/>\n</zone>\n'
    writes = [
        *ensure_file(host, "/etc/firewalld/zones/provision.xml", zone),
        *ensure_file(host, "/etc/firewalld/policies/provision-in.xml", _policy("HOST", to_host)),
        *ensure_file(host, "/etc/firewalld/policies/provision-pods.xml", _policy("ANY", through_host)),
    ]
    yield from writes
    in_force = f"firewall-cmd --quiet --zone=provision --query-source={cluster.pod_cidr}"
    yield Change(_RELOAD_FIREWALLD, "reload firewalld", unless=None if writes else in_force)


def _policy(egress: str, rules: list[str]) -> str:
    lines = [
        '<?xml version="1.0" encoding="utf-8"?>',
        '<policy target="CONTINUE">',
        f'  <ingress-zone name="ANY"/><egress-zone name="{egress}"/>',
        *(f'  <rule family="ipv4">{rule}<accept/></rule>' for rule in rules),
        "</policy>",
    ]
    return "\n".join(lines) + "\n"
