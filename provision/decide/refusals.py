"""Refuse, before anything changes, an inventory that cannot work or a machine that cannot be its node."""

import json
import tomllib
from collections.abc import Collection, Iterable, Iterator

from provision.cni.networks import pod_network
from provision.decide import capacity
from provision.decide.endpoint import ENDPOINT_OVERRIDE
from provision.decide.runtimes import runtime_misfits
from provision.inventory.settings import Inventory
from provision.model.documents import dig
from provision.model.errors import InputError
from provision.model.host_facts import HostFacts
from provision.model.hosts import Role
from provision.model.paths import (
    CONTAINERD_CONFIG,
    CRICTL_CONFIG,
    CRIO_CONFIG,
    DOCKER_CONFIG,
    KUBELET_CONFIG,
    SELINUX_CONFIG,
)
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, NodeSpec

# What the inventory's own keys decide. An override would slip past the checks that they get.
_DECIDED = {
    "ClusterConfiguration.kubernetesVersion": "cluster.kubernetes",
    "ClusterConfiguration.networking.podSubnet": "cluster.pod_cidr",
    "ClusterConfiguration.networking.serviceSubnet": "cluster.service_cidr",
    "InitConfiguration.localAPIEndpoint.advertiseAddress": "the host's node_ip",
    "JoinConfiguration.controlPlane": "the hosts under control_planes",
    "InitConfiguration.nodeRegistration.name": "the host's name",
    "JoinConfiguration.nodeRegistration.name": "the host's name",
}
_ESSENTIAL_FACTS = {"system", "links", "routes", "resolvers", "swaps", "swap_units", "packages", "programs", "services"}
_EDITED_FILES = {"/etc/hosts", "/etc/fstab", CRICTL_CONFIG, CONTAINERD_CONFIG, DOCKER_CONFIG, SELINUX_CONFIG}


def check_inventory(inventory: Inventory) -> None:
    """What can be refused without connecting."""
    if inventory.all_obstacles:
        raise InputError("\n".join(inventory.all_obstacles), [host.name for host in inventory.hosts if host.obstacles])
    if not inventory.has_roles:
        raise InputError("This needs an inventory, which says what each host is for.")
    if len(balancers := [host.name for host in inventory.load_balancers]) > 1:
        raise InputError(
            f"provision sets up one load balancer, and the inventory has {', '.join(balancers)}. If they share a "
            "virtual address already, give that as cluster.endpoint and leave them out.",
            balancers,
        )
    if (balancers or inventory.cluster.endpoint) and dig(inventory.kubeadm, *ENDPOINT_OVERRIDE):
        raise InputError(f"kubeadm.{'.'.join(ENDPOINT_OVERRIDE)} is set too. Give the address as cluster.endpoint.")
    for path, key in _DECIDED.items():
        if dig(inventory.kubeadm, *path.split(".")) is not None:
            raise InputError(f"kubeadm.{path} cannot be overridden. Set {key} instead.")
    _check_marks(inventory)


def _check_marks(inventory: Inventory) -> None:
    if marked := [host.name for host in inventory.load_balancers if host.labels or host.taints]:
        raise InputError(f"{marked[0]} is no node, so it takes no labels or taints.", marked)
    untainted = [host for host in inventory.nodes if not any(taint.keeps_pods_off for taint in host.taints)]
    if not untainted:
        raise InputError("Every node has a taint that keeps pods off, so CoreDNS could run nowhere. Leave one without.")
    planes_take_pods = inventory.cluster.untaint or not inventory.workers
    if inventory.addons and not any(h.role is Role.WORKER or h.also_worker or planes_take_pods for h in untainted):
        raise InputError(
            "Every worker has a taint that keeps pods off, so the add-ons could run nowhere. "
            "Leave one without, or set cluster.untaint to true."
        )


def refuse_rootless(hosts: Iterable[HostFacts]) -> None:
    """Run as root, kubeadm would build a second node beside it, or delete its files."""
    why = "runs a rootless node here, which provision can diagnose and never changes. Use the tools that made it."
    _refuse({h.name: [f"the user {node.user} {why}"] for h in hosts if (node := h.kubernetes.rootless)})


def check_systems(hosts: list[HostFacts]) -> None:
    refuse_rootless(hosts)
    _refuse({host.name: list(_system_problems(host)) for host in hosts})


def check_fit(cluster: ClusterSpec, snapshot: Snapshot, members: Collection[str]) -> None:
    """`members` are the hosts that stay as they are."""
    first = cluster.first_control_plane
    lead = None if first.joining else snapshot.hosts[first.host]
    network, running = pod_network(cluster.cni), snapshot.cluster if lead else None
    problems: dict[str, list[str]] = {}
    for node in cluster.nodes:
        host = snapshot.hosts[node.host]
        found = problems[node.host] = [] if node.host in members else list(_misfits(cluster, node, host, lead))
        found += _unusable_settings(cluster, node, host)
        if not network.tolerates_no_execute and any(taint.effect == "NoExecute" for taint in node.taints):
            found.append(f"a NoExecute taint would evict {network.title}'s own pod from it. Use NoSchedule.")
        gets_network = node.joining or cluster.cni_manifest
        if gets_network and (why := network.cpu_shortfall(host, cluster.kubernetes, running)):
            found.append(f"{why}. {capacity.NEWER_CPU}")
    if cluster.balancer and (balancer := snapshot.hosts.get(cluster.balancer.host)):
        problems.setdefault(balancer.name, []).extend(_missing_tools(balancer, ["haproxy"]))
    _refuse(problems)


