"""Calico, from its plain manifest: over VXLAN, or IPIP with BGP."""

from collections.abc import Sequence

from provision.cni.objects import Release, container, named, set_environment
from provision.model.documents import Document
from provision.model.spec import ClusterSpec
from provision.model.version import Version

VXLAN_PORT = 4789
BGP_PORT = 179

# The oldest Kubernetes minor that each release is used for.
_RELEASES = (
    (34, "v3.32.1", "a1df919d9721cf667accdc3e72848911b0cb25cfab7d2478ad0c996302c95744"),
    (32, "v3.31.7", "d6d8a489a4ed8e5b8efd8b339047b496ca657b55ee2e3618e791507b0a853e8d"),
    (31, "v3.30.7", "ed105288f27c7ba4cae143bcaa3f6425f02d84fa94a4786cc8e3d371412c1a36"),
    (29, "v3.29.7", "b200cb3c2c7341717abe98e4acc80a13117bcd2c9c46ad46e8c209c5753f0b2f"),
    (26, "v3.26.5", "2468a8c939658b959860b0e78c3d2f420c53bb08af7511f3d335e051f9db8b22"),
    (0, "v3.24.6", "1e8825b3bc56bd1b2a7565783630a97a09a4fd9f92767d013e4201cf8f88812c"),
)


def release_for(kubernetes: Version) -> Release:
    _, tag, sha256 = next(entry for entry in _RELEASES if kubernetes.minor >= entry[0])
    url = f"https://raw.githubusercontent.com/projectcalico/calico/{tag}/manifests/calico.yaml"
    return Release(f"calico-{tag}.yaml", url, sha256)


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
