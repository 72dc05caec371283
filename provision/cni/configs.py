"""The network configs in a host's CNI directory."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Network

from provision.cni.base import matches
from provision.cni.footprints import FOOTPRINTS
from provision.cni.networks import bridge
from provision.model.host_facts import HostFacts
from provision.model.paths import CNI_CONFIGS
from provision.model.snapshot import Snapshot

# A config on which no pod can start. It sorts after the pod networks' own and before Podman's or CRI-O's, so
# that pods wait for the former and do not land on the latter.
PLACEHOLDER = f"{CNI_CONFIGS}/10-zz-provision-placeholder.conflist"
PLACEHOLDER_TEXT = '{"cniVersion": "0.4.0", "name": "provision-placeholder", "plugins": [{"type": "loopback"}]}\n'
SET_ASIDE = "/etc/cni/set-aside"
HIDDEN_BY_CILIUM = ".cilium_bak"


@dataclass(frozen=True)
class CniConfig:
    path: str
    network: str
    owner: str | None
    """The pod network that wrote it. None for anyone else's, such as Podman's."""
    subnets: tuple[IPv4Network, ...]

    @property
    def is_hidden(self) -> bool:
        return self.path.endswith(HIDDEN_BY_CILIUM)

    @property
    def shadows(self) -> bool:
        """Whether the runtime would take somebody else's config in place of the pod network's."""
        return self.owner is None and self.path < PLACEHOLDER


def cni_configs(host: HostFacts) -> list[CniConfig]:
    """In the runtime's order: it uses only the first that is not hidden."""
    return [
        _parse(path, text)
        for path, text in sorted(host.files.items())
        if path.startswith(f"{CNI_CONFIGS}/") and '"provision-placeholder"' not in text
    ]


def _parse(path: str, text: str) -> CniConfig:
    # By pattern and by file name, so that a config which is not valid JSON is still recognised.
    types = re.findall(r'"type"\s*:\s*"([^"]+)"', text)
    by_plugin = (name for name, f in FOOTPRINTS.items() if any(matches(kind, f.plugins) for kind in types))
    by_name = (name for name, f in FOOTPRINTS.items() if f.plugins and re.search(rf"/\d+-{name}[^/]*$", path))
    owner = "bridge" if json.dumps(bridge.NETWORK_NAME) in text else next(by_plugin, None) or next(by_name, None)
    subnets = []
    for subnet in re.findall(r'"subnet"\s*:\s*"([^"]+)"', text):
        with suppress(ValueError):
            subnets.append(IPv4Network(subnet, strict=False))
    name = re.search(r'"name"\s*:\s*"([^"]+)"', text)
    return CniConfig(path, name[1] if name else "", owner, tuple(subnets))


def running_cni(snapshot: Snapshot, control_plane: HostFacts) -> str:
    """The pod network that a cluster has: one of the known names, "custom" or "none"."""
    configs = [config for config in cni_configs(control_plane) if not config.is_hidden]
    if snapshot.cluster is None:
        unknown = "custom" if configs and configs[0].shadows else "none"
        return next((config.owner for config in configs if config.owner), unknown)
    daemon_sets = {workload.name for workload in snapshot.cluster.workloads if workload.kind == "DaemonSet"}
    for network, footprint in FOOTPRINTS.items():
        if any(matches(name, footprint.daemon_sets) for name in daemon_sets):
            return network
    if any(config.owner == "bridge" for host in snapshot.hosts.values() for config in cni_configs(host)):
        return "bridge"
    if not configs or configs[0].owner:
        return "none"
    # An unknown config is a pod network if it hands out the cluster's range, or if an agent may have written it.
    pods = control_plane.kubernetes.control_plane and control_plane.kubernetes.control_plane.pod_cidr
    in_range = any(pods and subnet.overlaps(pods) for subnet in configs[0].subnets)
    return "custom" if in_range or (daemon_sets - {"kube-proxy"} and not configs[0].subnets) else "none"
