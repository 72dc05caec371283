"""The config from which kubeadm can generate a cluster again: the stored one, or else what the nodes hold."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_network
from urllib.parse import urlsplit

import yaml

from provision.model.documents import Document, dig, merged
from provision.model.examination import Examination
from provision.model.host_facts import HostFacts
from provision.model.paths import ADMIN_CONF, INIT_CONFIG, KUBELET_CONF, PATCHES, STATIC_PODS
from provision.model.upstream import kubeadm_api

_SERVING_CERTIFICATE = "/etc/kubernetes/pki/apiserver.crt"
_SHARED_KUBECONFIGS = (ADMIN_CONF, "/etc/kubernetes/super-admin.conf", KUBELET_CONF)


@dataclass(frozen=True)
class KubeadmConfig:
    examination: Examination
    cluster: Document
    """The ClusterConfiguration."""

    def text_for(self, host: HostFacts, patches: str = "") -> str:
        address, port = own_endpoint(host)
        init = {
            "apiVersion": self.cluster["apiVersion"],
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": address, "bindPort": port},
            # Without a socket, kubeadm would look for the runtime, which may be what is broken.
            "nodeRegistration": {"name": _node_name(host), "criSocket": "unix:///run/unused.sock"},
            **({"patches": {"directory": patches}} if patches else {}),
        }
        names = [*dig(self.cluster, "apiServer", "certSANs", default=()), *_serving_names(self.examination, host)]
        return yaml.safe_dump_all([init, merged(self.cluster, {"apiServer": {"certSANs": names}})])


def owners_patches(host: HostFacts) -> str:
    """The folder that it was built with. provision's own patches only set how often a pod is probed."""
    folder: str = dig(_built_with(host), "InitConfiguration", "patches", "directory", default="")
    return "" if folder == PATCHES else folder


def _built_with(host: HostFacts) -> dict[str, Document]:
    """By kind. Only a first control plane that provision has built has it."""
    with suppress(yaml.YAMLError, TypeError, KeyError):
        return {document["kind"]: document for document in yaml.safe_load_all(host.files[INIT_CONFIG])}
    return {}


def shared_server(examination: Examination) -> str:
    """The API server's URL, as most kubeconfigs have it."""
    configs = (vitals.kubeconfigs.get(path) for vitals in examination.vitals.values() for path in _SHARED_KUBECONFIGS)
    return _commonest(config.server for config in configs if config)


def own_endpoint(host: HostFacts) -> tuple[str, int]:
    """kubeadm notes it in the manifest, apart from the flags that may have been edited."""
    if noted := re.search(r"advertise-address\.endpoint: ([\d.]+):(\d+)", _manifest(host, "kube-apiserver")):
        return noted[1], int(noted[2])
    plane = host.kubernetes.control_plane
    etcd = re.search(r"advertise-client-urls: https://([\d.]+)", _manifest(host, "etcd"))
    address = (plane and plane.address) or (etcd and etcd[1]) or host.kubernetes.node_ip or host.ssh_address
    return str(address), plane.port if plane else 6443


def held_by(examination: Examination, host: HostFacts) -> dict[str, Document]:
    """By kind. Any one value may be the wrong one, so each is taken where several places agree."""
    manifests = "\n".join(
        _manifest(host, name) for name in ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
    )
    images = re.findall(r"image: (\S+)/kube-[\w-]+:(\S+)", manifests)
    kubeadm = host.programs.get("kubeadm")
    version = _commonest(tag for _, tag in images) or f"v{kubeadm}"
    if dig(built_with := _built_with(host), "ClusterConfiguration", "kubernetesVersion") == version:
        return built_with
    names = _serving_names(examination, host)
    ranges = re.findall(r"--service-cluster-ip-range=(\S+)", manifests)
    pods = re.search(r"--cluster-cidr=(\S+)", manifests)
    prefix = "kubernetes.default.svc."
    networking = {
        "serviceSubnet": next((text for text in ranges if _first_address(text) in names), "10.96.0.0/12"),
        "podSubnet": pods[1] if pods else "",
        "dnsDomain": next((name.removeprefix(prefix) for name in names if name.startswith(prefix)), "cluster.local"),
    }
    cluster = {
        "apiVersion": kubeadm_api(kubeadm),
        "kind": "ClusterConfiguration",
        "kubernetesVersion": version,
        "imageRepository": _commonest(registry for registry, _ in images) or "registry.k8s.io",
        "controlPlaneEndpoint": urlsplit(shared_server(examination)).netloc,
        "networking": networking,
        "clusterName": host.kubernetes.cluster_name or "kubernetes",
        "etcd": _etcd(host),
    }
    return {"ClusterConfiguration": cluster}


def _etcd(host: HostFacts) -> Document:
    flags = dict(re.findall(r"--etcd-(\w+)=(\S+)", _manifest(host, "kube-apiserver")))
    if "servers" in flags and not (_manifest(host, "etcd") or host.kubernetes.has_etcd_data):
        files = {f"{name}File": flags.get(f"{name}file", "") for name in ("ca", "cert", "key")}
        return {"external": {"endpoints": flags["servers"].split(","), **files}}
    image = re.search(r"image: (\S+:(\S+))", _manifest(host, "etcd"))
    return {"local": {"imageTag": image[2]} if image and image[1] in host.images_in(host.kubernetes.runtime) else {}}


def _manifest(host: HostFacts, name: str) -> str:
    return host.files.get(f"{STATIC_PODS}/{name}.yaml", "")


def _node_name(host: HostFacts) -> str:
    return host.kubernetes.node_name or host.system.hostname.lower()


def _serving_names(examination: Examination, host: HostFacts) -> tuple[str, ...]:
    certificate = examination.vitals[host.name].certificates.get(_SERVING_CERTIFICATE)
    return certificate.names if certificate else ()


def _first_address(ranges: str) -> str:
    with suppress(ValueError, IndexError):
        return str(ip_network(ranges.partition(",")[0], strict=False)[1])
    return ""


def _commonest(texts: Iterable[str]) -> str:
    return next((text for text, _ in Counter(texts).most_common(1)), "")
