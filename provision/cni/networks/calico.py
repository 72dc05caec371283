"""Calico, from its plain manifest: over VXLAN, or IPIP with BGP."""

from collections.abc import Iterable, Mapping, Sequence
from ipaddress import IPv4Network

from provision.cni.base import HEX, AgentNames, Footprint, PodNetwork, Tunnel, cni_state, prefixed
from provision.model.documents import Document
from provision.model.examination import IPIP
from provision.model.fields import Encapsulation
from provision.model.host_facts import HostFacts
from provision.model.objects import container, named, set_environment
from provision.model.paths import CNI_CONFIGS
from provision.model.snapshot import ClusterFacts, PodPool
from provision.model.spec import ClusterSpec
from provision.model.upstream import one_file, release_for
from provision.model.version import Version

_VXLAN_PORT, _BGP_PORT = 4789, 179
_NEEDS_X86_64_V2 = Version(3, 31)
_RELEASES = tuple(
    one_file("projectcalico/calico", version, "manifests/calico.yaml", sha256, minors)
    for version, minors, sha256 in (
        ("3.32.1", (34, 36), "a1df919d9721cf667accdc3e72848911b0cb25cfab7d2478ad0c996302c95744"),
        ("3.31.7", (32, 35), "d6d8a489a4ed8e5b8efd8b339047b496ca657b55ee2e3618e791507b0a853e8d"),
        ("3.30.7", (31, 35), "ed105288f27c7ba4cae143bcaa3f6425f02d84fa94a4786cc8e3d371412c1a36"),
        ("3.29.7", (29, 32), "b200cb3c2c7341717abe98e4acc80a13117bcd2c9c46ad46e8c209c5753f0b2f"),
        ("3.26.5", (26, 28), "2468a8c939658b959860b0e78c3d2f420c53bb08af7511f3d335e051f9db8b22"),
        ("3.24.6", (24, 25), "1e8825b3bc56bd1b2a7565783630a97a09a4fd9f92767d013e4201cf8f88812c"),
    )
)


