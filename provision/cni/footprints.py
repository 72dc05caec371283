"""How to tell each pod network's things from the user's, on a node and in a cluster."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from provision.cni import bridge
from provision.model.host_facts import HostFacts, Link, Route
from provision.model.paths import CNI_CONFIGS, RESET_CONFIG
from provision.model.snapshot import Pod

Patterns = tuple[str, ...]


@dataclass(frozen=True)
class Footprint:
    """Names are shell patterns, each as narrow as the network's own form: what is only alike is somebody else's."""

    name: str
    daemon_sets: Patterns = ()
    plugins: Patterns = ()
    links: Mapping[str, str] = field(default_factory=dict)
    """Each with the kinds of link that it can be."""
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


def _names(prefix: str, endings: str) -> Patterns:
    return tuple(prefix + ending for ending in endings.split())


_HEX, _HASH = "[0-9a-f]", "[A-Z2-7]" * 16
BRIDGE_PORT = "veth" + _HEX * 8
"""A pod's end on a bridge. Podman's networks have these too."""

FOOTPRINTS = (
    Footprint(
        "bridge",
        links={"cni0": "bridge"},
        route_protocols=(bridge.ROUTE_PROTOCOL,),
        paths=(bridge.UNIT, bridge.PROGRAM, *_cni_state(bridge.NETWORK_NAME)),
        chains=("PROVISION-FORWARD", "PROVISION-POSTROUTING"),
    ),
    Footprint(
        "calico",
        daemon_sets=("calico-node", "canal"),
        plugins=("calico",),
        links={
            **dict.fromkeys(("cali" + _HEX * 11, "calico_tmp_[AB]", "bpfin.cali", "bpfout.cali"), "veth netkit"),
            **dict.fromkeys(("vxlan.calico", "vxlan-v6.calico", "egress.calico"), "vxlan"),
            **dict.fromkeys(("wireguard.cali", "wg-v6.cali"), "wireguard"),
            "tunl0": "ipip",
        },
        route_protocols=("80",),
        paths=(
            *(f"{CNI_CONFIGS}/calico-kubeconfig", f"{CNI_CONFIGS}/calico-tls", *_cni_state("k8s-pod-network")),
            *("/var/lib/calico", "/run/calico", "/run/nodeagent", "/var/log/calico"),
            *("/sys/fs/bpf/calico", "/sys/fs/bpf/tc/globals/cali_*"),
        ),
        mounts=("/run/calico/cgroup", "/run/calico/bpffs"),
        chains=_names(
            "cali-",
            """INPUT OUTPUT FORWARD PREROUTING POSTROUTING cidr-block egress-dscp failsafe-in failsafe-out fip-dnat
            fip-snat forward-check forward-endpoint-mark from-endpoint-mark set-endpoint-mark* nat-outgoing rpf
            rpf-skip untracked-flows untracked-policy wireguard-incoming-* wl-to-host from-wl-dispatch*
            to-wl-dispatch* from-hep-forward* to-hep-forward* from-host-endpoint* to-host-endpoint* [ft]w-* [ft]h-*
            [ft]hfw-* sm-* [gp][io]-* pr[io]-*""",
        ),
        rule_comments=("cali:*",),
        nft_tables=("calico", "calico-arp"),
        ipsets=("cali[46]0*", "cali[46]t[0-9]*"),
    ),
    Footprint(
        "flannel",
        daemon_sets=("kube-flannel*",),
        plugins=("flannel",),
        links={
            **dict.fromkeys(("flannel.[0-9]*", "flannel-v6.[0-9]*"), "vxlan"),
            **dict.fromkeys(("flannel-wg", "flannel-wg-v6"), "wireguard"),
            "flannel.ipip": "ipip",
            "flannel0": "tun",
        },
        paths=("/run/flannel", "/var/lib/cni/flannel", *_cni_state("cbr0")),
        chains=("FLANNEL-FWD", "FLANNEL-POSTRTG"),
        rule_comments=("flanneld masq", "flanneld forward"),
        nft_tables=("flannel-ipv[46]",),
    ),
    Footprint(
        "cilium",
        daemon_sets=("cilium",),
        plugins=("cilium-cni",),
        links={
            **dict.fromkeys(("cilium_host", "cilium_net", "lxc" + _HEX * 12, "lxc_health"), "veth netkit"),
            "cilium_vxlan": "vxlan",
            "cilium_geneve": "geneve",
            "cilium_wg0": "wireguard",
            "cilium_ipip[46]": "ipip ip6tnl",
        },
        route_tables=("200", "201", "202", "2004", "2005"),
        paths=(
            *("/run/cilium", "/var/lib/cilium", "/etc/sysctl.d/99-zzz-override_cilium.conf"),
            *("/sys/fs/bpf/cilium", "/sys/fs/bpf/tc/globals/cilium_*", *_cni_state("cilium")),
        ),
        mounts=("/run/cilium/cgroupv2", "/run/cilium/bpffs"),
        chains=tuple(
            chain
            for prefix in ("CILIUM_", "OLD_CILIUM_")
            for chain in _names(
                prefix, "INPUT OUTPUT FORWARD OUTPUT_raw OUTPUT_nat PRE_raw PRE_nat PRE_mangle POST_nat POST_mangle"
            )
        ),
        rule_comments=("cilium: *", "cilium-feeder: *"),
        ipsets=("cilium_node_set_v[46]",),
    ),
    Footprint(
        "weave",
        daemon_sets=("weave-net",),
        plugins=("weave-net",),
        links={
            **dict.fromkeys(("vethwe-bridge", "vethwe-datapath", "vethwe-pcap", f"vethwep[lg]{_HEX}*"), "veth"),
            "weave": "bridge openvswitch",
            "datapath": "openvswitch",
            "vethwedu": "dummy",
            "vxlan-6784": "vxlan",
        },
        paths=("/var/lib/weave", "/run/weave", *_cni_state("weave")),
        chains=(
            *_names("WEAVE", "-CANARY -EXPOSE -IPSEC-IN* -IPSEC-OUT* -NPC -NPC-DEFAULT -NPC-INGRESS -NPC-EGRESS*"),
            "WEAVE",
        ),
        ipsets=("weave-" + "?" * 24, "weave-" + "?" * 25, "weave-local-pods", "weaver-no-masq-local"),
    ),
    Footprint(
        "kubernetes",
        links={"kube-ipvs0": "dummy"},
        paths=(RESET_CONFIG,),
        chains=(
            *_names(
                "KUBE-",
                """SERVICES EXTERNAL-SERVICES NODEPORTS NODE-PORT LOAD-BALANCER POSTROUTING FORWARD FIREWALL MARK-MASQ
                MARK-DROP PROXY-FIREWALL PROXY-CANARY KUBELET-CANARY IPTABLES-HINT IPVS-FILTER IPVS-OUT-FILTER
                SOURCE-RANGES-FIREWALL HOSTPORTS ROUTER-INPUT ROUTER-OUTPUT ROUTER-FORWARD ROUTER-SERVICES
                NWPLCY-DEFAULT""",
            ),
            *(f"{chain}-{_HASH}" for chain in _names("KUBE-", "SVC SEP EXT SVL XLB FW HP POD-FW NWPLCY")),
        ),
        nft_tables=("kube-proxy",),
        ipsets=tuple(
            name
            for prefix in ("KUBE-", "KUBE-6-")
            for name in _names(
                prefix,
                f"""CLUSTER-IP LOOP-BACK EXTERNAL-IP* LOAD-BALANCER* NODE-PORT-* HEALTH-CHECK-NODE-PORT IPVS-IPS
                SRC-{_HASH} DST-{_HASH}""",
            )
        ),
    ),
)


def every(kind: str) -> Patterns:
    """All the footprints' patterns for one kind of thing."""
    return tuple(pattern for footprint in FOOTPRINTS for pattern in getattr(footprint, kind))


STATE_PATHS = every("paths")

_OTHER_CONTAINERS = ("docker*", "br-????????????", "podman*", "cni-podman*", "virbr*", "lxcbr*", "lxdbr*")


def matches(name: str | None, patterns: Patterns) -> bool:
    return name is not None and any(fnmatchcase(name, pattern) for pattern in patterns)


def network_of(link: Link | None) -> str | None:
    """The pod network that makes links of this name and kind."""
    forms = ((one.name, *form) for one in FOOTPRINTS for form in one.links.items())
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
