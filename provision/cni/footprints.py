"""How to tell each pod network's things from the user's, on a node and in a cluster."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from provision.cni import bridge
from provision.model.cluster_facts import Pod
from provision.model.host_facts import Link, Route


@dataclass(frozen=True)
class Footprint:
    """Names are shell patterns."""

    name: str
    daemon_sets: tuple[str, ...] = ()
    plugins: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    route_protocols: tuple[str, ...] = ()


FOOTPRINTS = (
    Footprint("bridge", links=("cni0",), route_protocols=(bridge.ROUTE_PROTOCOL,)),
    Footprint(
        "calico", ("calico-node", "canal"), ("calico",), ("cali???????????", "tunl0", "*.calico", "*.cali"), ("80",)
    ),
    Footprint("flannel", ("kube-flannel*",), ("flannel",), ("flannel[.-]*",)),
    Footprint("cilium", ("cilium",), ("cilium-cni",), ("cilium_*", "lxc????????????", "lxc_health")),
    Footprint("weave", ("weave-net",), ("weave-net",), ("weave", "datapath", "vethwe*", "vxlan-6784")),
    Footprint("kube-proxy", links=("kube-ipvs0",)),
)

_OTHER_CONTAINERS = ("docker*", "br-????????????", "podman*", "cni-podman*", "virbr*", "lxcbr*", "lxdbr*")


def matches(name: str | None, patterns: tuple[str, ...]) -> bool:
    return name is not None and any(fnmatchcase(name, pattern) for pattern in patterns)


def is_cni_link(name: str | None) -> bool:
    return any(matches(name, footprint.links) for footprint in FOOTPRINTS)


def is_cni_route(route: Route) -> bool:
    blackholed_block = route.protocol == "bird" and route.link in (None, "lo")
    return blackholed_block or is_cni_link(route.link) or any(route.protocol in f.route_protocols for f in FOOTPRINTS)


def is_container_link(link: Link) -> bool:
    """Its address is for containers or guests of this host, and means nothing to other hosts."""
    return is_cni_link(link.name) or matches(link.name, _OTHER_CONTAINERS)


def is_network_pod(pod: Pod) -> bool:
    names = ("calico-kube-controllers", *(name for footprint in FOOTPRINTS for name in footprint.daemon_sets))
    return matches(pod.name, tuple(f"{name}-*" for name in names))
