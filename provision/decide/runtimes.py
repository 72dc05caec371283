"""Choose each node's container runtime, and refuse one that cannot work."""

from collections.abc import Iterator

from provision.model.host_facts import HostFacts
from provision.model.inventory import Inventory
from provision.model.runtimes import PROGRAMS, SERVICES, Runtime
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, NodeSpec
from provision.model.version import Version

_OLDEST_CRIO_REPOSITORY = Version(1, 28)
_NEEDS_CONTAINERD_2 = Version(1, 38)


def choose_runtime(inventory: Inventory, snapshot: Snapshot, name: str) -> Runtime:
    hosts = [snapshot.hosts[host.name] for host in inventory.nodes if host.name in snapshot.hosts]
    joined = [host.kubernetes.runtime for host in hosts if host.kubernetes.joined]
    clusters = next(iter(joined), None) or next(filter(None, (_own(host, None) for host in hosts[:1])), None)
    return inventory.cluster.runtime or _own(snapshot.hosts[name], clusters) or clusters or "containerd"


def _own(host: HostFacts, clusters: Runtime | None) -> Runtime | None:
    if host.kubernetes.joined:
        return host.kubernetes.runtime
    installed = [runtime for runtime, program in PROGRAMS.items() if program in host.programs]
    if "dockerd" in host.programs and host.crictl_runtime != "containerd":  # That containerd is only Docker's.
        installed = [runtime for runtime in installed if runtime != "containerd"]
    running = [runtime for runtime in installed if host.service(SERVICES[runtime][-1]).active]
    # After a reset, crictl's config still says which of them the kubelet used.
    return next((r for r in (host.crictl_runtime, clusters, *running, *installed) if r in installed), None)


def runtime_conflicts(node: NodeSpec, member: HostFacts) -> Iterator[str]:
    """Why this member of the cluster cannot have the runtime that it should without a rebuild."""
    if member.kubernetes.runtime != node.runtime:
        yield f"{node.host} runs its pods with {member.kubernetes.runtime}, not {node.runtime}"


def runtime_misfits(cluster: ClusterSpec, node: NodeSpec, host: HostFacts, ignored: set[str]) -> Iterator[str]:
    """`ignored` has the preflight checks that kubeadm is told to skip, in lower case."""
    kubernetes, can_install = cluster.kubernetes.without_patch, host.system.package_manager is not None
    containerd, crio = host.programs.get("containerd"), host.programs.get("crio")
    if node.runtime == "containerd" and containerd:
        replaceable = can_install and node.joining and {"containerd", "containerd.io"} & set(host.packages)
        if not host.has_usable_containerd and not replaceable:
            yield f"its containerd {containerd} is too old for the kubelet. Install 1.6 or newer."
        too_old = containerd.major < 2 and not kubernetes.is_older_than(_NEEDS_CONTAINERD_2)
        if too_old and not ignored & {"containerruntimeversion", "all"}:
            yield f"its containerd {containerd} is too old for Kubernetes {kubernetes}. Install 2.0 or newer."
    elif node.runtime == "cri-o" and crio:
        if not kubernetes.accepts(crio):
            yield f"its CRI-O {crio} is not for Kubernetes {kubernetes}. Install CRI-O {kubernetes} first."
    elif node.runtime == "cri-o":
        if not can_install or kubernetes.is_older_than(_OLDEST_CRIO_REPOSITORY):
            yield f"CRI-O's repository has no {kubernetes} for {host.system.description}. Install it first."
    elif node.runtime == "docker":
        if "dockerd" not in host.programs and not can_install:
            yield f"provision cannot install Docker on {host.system.description}. Install it first."
        elif "dockerd" in host.programs and "docker" not in host.programs:
            yield "it has Docker without the docker command. Install that first."
