"""Whether a machine's disk and processor can carry a node. `up` refuses by this, and `doctor` names it."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from provision.cni.networks import pod_network
from provision.model.documents import Document, dig
from provision.model.fields import KubeadmKind
from provision.model.host_facts import HostFacts
from provision.model.paths import KUBELET_CONFIG
from provision.model.runtimes import Runtime
from provision.model.version import Version

MORE_DISK = "Grow the disk and its file system, or free that much."
NEWER_CPU = (
    "Give the VM the computer's own processor (Proxmox: `cpu: host`; Hyper-V: turn processor compatibility off), "
    "or use `cni: flannel`."
)

# In MB, and on the low side, so that no machine that would do is refused. An image is stored packed and unpacked.
_PROGRAMS_MB, _ETCD_MB = 400, 200
_NODE_IMAGES_MB, _CONTROL_PLANE_IMAGES_MB = 200, 400
_DEFAULT_EVICTION = {"nodefs.available": "10%", "imagefs.available": "15%"}
_BYTES = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}


@dataclass(frozen=True)
class Load:
    """What a host is to carry."""

    kubernetes: Version
    cni: str
    runtime: Runtime
    is_control_plane: bool
    eviction: Mapping[str, str]
    """The kubelet's evictionHard. Empty for its default."""


def eviction_in(overrides: Mapping[KubeadmKind, Document]) -> dict[str, str]:
    given = dig(overrides, "KubeletConfiguration", "evictionHard")
    return {signal: str(limit) for signal, limit in given.items()} if isinstance(given, dict) else {}


def eviction_on(member: HostFacts) -> dict[str, str]:
    """What a cluster that is there gives its kubelets, whatever the inventory says."""
    block = re.search(r"(?m)^evictionHard:\n((?: .*\n)*)", member.files.get(KUBELET_CONFIG, ""))
    return dict(re.findall(r"([\w.]+): [\"']?([^\s\"']+)", block[1])) if block else {}


def disk_shortfalls(host: HostFacts, load: Load) -> Iterator[str]:
    """One line for each file system that is too small. What the host has already is not counted again."""
    if not {"programs", "etcd", "kubelet", load.runtime} <= set(systems := host.file_systems):
        return
    to_come: Counter[str] = Counter()
    for holder, megabytes in _still_to_store(host, load).items():
        to_come[systems[holder].mount] += megabytes
    holders = ("programs", "etcd", "kubelet", load.runtime)
    for mount, system in {systems[name].mount: systems[name] for name in holders}.items():
        spare = _reserve(host, mount, load.runtime, load.eviction)
        if system.free_mb < (needed := to_come[mount] + spare):
            yield (
                f"{mount} has {system.free_mb} MB free, and needs {needed} MB: {to_come[mount]} for "
                f"what is still to be installed, and {spare} below which the kubelet evicts pods"
            )


def kubelet_reserve(member: HostFacts, mount: str) -> int:
    """The MB that have to stay free on that file system, or the kubelet evicts pods."""
    return _reserve(member, mount, member.kubernetes.runtime, eviction_on(member))


def _reserve(host: HostFacts, mount: str, runtime: Runtime, eviction: Mapping[str, str]) -> int:
    signals = {"kubelet": "nodefs.available", runtime: "imagefs.available"}
    watched = ((signal, host.file_systems.get(holder)) for holder, signal in signals.items())
    limits = eviction or _DEFAULT_EVICTION
    sizes = (_megabytes(limits.get(name, ""), fs.size_mb) for name, fs in watched if fs and fs.mount == mount)
    return max(sizes, default=0)


def _still_to_store(host: HostFacts, load: Load) -> dict[str, int]:
    def lacks(pattern: str) -> bool:
        return not any(re.search(pattern, image) for image in host.images_in(load.runtime))

    tag = rf":v{load.kubernetes}\b"
    images = _NODE_IMAGES_MB if lacks(f"/kube-proxy{tag}") else 0
    if load.is_control_plane and lacks(f"/kube-apiserver{tag}"):
        images += _CONTROL_PLANE_IMAGES_MB
    if lacks(f"/{load.cni}"):
        images += pod_network(load.cni).image_mb
    return {
        "programs": 0 if load.kubernetes.accepts(host.programs.get("kubelet")) else _PROGRAMS_MB,
        "etcd": _ETCD_MB if load.is_control_plane and not host.kubernetes.has_etcd_data else 0,
        load.runtime: images,
    }


def _megabytes(limit: str, size_mb: int) -> int:
    """What the kubelet would refuse counts as nothing here: kubeadm says what is wrong with it."""
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?)(%|[KMG]i|[kMG]?)", limit)):
        return 0
    number, unit = float(found[1]), found[2]
    if unit == "%":
        return 0 if number == 100 else int(size_mb * number / 100)  # 100% is how a threshold is turned off.
    return int(number * _BYTES[unit]) >> 20
