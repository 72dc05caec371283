"""kubeadm's config: v1beta3 up to Kubernetes 1.30 and v1beta4 after, with the user's overrides on top."""

from dataclasses import replace
from typing import Any

import yaml

from provision.addons import ADDONS
from provision.decide.runtimes import DOCKER_GATE, needs_docker_gate
from provision.model.change import NotYetError
from provision.model.documents import Document, dig, merged
from provision.model.fields import KubeadmKind
from provision.model.hosts import Role
from provision.model.runtimes import SOCKETS
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, NodeSpec
from provision.model.upstream import kubeadm_api
from provision.model.version import Version
from provision.tasks.cluster.kubeadm_patches import START_SECONDS

TOKEN_MINUTES = 15
DISCOVERY_FILE = "/etc/provision/discovery.conf"
INSTALLED_VERSION = "$(kubeadm version -o short)"

_REGISTRY = "registry.k8s.io"
_FLAG_KEYS = ("extraArgs", "kubeletExtraArgs")
# No node can join before the controller manager works. Left alone, it takes up to 4 s to lead and 5 s to start.
_QUICK_START = {"leader-elect-retry-period": "1s", "kube-api-qps": 200, "kube-api-burst": 300}
_NEEDED_IN_STOCK = ("kubernetesVersion", "networking", "controlPlaneEndpoint")
_COMPONENT_APIS = {
    "KubeletConfiguration": "kubelet.config.k8s.io/v1beta1",
    "KubeProxyConfiguration": "kubeproxy.config.k8s.io/v1alpha1",
}


def exact_version(cluster: ClusterSpec, snapshot: Snapshot) -> Version:
    """With its patch, and only once the control plane has its kubeadm."""
    first = snapshot.hosts[cluster.first_control_plane.host]
    installed = first.programs.get("kubeadm")
    running = first.kubernetes.control_plane and first.kubernetes.control_plane.version == cluster.kubernetes
    if not installed or not (running or cluster.suitable_kubernetes.accepts(installed)):
        raise NotYetError
    return installed if cluster.kubernetes.patch is None else cluster.kubernetes


def cluster_configuration(cluster: ClusterSpec, version: Version, stock: bool = False) -> Document:
    """`stock` leaves out what only makes a build quicker or more patient, and what is kubeadm's default."""
    overrides = cluster.kubeadm.get("ClusterConfiguration", {})
    # kubeadm adds CoreDNS's extra path only to its own default registry, which for 1.24 is another.
    own_registry = overrides.get("imageRepository", _REGISTRY) != _REGISTRY
    config: dict[str, object] = {
        "clusterName": cluster.name,
        "kubernetesVersion": f"v{version}",  # Or kubeadm would ask the internet.
        "imageRepository": _REGISTRY,
        "dns": {} if own_registry else {"imageRepository": f"{_REGISTRY}/coredns"},
        "networking": {"podSubnet": str(cluster.pod_cidr), "serviceSubnet": str(cluster.service_cidr)},
        "controllerManager": {"extraArgs": _QUICK_START},
        **({"controlPlaneEndpoint": str(cluster.endpoint)} if cluster.endpoint else {}),
    }
    if version.series >= (1, 31):
        config["encryptionAlgorithm"] = "ECDSA-P256"  # RSA keys take seconds to make.
    else:
        config["apiServer"] = {"timeoutForControlPlane": f"{START_SECONDS}s"}
    if stock:
        needed = _NEEDED_IN_STOCK if version.series >= (1, 25) else (*_NEEDED_IN_STOCK, "imageRepository", "dns")
        config = {key: value for key, value in config.items() if key in needed}
    document = _document("ClusterConfiguration", config, cluster, version)
    has_docker = any(node.runtime == "docker" for node in cluster.nodes)
    if has_docker and needs_docker_gate(version):
        # As a flag of its own, which the API server merges with any that lists the user's gates.
        flags = [{"name": "feature-gates", "value": DOCKER_GATE}, *dig(document, "apiServer", "extraArgs", default=())]
        return merged(document, {"apiServer": {"extraArgs": flags}})
    return document


