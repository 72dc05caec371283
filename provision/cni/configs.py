"""The network configs in a host's CNI directory."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Network

from provision.cni import bridge
from provision.cni.footprints import FOOTPRINTS, matches
from provision.model.host_facts import HostFacts
from provision.model.paths import CNI_CONFIGS
from provision.model.snapshot import Snapshot


@dataclass(frozen=True)
class CniConfig:
    path: str
    owner: str | None
    """The pod network that wrote it. None for anyone else's, such as Podman's."""
    subnets: tuple[IPv4Network, ...]


def cni_configs(host: HostFacts) -> list[CniConfig]:
    """In the runtime's order: it uses only the first."""
    return [_parse(path, text) for path, text in sorted(host.files.items()) if path.startswith(f"{CNI_CONFIGS}/")]


def _parse(path: str, text: str) -> CniConfig:
    # By pattern, so that a config which is not valid JSON is still recognised.
    types = re.findall(r'"type"\s*:\s*"([^"]+)"', text)
    owner = next((f.name for f in FOOTPRINTS if any(matches(kind, f.plugins) for kind in types)), None)
    subnets = []
    for subnet in re.findall(r'"subnet"\s*:\s*"([^"]+)"', text):
        with suppress(ValueError):
            subnets.append(IPv4Network(subnet, strict=False))
    return CniConfig(path, "bridge" if json.dumps(bridge.NETWORK_NAME) in text else owner, tuple(subnets))


def running_cni(snapshot: Snapshot, control_plane: HostFacts) -> str:
    """The pod network that a cluster has: one of the known names, "custom" or "none"."""
    configs = cni_configs(control_plane)
    if snapshot.cluster is None:
        return next((config.owner for config in configs if config.owner), "none")
    daemon_sets = [workload.name for workload in snapshot.cluster.workloads if workload.kind == "DaemonSet"]
    for footprint in FOOTPRINTS:
        if any(matches(name, footprint.daemon_sets) for name in daemon_sets):
            return footprint.name
    if any(config.owner == "bridge" for host in snapshot.hosts.values() for config in cni_configs(host)):
        return "bridge"
    return "custom" if configs and configs[0].owner is None else "none"
