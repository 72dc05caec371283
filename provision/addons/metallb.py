"""MetalLB, announcing its addresses by ARP."""

from collections.abc import Sequence

from provision.cni.objects import Release, container, named
from provision.model.documents import Document

WHY = "MetalLB gives each LoadBalancer Service an address from a pool, and has one node answer for it."
NAMESPACE = "metallb-system"
POOL = "provision"
MEMBERS_PORT = 7946

RELEASE = Release(
    "metallb-native-v0.16.1.yaml",
    "https://raw.githubusercontent.com/metallb/metallb/v0.16.1/config/manifests/metallb-native.yaml",
    "bf25feebb7582ca7df845efd52ffbc2960d6cbf4cfc972f47fded9f788b67f0b",
)


def configure(objects: list[Document], pool: Sequence[str]) -> None:
    # kubeadm labels control planes as not for load balancers, so one node alone would announce nothing.
    container(named(objects, "DaemonSet", "speaker"), "speaker")["args"].append("--ignore-exclude-lb")
    if pool:
        objects.append(_resource("IPAddressPool", {"addresses": list(pool), "avoidBuggyIPs": True}))
        objects.append(_resource("L2Advertisement", {"ipAddressPools": [POOL]}))


def _resource(kind: str, spec: Document) -> Document:
    metadata = {"name": POOL, "namespace": NAMESPACE}
    return {"apiVersion": "metallb.io/v1beta1", "kind": kind, "metadata": metadata, "spec": spec}