def init_config(cluster: ClusterSpec, node: NodeSpec, version: Version, patches: str | None = None) -> str:
    init: dict[str, object] = {
        "bootstrapTokens": [{"ttl": f"{TOKEN_MINUTES}m"}],
        "localAPIEndpoint": {"advertiseAddress": str(node.node_ip)},
        "nodeRegistration": _registration(node),
        **({"patches": {"directory": patches}} if patches else {}),
    }
    if version.series >= (1, 31):
        init["timeouts"] = {"controlPlaneComponentHealthCheck": f"{START_SECONDS}s"}
    documents = [_document("InitConfiguration", init, cluster, version), *shared_documents(cluster, version).values()]
    return yaml.safe_dump_all(documents, sort_keys=False)


def stock_init_documents(cluster: ClusterSpec, node: NodeSpec, version: Version) -> list[Document]:
    """Only what this cluster cannot do without."""
    init = {"localAPIEndpoint": {"advertiseAddress": str(node.node_ip)}, "nodeRegistration": _registration(node)}
    documents = [
        _document("InitConfiguration", init, cluster, version),
        *shared_documents(cluster, version, True).values(),
    ]
    return [document for document in documents if document.keys() - {"apiVersion", "kind"}]


def shared_documents(cluster: ClusterSpec, version: Version, stock: bool = False) -> dict[KubeadmKind, Document]:
    """Those that the cluster stores, for all of its nodes."""
    strict_arp = any(ADDONS[name].needs_strict_arp for name in cluster.addons)
    ipvs = strict_arp and dig(cluster.kubeadm, "KubeProxyConfiguration", "mode") == "ipvs"
    proxy: Document = {} if stock else {"iptables": {"minSyncPeriod": "100ms"}}
    proxy |= {"ipvs": {"strictARP": True}} if ipvs else {}
    kubelet = {} if stock and cluster.cgroup_driver == "systemd" else {"cgroupDriver": cluster.cgroup_driver}
    return {
        "ClusterConfiguration": cluster_configuration(cluster, version, stock),
        "KubeletConfiguration": _document("KubeletConfiguration", kubelet, cluster, version),
        "KubeProxyConfiguration": _document("KubeProxyConfiguration", proxy, cluster, version),
    }


def node_document(kind: KubeadmKind, cluster: ClusterSpec, node: NodeSpec) -> Document:
    """What an InitConfiguration or a JoinConfiguration says of the node itself."""
    return _document(kind, {"nodeRegistration": _registration(node)}, cluster, cluster.kubernetes)


def own_address(cluster: ClusterSpec, node: NodeSpec) -> Document:
    """The InitConfiguration with which a phase of `kubeadm init` serves any control plane."""
    api = {"advertiseAddress": str(node.node_ip), "bindPort": cluster.api_port}
    init = {"localAPIEndpoint": api, "nodeRegistration": _registration(node)}
    return _document("InitConfiguration", init, replace(cluster, kubeadm={}), cluster.kubernetes)


def config_to_validate(cluster: ClusterSpec, version: Version) -> str:
    """All five documents. The join leads nowhere."""
    first = cluster.first_control_plane
    token = {"apiServerEndpoint": "localhost:6443", "token": f"{'0' * 6}.{'0' * 16}", "unsafeSkipCAVerification": True}
    ours = {"discovery": {"bootstrapToken": token}, "nodeRegistration": _registration(first)}
    join = _document("JoinConfiguration", ours, cluster, version) | {"discovery": ours["discovery"]}
    return f"{init_config(cluster, first, version)}---\n{yaml.safe_dump(join)}"


