"""Calico, from its plain manifest: over VXLAN, or IPIP with BGP."""

from collections.abc import Sequence

from provision.model.documents import Document
from provision.model.objects import container, named, set_environment
from provision.model.spec import ClusterSpec

VXLAN_PORT = 4789
BGP_PORT = 179


def configure(objects: Sequence[Document], cluster: ClusterSpec) -> None:
    ipip = cluster.encapsulation == "ipip"
    settings = named(objects, "ConfigMap", "calico-config")["data"]
    settings["veth_mtu"] = str(cluster.mtu - (20 if ipip else 50))  # The pods' figure, less the tunnel's overhead.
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
