"""What kubeadm's files on a host say about the cluster that it is in."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network
from typing import TypeVar

from cryptography import x509

from provision.facts.sections import Sections
from provision.model.host_facts import ControlPlane, Kubernetes, Rootless
from provision.model.paths import CA_CERTIFICATE, KUBELET_CONF, KUBELET_CONFIG, KUBELET_FLAGS, STATIC_PODS
from provision.model.runtimes import Runtime, runtime_at
from provision.model.version import Version

Value = TypeVar("Value")

_FLAG_FILES = (KUBELET_FLAGS, "/etc/default/kubelet", "/etc/sysconfig/kubelet")


def parse_kubernetes(sections: Sections, digests: Mapping[str, str]) -> Kubernetes:
    server, *kubeconfigs = sections.text("admin").splitlines() or [""]
    kubelet_flags = "\n".join(map(sections.text, _FLAG_FILES))
    driver = re.search(r"^cgroupDriver: *(\w+)", sections.text(KUBELET_CONFIG), re.M)
    state = sections.text("cluster_state").split()
    return Kubernetes(
        joined=KUBELET_CONF in digests,
        node_name=_node_name(sections.text("kubelet_certificate")),
        node_ip=_flag(kubelet_flags, "node-ip", IPv4Address),
        ca_certificate=sections.text(CA_CERTIFICATE) or None,
        cgroup_driver=driver[1] if driver else None,
        control_plane=_control_plane(sections, server),
        current_kubeconfigs=tuple(kubeconfigs),
        has_extra_kubelet_flags=bool(re.search(r"(?m)^KUBELET_EXTRA_ARGS=.?--", kubelet_flags)),
        has_files="files" in state,
        has_etcd_data="etcd" in state,
        init_finished="finished" in state,
        interrupted="interrupted" in state,
        others=tuple(sections.text("other_kubernetes").split()),
        cluster_name=next(iter(sections.text("cluster_name").replace('"', "").split()), None),
        runtime=_runtime(sections, kubelet_flags),
        rootless=next((Rootless(user, int(pid[0]) if pid else None) for user, *pid in sections.rows("rootless")), None),
    )


def _runtime(sections: Sections, kubelet_flags: str) -> Runtime:
    """kubeadm moved the socket from a flag to the kubelet's config in 1.34."""
    configs = sections.text("/var/lib/kubelet/instance-config.yaml") + sections.text(KUBELET_CONFIG)
    configured = re.search(r"^containerRuntimeEndpoint: *[\"']?([^\s\"']+)", configs, re.M)
    endpoint = _flag(kubelet_flags, "container-runtime-endpoint", str) or (configured[1] if configured else "")
    return runtime_at(endpoint) or "containerd"


def _control_plane(sections: Sections, server: str) -> ControlPlane | None:
    api_server = sections.text(f"{STATIC_PODS}/kube-apiserver.yaml")
    if not (api_server and server):
        return None
    image = re.search(r"image: .*:(v[\d.]+)", api_server)
    return ControlPlane(
        version=Version.find(image[1]) if image else None,
        address=_flag(api_server, "advertise-address", IPv4Address),
        pod_cidr=_flag(sections.text(f"{STATIC_PODS}/kube-controller-manager.yaml"), "cluster-cidr", _network),
        service_cidr=_flag(api_server, "service-cluster-ip-range", _network),
        server=server,
        has_local_etcd=f"{STATIC_PODS}/etcd.yaml" in sections.texts,
        etcd_directory=_flag(sections.text(f"{STATIC_PODS}/etcd.yaml"), "data-dir", str) or "/var/lib/etcd",
        port=_flag(api_server, "secure-port", int) or 6443,
    )


def _network(text: str) -> IPv4Network:
    return IPv4Network(text, strict=False)


def _flag(text: str, name: str, parse: Callable[[str], Value]) -> Value | None:
    """The IPv4 value of a flag. The last one counts, as on a command line."""
    for values in reversed(re.findall(rf"^[^#\n]*--{name}[= ]([^\s\"']+)", text, re.M)):
        for value in values.split(","):
            with suppress(ValueError):
                return parse(value)
    return None


def _node_name(pem: str) -> str | None:
    with suppress(ValueError, IndexError):
        subject = x509.load_pem_x509_certificate(pem.encode()).subject
        name = str(subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)[0].value).removeprefix("system:node:")
        return name if re.fullmatch(r"[a-z0-9][a-z0-9.-]*", name) else None  # It is put into commands.
    return None
