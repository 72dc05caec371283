"""The pod networks that provision does not install, and only recognises and cleans up after."""

from provision.cni.base import HEX, Footprint, PodNetwork, Tunnel, cni_state, prefixed


class Cilium(PodNetwork):
    enforces_policies = True
    namespaces = ("cilium", "cilium-system")
    tunnels = {"cilium_vxlan": Tunnel(8472, overhead=50)}
    footprint = Footprint(
        daemon_sets=("cilium",),
        plugins=("cilium-cni",),
        links={
            **dict.fromkeys(("cilium_host", "cilium_net", "lxc" + HEX * 12, "lxc_health"), "veth netkit"),
            "cilium_vxlan": "vxlan",
            "cilium_geneve": "geneve",
            "cilium_wg0": "wireguard",
            "cilium_ipip[46]": "ipip ip6tnl",
        },
        route_tables=("200", "201", "202", "2004", "2005"),
        paths=(
            *("/run/cilium", "/var/lib/cilium", "/etc/sysctl.d/99-zzz-override_cilium.conf"),
            *("/sys/fs/bpf/cilium", "/sys/fs/bpf/tc/globals/cilium_*", *cni_state("cilium")),
        ),
        mounts=("/run/cilium/cgroupv2", "/run/cilium/bpffs"),
        chains=tuple(
            chain
            for prefix in ("CILIUM_", "OLD_CILIUM_")
            for chain in prefixed(
                prefix, "INPUT OUTPUT FORWARD OUTPUT_raw OUTPUT_nat PRE_raw PRE_nat PRE_mangle POST_nat POST_mangle"
            )
        ),
        opaque_chains=("CILIUM_*",),
        rule_comments=("cilium: *", "cilium-feeder: *"),
        ipsets=("cilium_node_set_v[46]",),
    )


class Weave(PodNetwork):
    enforces_policies = True
    footprint = Footprint(
        daemon_sets=("weave-net",),
        plugins=("weave-net",),
        links={
            **dict.fromkeys(("vethwe-bridge", "vethwe-datapath", "vethwe-pcap", f"vethwep[lg]{HEX}*"), "veth"),
            "weave": "bridge openvswitch",
            "datapath": "openvswitch",
            "vethwedu": "dummy",
            "vxlan-6784": "vxlan",
        },
        paths=("/var/lib/weave", "/run/weave", *cni_state("weave")),
        chains=(
            *prefixed("WEAVE", "-CANARY -EXPOSE -IPSEC-IN* -IPSEC-OUT* -NPC -NPC-DEFAULT -NPC-INGRESS -NPC-EGRESS*"),
            "WEAVE",
        ),
        opaque_chains=("WEAVE*",),
        ipsets=("weave-" + "?" * 24, "weave-" + "?" * 25, "weave-local-pods", "weaver-no-masq-local"),
    )


CILIUM, WEAVE = Cilium("cilium"), Weave("weave")
