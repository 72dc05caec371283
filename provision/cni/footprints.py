"""How to tell each pod network's things from the user's, on a node and in a cluster."""

import re
from fnmatch import fnmatchcase

from provision.cni.base import HEX, Footprint, Patterns, PodNetwork, matches, prefixed
from provision.cni.networks import NETWORKS, TUNNELS
from provision.model.host_facts import HostFacts, Link, Route
from provision.model.paths import CNI_CONFIGS, RESET_CONFIG
from provision.model.snapshot import Pod

_HASH = "[A-Z2-7]" * 16
BRIDGE_PORT = "veth" + HEX * 8
"""A pod's end on a bridge. Podman's networks have these too."""
_KUBERNETES = Footprint(
    links={"kube-ipvs0": "dummy"},
    paths=(RESET_CONFIG,),
    chains=(
        *prefixed(
            "KUBE-",
            """SERVICES EXTERNAL-SERVICES NODEPORTS NODE-PORT LOAD-BALANCER POSTROUTING FORWARD FIREWALL MARK-MASQ
                MARK-DROP PROXY-FIREWALL PROXY-CANARY KUBELET-CANARY IPTABLES-HINT IPVS-FILTER IPVS-OUT-FILTER
                SOURCE-RANGES-FIREWALL HOSTPORTS ROUTER-INPUT ROUTER-OUTPUT ROUTER-FORWARD ROUTER-SERVICES
                NWPLCY-DEFAULT""",
        ),
        *(f"{chain}-{_HASH}" for chain in prefixed("KUBE-", "SVC SEP EXT SVL XLB FW HP POD-FW NWPLCY")),
    ),
    main_chains=("KUBE-SERVICES",),
    opaque_chains=("KUBE-*",),
    nft_tables=("kube-proxy",),
    ipsets=tuple(
        name
        for prefix in ("KUBE-", "KUBE-6-")
        for name in prefixed(
            prefix,
            f"""CLUSTER-IP LOOP-BACK EXTERNAL-IP* LOAD-BALANCER* NODE-PORT-* HEALTH-CHECK-NODE-PORT IPVS-IPS
                SRC-{_HASH} DST-{_HASH}""",
        )
    ),
)
FOOTPRINTS = {name: network.footprint for name, network in NETWORKS.items()} | {"kubernetes": _KUBERNETES}
_OTHER_CONTAINERS = ("docker*", "br-????????????", "podman*", "cni-podman*", "virbr*", "lxcbr*", "lxdbr*")


def every(kind: str) -> Patterns:
    """All the footprints' patterns for one kind of thing."""
    return tuple(pattern for footprint in FOOTPRINTS.values() for pattern in getattr(footprint, kind))


STATE_PATHS = every("paths")
STATE_FILES = tuple(path for network in NETWORKS.values() for path in network.state_files)


def network_of(link: Link | None) -> str | None:
    """The pod network that makes links of this name and kind."""
    forms = ((name, *form) for name, one in FOOTPRINTS.items() for form in one.links.items())
    owners = (
        name for name, form, kinds in forms if link and fnmatchcase(link.name, form) and link.kind in kinds.split()
    )
    return next(owners, None)


def is_cni_link(host: HostFacts, name: str | None) -> bool:
    return network_of(host.links.get(name or "")) is not None


def is_cni_route(host: HostFacts, route: Route) -> bool:
    """Calico's BIRD marks its routes as any BIRD does, so they count unless the host has one of its own."""
    from_calico = route.protocol == "bird" and not host.service("bird").active
    return from_calico or is_cni_link(host, route.link) or route.protocol in every("route_protocols")


def is_container_link(link: Link) -> bool:
    """Its address is for containers or guests of this host, and means nothing to other hosts."""
    return network_of(link) is not None or matches(link.name, _OTHER_CONTAINERS)


def unmanaged_links(host: HostFacts, *more: str) -> tuple[list[str], list[str]]:
    """For a network manager, which knows only * and ?: patterns for the links, and the user's that these would hit."""
    patterns = [re.sub(r"\[.*?\]", "?", form).replace("?*", "*") for form in (*every("links"), *more)]
    alike = (link for link in host.links.values() if matches(link.name, tuple(patterns)))
    return patterns, [link.name for link in alike if not (network_of(link) or matches(link.name, more))]


def is_network_pod(pod: Pod) -> bool:
    return matches(pod.name, tuple(f"{name}-*" for name in ("calico-kube-controllers", *every("daemon_sets"))))


def pod_path(host: HostFacts) -> Link | None:
    """The tunnel, or else the pods' bridge. Other nodes reach its address the way that they reach the pods."""
    # VXLAN first: the kernel keeps IPIP's link long after the network that used it has gone.
    names = (*sorted(TUNNELS, key=lambda name: (TUNNELS[name].port is None, name)), "cni0")
    return next((link for name in names if (link := host.links.get(name)) and link.addresses), None)


def pod_mtu(host: HostFacts, path: Link) -> int:
    """A bridge with no pod on it falls back to 1500, whatever its pods would get."""
    settings = (text for name, text in sorted(host.files.items()) if name.startswith((CNI_CONFIGS, *STATE_FILES)))
    configured = re.search(r'(?:"mtu": *|FLANNEL_MTU=)(\d+)', "".join(settings))
    return int(configured[1]) if configured and not path.up else path.mtu


def is_routed_pod_link(name: str) -> bool:
    """A pod's own link, which has a route and no address."""
    return any(network.pod_link_prefix and name.startswith(network.pod_link_prefix) for network in NETWORKS.values())


def network_of_agent(daemon_set: str) -> PodNetwork | None:
    return next((network for network in NETWORKS.values() if matches(daemon_set, network.agent.names)), None)