def join_config(cluster: ClusterSpec, node: NodeSpec, version: Version, token: str, key: str = "") -> str:
    # The file holds the CA, read over SSH, so the node trusts no other API server. It is also quicker than
    # discovery by token, which polls every five seconds.
    discovery = {"file": {"kubeConfigPath": DISCOVERY_FILE}, "tlsBootstrapToken": token}
    return join_config_with(discovery, cluster, node, version, key)


def join_config_with(discovery: Document, cluster: ClusterSpec, node: NodeSpec, version: Version, key: str) -> str:
    """A control plane needs the `key` to the certificates that were uploaded for it."""
    registration = _registration(node, own_resolvers(cluster, node))
    join = {"discovery": discovery, "nodeRegistration": registration}
    if node.role is Role.CONTROL_PLANE:
        api = {"advertiseAddress": str(node.node_ip), "bindPort": cluster.api_port}
        join["controlPlane"] = {"localAPIEndpoint": api, "certificateKey": key}
    return yaml.safe_dump(_document("JoinConfiguration", join, cluster, version), sort_keys=False)


def upload_config(cluster: ClusterSpec, key: str) -> str:
    first = cluster.first_control_plane
    init = {
        "certificateKey": key,
        "localAPIEndpoint": {"advertiseAddress": str(first.node_ip)},
        "nodeRegistration": _registration(first),
    }
    return yaml.safe_dump(_document("InitConfiguration", init, cluster, cluster.kubernetes), sort_keys=False)


def flag_pairs(flags: Document | list[Document] | None) -> list[tuple[str, str]]:
    """The names and values of a generated document's flags, in either API's shape."""
    return list(flags.items()) if isinstance(flags, dict) else [(flag["name"], flag["value"]) for flag in flags or ()]


def _registration(node: NodeSpec, flags: Document | None = None) -> Document:
    flags = {"node-ip": str(node.node_ip), **(flags or {})}
    return {"name": node.name, "criSocket": SOCKETS[node.runtime], "kubeletExtraArgs": flags}


def own_resolvers(cluster: ClusterSpec, node: NodeSpec) -> Document:
    """Many patches of kubeadm hand every node the path of systemd-resolved's file, if the control plane runs that."""
    may_leak = cluster.first_control_plane.has_systemd_resolved and cluster.kubernetes.series <= (1, 37)
    is_the_users = dig(cluster.kubeadm, "KubeletConfiguration", "resolvConf") is not None
    return {"resolv-conf": "/etc/resolv.conf"} if may_leak and not (node.has_systemd_resolved or is_the_users) else {}


def _document(kind: KubeadmKind, ours: Document, cluster: ClusterSpec, version: Version) -> Document:
    flags_as_lists = version.series >= (1, 31)
    api = _COMPONENT_APIS.get(kind, kubeadm_api(version))
    document = merged({"apiVersion": api, "kind": kind, **ours}, _flags_by_name(cluster.kubeadm.get(kind, {})))
    return dict(_flags_for_kubeadm(document, flags_as_lists))


def _flags_by_name(value: Any, key: str = "") -> Any:
    """Users may write flags in either API's shape. As a mapping, theirs merge with ours."""
    if key in _FLAG_KEYS and isinstance(value, list) and all(isinstance(flag, dict) for flag in value):
        return {
            flag.get("name"): [f.get("value") for f in value if f.get("name") == flag.get("name")] for flag in value
        }
    return {name: _flags_by_name(item, name) for name, item in value.items()} if isinstance(value, dict) else value


def _flags_for_kubeadm(value: Any, as_lists: bool, key: str = "") -> Any:
    if not isinstance(value, dict):
        return value
    if key not in _FLAG_KEYS:
        return {name: _flags_for_kubeadm(item, as_lists, name) for name, item in value.items()}
    flags = [
        (name, str(item).lower() if isinstance(item, bool) else str(item))
        for name, items in value.items()
        for item in (items if isinstance(items, list) else [items])
    ]
    return [{"name": name, "value": item} for name, item in flags] if as_lists else dict(flags)
