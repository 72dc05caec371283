"""How to tell each pod network's things from the user's, on a node and in a cluster."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from provision.cni import bridge
from provision.model.cluster_facts import Pod
from provision.model.host_facts import Link, Route
from provision.model.paths import CNI_CONFIGS, RESET_CONFIG

Patterns = tuple[str, ...]


@dataclass(frozen=True)
class Footprint:
    """Names are shell patterns."""

    name: str
    daemon_sets: Patterns = ()
    plugins: Patterns = ()
    links: Patterns = ()
    route_protocols: Patterns = ()
    route_tables: Patterns = ()
    paths: Patterns = ()
    mounts: Patterns = ()
    chains: Patterns = ()
    rule_comments: Patterns = ()
    nft_tables: Patterns = ()
    ipsets: Patterns = ()


def _cni_state(network: str) -> Patterns:
    """What the reference plugins and the runtime keep under a network's name."""
    return f"/var/lib/cni/networks/{network}", f"/var/lib/cni/results/{network}-*"


FOOTPRINTS = (
    Footprint(
        "bridge",
        links=("cni0",),
        route_protocols=(bridge.ROUTE_PROTOCOL,),
        paths=(bridge.UNIT, bridge.PROGRAM, *_cni_state(bridge.NETWORK_NAME)),
        chains=("PROVISION-*",),
    ),
    Footprint(
        "calico",
        daemon_sets=("calico-node", "canal"),
        plugins=("calico",),
        links=("cali*", "tunl0", "*.calico", "*.cali"),
        route_protocols=("80",),
        paths=(
            *(f"{CNI_CONFIGS}/calico-kubeconfig", f"{CNI_CONFIGS}/calico-tls", *_cni_state("k8s-pod-network")),
            *("/var/lib/calico", "/run/calico", "/run/nodeagent", "/var/log/calico"),
            *("/sys/fs/bpf/calico", "/sys/fs/bpf/tc/globals/cali_*"),
        ),
        mounts=("/run/calico/cgroup", "/run/calico/bpffs"),
        chains=("cali-*",),
        rule_comments=("cali:*",),
        nft_tables=("calico", "calico-*"),
        ipsets=("cali*",),
    ),
    Footprint(
        "flannel",
        daemon_sets=("kube-flannel*",),
        plugins=("flannel",),
        links=("flannel[.-]*", "flannel0"),
        paths=("/run/flannel", "/var/lib/cni/flannel", *_cni_state("cbr0")),
        chains=("FLANNEL-*",),
        rule_comments=("flanneld masq", "flanneld forward"),
        nft_tables=("flannel-*",),
    ),
    Footprint(
        "cilium",
        daemon_sets=("cilium",),
        plugins=("cilium-cni",),
        links=("cilium_*", "lxc[0-9a-f][0-9a-f]*", "lxc_health"),
        route_tables=("200", "201", "202", "2004", "2005"),
        paths=(
            *("/run/cilium", "/var/lib/cilium", "/etc/sysctl.d/99-zzz-override_cilium.conf"),
            *("/sys/fs/bpf/cilium", "/sys/fs/bpf/tc/globals/cilium_*", *_cni_state("cilium")),
        ),
        mounts=("/run/cilium/cgroupv2", "/run/cilium/bpffs"),
        chains=("CILIUM_*", "OLD_CILIUM_*"),
        rule_comments=("cilium: *", "cilium-feeder: *"),
        ipsets=("cilium_*",),
    ),
    Footprint(
        "weave",
        daemon_sets=("weave-net",),
        plugins=("weave-net",),
        links=("weave", "datapath", "vethwe*", "vxlan-6784"),
        paths=("/var/lib/weave", "/run/weave", *_cni_state("weave")),
        chains=("WEAVE", "WEAVE-*"),
        ipsets=("weave-*",),
    ),
    Footprint(
        "kubernetes",
        links=("kube-ipvs0",),
        paths=(RESET_CONFIG,),
        chains=("KUBE-*",),
        nft_tables=("kube-proxy",),
        ipsets=("KUBE-*",),
    ),
)


def every(kind: str) -> Patterns:
    """All the footprints' patterns for one kind of thing."""
    return tuple(pattern for footprint in FOOTPRINTS for pattern in getattr(footprint, kind))


STATE_PATHS = every("paths")

_OTHER_CONTAINERS = ("docker*", "br-????????????", "podman*", "cni-podman*", "virbr*", "lxcbr*", "lxdbr*")


def matches(name: str | None, patterns: Patterns) -> bool:
    return name is not None and any(fnmatchcase(name, pattern) for pattern in patterns)


def is_cni_link(name: str | None) -> bool:
    return matches(name, every("links"))


def is_cni_route(route: Route, host_runs_bird: bool = False) -> bool:
    """Calico's BIRD marks its routes as any BIRD does, so they count unless the host has one of its own."""
    from_calico = route.protocol == "bird" and not host_runs_bird
    return from_calico or is_cni_link(route.link) or route.protocol in every("route_protocols")


def is_container_link(link: Link) -> bool:
    """Its address is for containers or guests of this host, and means nothing to other hosts."""
    return is_cni_link(link.name) or matches(link.name, _OTHER_CONTAINERS)


def is_network_pod(pod: Pod) -> bool:
    return matches(pod.name, tuple(f"{name}-*" for name in ("calico-kube-controllers", *every("daemon_sets"))))