def _refuse(problems: dict[str, list[str]]) -> None:
    if lines := [f"{host}: {problem}" for host, found in problems.items() for problem in found]:
        raise InputError("\n".join(lines), [host for host, found in problems.items() if found])


def _system_problems(host: HostFacts) -> Iterator[str]:
    system = host.system
    if not system.has_systemd:
        yield "it does not run systemd, which kubeadm needs to start the kubelet."
    elif system.architecture not in ("amd64", "arm64"):
        yield f"its processor is {system.architecture}; provision supports amd64 and arm64."
    elif unread := [name for name in host.unknown if name in _ESSENTIAL_FACTS or name in _EDITED_FILES]:
        yield f"these could not be read, so nothing safe can be planned: {', '.join(unread)}."
    for path in (path for path in host.files if path.endswith(".toml")):
        try:
            tomllib.loads(host.files[path])
        except tomllib.TOMLDecodeError as error:
            yield f"{path} is not valid TOML: {error}."


def _unusable_settings(cluster: ClusterSpec, node: NodeSpec, host: HostFacts) -> Iterator[str]:
    if node.runtime == "containerd":
        return
    for registry in (registry for registry, url in cluster.mirrors.registries.items() if "@" in url):
        yield f"{node.runtime} takes no password in the mirror of {registry}. Leave it out, and log in on the node."
    prefix, parse = (CRIO_CONFIG, tomllib.loads) if node.runtime == "cri-o" else (DOCKER_CONFIG, json.loads)
    for path in (path for path, text in host.files.items() if path.startswith(prefix) and text.strip()):
        try:
            dict(parse(host.files[path]))
        except (ValueError, TypeError) as error:
            yield f"{path} is not valid: {error}."


def _missing_tools(host: HostFacts, needed: list[str]) -> Iterator[str]:
    missing = [name for name in needed if name not in host.programs]
    if missing and not host.system.package_manager:
        yield f"it lacks {', '.join(missing)}, which provision cannot install on {host.system.description}."


def _misfits(cluster: ClusterSpec, node: NodeSpec, host: HostFacts, lead: HostFacts | None) -> Iterator[str]:
    """`lead` is the control plane of the cluster that is there, if one stays."""
    system = host.system
    joins = node.joining and node.host != cluster.first_control_plane.host
    kind = "JoinConfiguration" if joins else "InitConfiguration"
    listed = dig(cluster.kubeadm, kind, "nodeRegistration", "ignorePreflightErrors", default=())
    ignored = {str(name).lower() for name in listed}
    tools = ["curl", "tar", "iptables"]
    if cluster.kubernetes.series < (1, 32):  # Until then kubeadm asks for it.
        tools.append("conntrack")
    yield from _missing_tools(host, tools)
    yield from runtime_misfits(cluster, node, host, lead)
    is_control_plane = node.role is Role.CONTROL_PLANE
    eviction = capacity.eviction_on(lead) if lead else capacity.eviction_in(cluster.kubeadm)
    load = capacity.Load(cluster.suitable_kubernetes, cluster.cni, node.runtime, is_control_plane, eviction)
    yield from (f"{why}. {capacity.MORE_DISK}" for why in capacity.disk_shortfalls(host, load))
    if is_control_plane:
        for check, has, needs, unit in (("NumCPU", system.cpus, 2, "CPUs"), ("Mem", system.memory_mb, 1700, "MB")):
            if has < needs and not {check.lower(), "all"} & ignored:
                yield (
                    f"kubeadm needs {needs} {unit} on a control plane, and it has {has}. Give the machine more, or "
                    f"list {check} under kubeadm.{kind}.nodeRegistration.ignorePreflightErrors."
                )
    if node.joining:
        allows_v1 = dig(cluster.kubeadm, "KubeletConfiguration", "failCgroupV1") is False
    else:  # `up` applies the inventory's overrides, and an upgrade keeps what is in force.
        allows_v1 = "failCgroupV1: false" in host.files.get(KUBELET_CONFIG, "")
    allows_v1 = allows_v1 and bool({"systemverification", "all"} & ignored)  # kubeadm refuses it as well.
    if cluster.kubernetes.series >= (1, 35) and not system.cgroup_v2 and not allows_v1:
        yield (
            f"Kubernetes {cluster.kubernetes} refuses cgroup v1. Boot it with systemd.unified_cgroup_hierarchy=1, "
            "or keep to Kubernetes 1.34."
        )
    first = cluster.first_control_plane
    if pod_network(cluster.cni).needs_one_subnet and node.node_ip not in first.network:
        yield f"the {cluster.cni} network needs all nodes on one subnet, and {node.node_ip} is outside {first.network}."
