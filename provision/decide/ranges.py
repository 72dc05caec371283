"""Choose pod and Service ranges that overlap nothing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network

from provision.cni.base import matches
from provision.cni.configs import cni_configs
from provision.cni.footprints import every, is_cni_link, is_cni_route
from provision.model.errors import InputError
from provision.model.host_facts import HostFacts, Route
from provision.model.result import Note

# Docker takes its networks from 172.17 upwards, and homes and VirtualBox use 192.168, so those come late.
_PRIVATE = [
    IPv4Network(block) for block in ("10.0.0.0/8", "172.16.0.0/12", "100.64.0.0/10", "198.18.0.0/15", "192.168.0.0/16")
]


@dataclass(frozen=True)
class Claim:
    """Addresses that are in use, and by what: "a route on w1 (tun0)"."""

    network: IPv4Network
    by: str
    host: str | None = None
    is_local: bool = False


@dataclass(frozen=True)
class RangeRequest:
    key: str
    default: IPv4Network
    longest_prefix: int
    explicit: IPv4Network | None = None
    current: IPv4Network | None = None


@dataclass(frozen=True)
class Ranges:
    pods: IPv4Network
    services: IPv4Network
    notes: tuple[Note, ...]


def choose_ranges(
    claims: Sequence[Claim],
    nodes: int,
    explicit: tuple[IPv4Network | None, IPv4Network | None] = (None, None),
    current: tuple[IPv4Network | None, IPv4Network | None] = (None, None),
    live: bool = False,
) -> Ranges:
    """Each pair is (pods, Services). A `live` cluster stays up, so it cannot move off its `current` ranges."""
    # Each node takes a /24 of the pod range.
    pods = RangeRequest(
        "pod_cidr", IPv4Network("10.244.0.0/16"), 24 - (nodes - 1).bit_length(), explicit[0], current[0]
    )
    services = RangeRequest("service_cidr", IPv4Network("10.96.0.0/16"), 24, explicit[1], current[1])
    if pods.explicit and pods.explicit.prefixlen > pods.longest_prefix:
        raise InputError(
            f"pod_cidr {pods.explicit} is too small for {nodes} nodes, which take a /24 each. "
            f"It has to be a /{pods.longest_prefix} or larger."
        )
    chosen: dict[str, IPv4Network] = {}
    reasons: dict[str, str] = {}
    warnings: list[Note] = []
    claims = list(claims)
    # What cannot move goes first, and the other range makes way.
    for request in sorted((services, pods), key=lambda r: (not (live and r.current), not r.explicit, not r.current)):
        network, reasons[request.key], warning = _choose(request, claims, live)
        chosen[request.key] = network
        warnings += [Note(warning, warning=True)] if warning else []
        claims.append(Claim(network, f"the cluster's {request.key}"))
    summary = Note(
        f"Pods {chosen[pods.key]}{reasons[pods.key]}. Services {chosen[services.key]}{reasons[services.key]}."
    )
    return Ranges(chosen[pods.key], chosen[services.key], (summary, *warnings))


def _choose(request: RangeRequest, claims: Sequence[Claim], live: bool) -> tuple[IPv4Network, str, str]:
    """The range, why it is not the usual one, and a warning."""
    network = request.explicit or request.current or request.default
    hits = sorted((claim for claim in claims if claim.network.overlaps(network)), key=lambda claim: claim.is_local)
    if not hits:
        return network, "", ""
    hit = hits[0]
    if network == request.current and (hit.is_local or (live and not request.explicit)):
        return network, "", f"The cluster's {request.key} {network} now overlaps {hit.by}, {hit.network}."
    free = next((c for c in _candidates(request) if not any(c.overlaps(claim.network) for claim in claims)), None)
    if free and not request.explicit:
        return free, f", since {network} overlaps {hit.by}", ""
    advice = f"{free} is free: use that, or auto." if free else "No private range is free."
    raise InputError(
        f"{request.key} {network} overlaps {hit.by}, {hit.network}. {advice}",
        dict.fromkeys(claim.host for claim in hits if claim.host),
    )


def _candidates(request: RangeRequest) -> Iterator[IPv4Network]:
    """From the default upwards, then everything private; smaller ranges only when no /16 is free."""
    start = request.default.network_address
    for prefix in sorted({16, min(20, request.longest_prefix), request.longest_prefix}):
        if 16 <= prefix <= request.longest_prefix:
            for block in _PRIVATE:
                yield from sorted(block.subnets(new_prefix=prefix), key=lambda network: network.network_address < start)


def node_claims(host: HostFacts, own_pod_cidr: IPv4Network | None) -> Iterator[Claim]:
    """Leaves out what a pod network made: that is this cluster's own, or a reset removes it."""

    def is_own(network: IPv4Network) -> bool:
        return own_pod_cidr is not None and network.subnet_of(own_pod_cidr)

    for link in host.links.values():
        for address in () if is_cni_link(host, link.name) else link.addresses:
            # Any network, known or not, may give a link of its own an address from the node's share of the range.
            if not (is_own(address.network) and link.kind in ("bridge", "veth", "vxlan", "openvswitch", "dummy")):
                yield Claim(address.network, f"an address on {host.name} ({link.name})", host.name)
    for route in _claiming(host.routes):
        if not (is_cni_route(host, route) or (is_own(route.network) and route.network.prefixlen >= 24)):
            yield Claim(route.network, f"a route on {host.name} ({route.link or 'blackhole'})", host.name)
    for route in host.routes:
        if route.via and route.network.prefixlen == 0:
            yield Claim(IPv4Network(route.via), f"the gateway of {host.name}", host.name)
    for resolver in host.resolvers:
        yield Claim(IPv4Network(resolver), f"a DNS server of {host.name}", host.name)
    for config in cni_configs(host):
        for subnet in () if config.owner else config.subnets:
            if not is_own(subnet):
                yield Claim(subnet, f"a CNI config on {host.name} ({config.path})", host.name)


def local_claims(routes: Iterable[Route]) -> Iterator[Claim]:
    """This computer may be a node too. Only the names of its links are known."""
    for route in _claiming(routes):
        if not (matches(route.link, every("links")) or route.protocol in every("route_protocols")):
            yield Claim(route.network, f"a network of this computer ({route.link or 'blackhole'})", is_local=True)


def _claiming(routes: Iterable[Route]) -> Iterator[Route]:
    # A default route, or the halves that a VPN replaces it with, claims no particular address.
    return (route for route in routes if route.network.prefixlen >= 8)