class Calico(PodNetwork):
    enforces_policies = True
    releases = _RELEASES
    namespaces = ("calico-system", "calico-apiserver", "tigera-operator")
    encapsulations = ("vxlan", "ipip")
    image_mb = 900
    agent = AgentNames(
        names=("calico-node",),
        selector="k8s-app=calico-node",
        config_map="calico-config",
        config_key="cni_network_config",
        variables=("IP_AUTODETECTION_METHOD", "FELIX_IPTABLESBACKEND"),
        annotations=("projectcalico.org/IPv4Address",),
        backend_variable="FELIX_IPTABLESBACKEND",
    )
    tunnels = {"vxlan.calico": Tunnel(_VXLAN_PORT, overhead=50), "tunl0": Tunnel(None, overhead=20)}
    pod_link_prefix = "cali"
    plugin_kubeconfig = f"{CNI_CONFIGS}/calico-kubeconfig"
    pool_kind = "ippools.crd.projectcalico.org"
    admits_own_tunnel = True
    peering = (_BGP_PORT, "BGP not established")
    footprint = Footprint(
        daemon_sets=("calico-node", "canal"),
        plugins=("calico",),
        links={
            **dict.fromkeys(("cali" + HEX * 11, "calico_tmp_[AB]", "bpfin.cali", "bpfout.cali"), "veth netkit"),
            **dict.fromkeys(("vxlan.calico", "vxlan-v6.calico", "egress.calico"), "vxlan"),
            **dict.fromkeys(("wireguard.cali", "wg-v6.cali"), "wireguard"),
            "tunl0": "ipip",
        },
        route_protocols=("80",),
        paths=(
            *(f"{CNI_CONFIGS}/calico-kubeconfig", f"{CNI_CONFIGS}/calico-tls", *cni_state("k8s-pod-network")),
            *("/var/lib/calico", "/run/calico", "/run/nodeagent", "/var/log/calico"),
            *("/sys/fs/bpf/calico", "/sys/fs/bpf/tc/globals/cali_*"),
        ),
        mounts=("/run/calico/cgroup", "/run/calico/bpffs"),
        chains=prefixed(
            "cali-",
            """INPUT OUTPUT FORWARD PREROUTING POSTROUTING cidr-block egress-dscp failsafe-in failsafe-out fip-dnat
            fip-snat forward-check forward-endpoint-mark from-endpoint-mark set-endpoint-mark* nat-outgoing rpf
            rpf-skip untracked-flows untracked-policy wireguard-incoming-* wl-to-host from-wl-dispatch*
            to-wl-dispatch* from-hep-forward* to-hep-forward* from-host-endpoint* to-host-endpoint* [ft]w-* [ft]h-*
            [ft]hfw-* sm-* [gp][io]-* pr[io]-*""",
        ),
        main_chains=("cali-FORWARD",),
        opaque_chains=("cali-*",),
        rule_comments=("cali:*",),
        nft_tables=("calico", "calico-arp"),
        ipsets=("cali[46]0*", "cali[46]t[0-9]*"),
    )

    def configure(self, objects: Sequence[Document], cluster: ClusterSpec) -> None:
        ipip = cluster.encapsulation == "ipip"
        settings = named(objects, "ConfigMap", "calico-config")["data"]
        settings["veth_mtu"] = str(cluster.mtu - self.tunnels["tunl0" if ipip else "vxlan.calico"].overhead)
        agent = container(named(objects, "DaemonSet", "calico-node"), "calico-node")
        set_environment(
            agent,
            CALICO_IPV4POOL_CIDR=str(cluster.pod_cidr),
            CALICO_IPV4POOL_IPIP="Always" if ipip else "Never",
            CALICO_IPV4POOL_VXLAN="Never" if ipip else "Always",
            IP_AUTODETECTION_METHOD="kubernetes-internal-ip",
        )
        if not ipip:  # VXLAN needs no BGP, so BIRD does not run and must not be probed.
            settings["calico_backend"] = "vxlan"
            for probe in ("livenessProbe", "readinessProbe"):
                command = agent[probe]["exec"]["command"]
                command[:] = [word for word in command if not word.startswith("-bird")]

    def ports(self, encapsulation: Encapsulation | None) -> list[tuple[str, int | None]]:
        if encapsulation == "ipip":
            return [("tcp", _BGP_PORT), (IPIP, None)]
        return [("udp", _VXLAN_PORT)]

    def encapsulation_in_use(self, pools: Sequence[PodPool], host: HostFacts) -> Encapsulation | None:
        if pools:
            return "vxlan" if pools[0].modes["ipipMode"] == "Never" else "ipip"
        return "ipip" if "tunl0" in host.links and host.links["tunl0"].addresses else None

    def version(self, kubernetes: Version, running: ClusterFacts | None) -> Version:
        """A cluster keeps the one that it has, through upgrades too."""
        pods = (pod for pod in (running.pods if running else ()) if pod.name.startswith("calico-node-"))
        tags = (Version.find(container.image.rpartition("/")[2]) for pod in pods for container in pod.containers)
        return next(filter(None, tags), None) or release_for(self.releases, kubernetes).version

    def cpu_shortfall(self, host: HostFacts, kubernetes: Version, running: ClusterFacts | None) -> str | None:
        version, missing = self.version(kubernetes, running), host.system.missing_cpu_flags
        if missing and not version.is_older_than(_NEEDS_X86_64_V2):
            return f"Calico {version} needs an x86-64-v2 processor, and this one lacks {', '.join(missing)}"
        return None

    def read_pools(self, items: Iterable[Document]) -> tuple[PodPool, ...]:
        specs = {item["metadata"]["name"]: item["spec"] for item in items}
        return tuple(
            PodPool(name, IPv4Network(spec["cidr"]), {key: spec.get(key, "Never") for key in ("ipipMode", "vxlanMode")})
            for name, spec in specs.items()
            if ":" not in spec["cidr"] and not spec.get("disabled")
        )

    def pool_object(self, pool: PodPool) -> Document:
        spec = {"cidr": str(pool.network), "natOutgoing": True, "blockSize": 26, "nodeSelector": "all()", **pool.modes}
        kind = {"apiVersion": "crd.projectcalico.org/v1", "kind": "IPPool"}
        return {**kind, "metadata": {"name": pool.name}, "spec": spec}

    def needs_vxlan(self, settings: Mapping[str, str], pools: Sequence[PodPool]) -> bool:
        return any(pool.modes["vxlanMode"] != "Never" for pool in pools)

    def mtu_settings(self, settings: Mapping[str, str], mtu: int) -> tuple[dict[str, str], str]:
        return {"veth_mtu": str(mtu)}, f"mtu.:.{mtu} {CNI_CONFIGS}/10-calico.conflist"


CALICO = Calico("calico")
