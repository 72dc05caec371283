"""Flannel, over VXLAN."""

import json
from collections.abc import Sequence

from provision.model.documents import Document
from provision.model.objects import container, named
from provision.model.spec import ClusterSpec

UDP_PORT = 8472


def configure(objects: Sequence[Document], cluster: ClusterSpec) -> None:
    data = named(objects, "ConfigMap", "kube-flannel-cfg")["data"]
    network = json.loads(data["net-conf.json"])
    network["Network"] = str(cluster.pod_cidr)
    network["Backend"]["MTU"] = cluster.mtu  # The card's figure; Flannel subtracts its own overhead.
    data["net-conf.json"] = json.dumps(network, indent=2)

    # Left alone it takes the card with the default route, which under NAT has one address on every node.
    agent = container(named(objects, "DaemonSet", "kube-flannel-ds"), "kube-flannel")
    agent["env"].append({"name": "NODE_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}})
    agent["args"].append("--iface=$(NODE_IP)")
