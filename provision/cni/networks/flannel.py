"""Flannel, over VXLAN."""

import json
import re
from collections.abc import Mapping, Sequence

from provision.cni.base import AgentNames, Footprint, PodNetwork, Tunnel, cni_state
from provision.model.documents import Document
from provision.model.fields import Encapsulation
from provision.model.objects import container, named
from provision.model.snapshot import PodPool
from provision.model.spec import ClusterSpec
from provision.model.upstream import one_file

SUBNET_FILE = "/run/flannel/subnet.env"
_TUNNEL = Tunnel(8472, overhead=50)
_RELEASE = one_file(
    "flannel-io/flannel",
    "0.28.9",
    "Documentation/kube-flannel.yml",
    "e875824be2f552b45711dbda91af81b17eb961d00025d914d9fef18fad8f09c0",
)


class Flannel(PodNetwork):
    releases = (_RELEASE,)
    namespaces = ("kube-flannel",)
    image_mb = 100
    uses_bridge = True
    tolerates_no_execute = False
    agent = AgentNames(
        names=("kube-flannel-ds", "kube-flannel-ds-amd64", "kube-flannel"),
        selector="app=flannel",
        config_map="kube-flannel-cfg",
        config_key="cni-conf.json",
        other_keys=("net-conf.json",),
        annotations=("flannel.alpha.coreos.com/public-ip", "flannel.alpha.coreos.com/backend-data"),
    )
    tunnels = {"flannel.1": _TUNNEL}
    state_files = (SUBNET_FILE,)
    footprint = Footprint(
        daemon_sets=("kube-flannel*",),
        plugins=("flannel",),
        links={
            **dict.fromkeys(("flannel.[0-9]*", "flannel-v6.[0-9]*"), "vxlan"),
            **dict.fromkeys(("flannel-wg", "flannel-wg-v6"), "wireguard"),
            "flannel.ipip": "ipip",
            "flannel0": "tun",
        },
        paths=("/run/flannel", "/var/lib/cni/flannel", *cni_state("cbr0")),
        chains=("FLANNEL-FWD", "FLANNEL-POSTRTG"),
        main_chains=("FLANNEL-*",),
        rule_comments=("flanneld masq", "flanneld forward"),
        nft_tables=("flannel-ipv[46]",),
    )

    def configure(self, objects: Sequence[Document], cluster: ClusterSpec) -> None:
        data = named(objects, "ConfigMap", "kube-flannel-cfg")["data"]
        network = json.loads(data["net-conf.json"])
        network["Network"] = str(cluster.pod_cidr)
        network["Backend"]["MTU"] = cluster.mtu  # The card's figure; Flannel subtracts its own overhead.
        data["net-conf.json"] = json.dumps(network, indent=2)

        # Left alone it takes the card with the default route, which under NAT has one address on every node.
        agent = container(named(objects, "DaemonSet", "kube-flannel-ds"), "kube-flannel")
        agent["env"].append({"name": "NODE_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}})
        agent["args"].append("--iface=$(NODE_IP)")

    def ports(self, encapsulation: Encapsulation | None) -> list[tuple[str, int | None]]:
        return [("udp", _TUNNEL.port)]

    def needs_vxlan(self, settings: Mapping[str, str], pools: Sequence[PodPool]) -> bool:
        return '"vxlan"' in settings.get("net-conf.json", "")

    def mtu_settings(self, settings: Mapping[str, str], mtu: int) -> tuple[dict[str, str], str]:
        old = re.sub(r',\s*"MTU": *\d+|"MTU": *\d+,', "", settings["net-conf.json"])
        text = re.sub(r'("Backend": *\{)', rf'\1"MTU": {mtu + _TUNNEL.overhead}, ', old)
        return {"net-conf.json": text}, f"FLANNEL_MTU={mtu}$ {SUBNET_FILE}"


FLANNEL = Flannel("flannel")
