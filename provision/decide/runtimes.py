"""Choose each node's container runtime, and refuse one that cannot work."""

from collections.abc import Iterator

from provision.inventory.settings import Inventory
from provision.model.host_facts import HostFacts
from provision.model.paths import STATIC_PODS
from provision.model.result import Note
from provision.model.runtimes import PROGRAMS, SERVICES, Runtime
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, NodeSpec
from provision.model.upstream import OLDEST_CRIO
from provision.model.version import Version

# From the first, `kubectl exec` through cri-dockerd needs a feature gate off. The second is planned to lock that on.
_DOCKER_GATE_FROM, _DOCKER_GATE_LOCKED = Version(1, 36), Version(1, 38)
DOCKER_GATE = "ExtendWebSocketsToKubelet=false"
_MAY_NEED_CONTAINERD_2 = Version(1, 38)  # Planned so, but its release candidate only warned.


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


def runtime_misfits(cluster: ClusterSpec, node: NodeSpec, host: HostFacts, lead: HostFacts | None) -> Iterator[str]:
    kubernetes, can_install = cluster.kubernetes.without_patch, host.system.package_manager is not None
    containerd, crio = host.programs.get("containerd"), host.programs.get("crio")
    if node.runtime == "containerd" and containerd:
        replaceable = can_install and node.joining and {"containerd", "containerd.io"} & set(host.packages)
        if not host.has_usable_containerd and not replaceable:
            yield f"its containerd {containerd} is too old for the kubelet. Install 1.6 or newer."
    elif node.runtime == "cri-o" and crio:
        follows = host.kubernetes.joined and host.has_replaceable_crio and not kubernetes.is_older_than(OLDEST_CRIO)
        if not kubernetes.accepts(crio) and not follows:
            yield f"its CRI-O {crio} is not for Kubernetes {kubernetes}. Install CRI-O {kubernetes} first."
    elif node.runtime == "cri-o":
        if not can_install or kubernetes.is_older_than(OLDEST_CRIO):
            yield f"CRI-O's repository has no {kubernetes} for {host.system.description}. Install it first."
    elif node.runtime == "docker":
        if "dockerd" not in host.programs and not can_install:
            yield f"provision cannot install Docker on {host.system.description}. Install it first."
        elif "dockerd" in host.programs and "docker" not in host.programs:
            yield "it has Docker without the docker command. Install that first."
        is_a_patch = not node.joining and kubernetes.accepts(host.programs.get("kubelet"))
        has_gate = lead and DOCKER_GATE in lead.files.get(f"{STATIC_PODS}/kube-apiserver.yaml", "")
        if lead and not is_a_patch and bool(has_gate) != needs_docker_gate(kubernetes):
            yield (
                f"under Docker, Kubernetes {kubernetes} needs an API server {'without' if has_gate else 'with'} the "
                f"feature gate {DOCKER_GATE}. Use `provision up --rebuild --kubernetes {kubernetes}`."
            )


def needs_docker_gate(kubernetes: Version) -> bool:
    return _DOCKER_GATE_FROM.series <= kubernetes.series < _DOCKER_GATE_LOCKED.series


def runtime_remarks(cluster: ClusterSpec, snapshot: Snapshot) -> Iterator[Note]:
    """Warn of removals that upstream has announced. They may not have happened, so do not refuse."""
    minor = cluster.kubernetes.without_patch
    for node in (node for node in cluster.nodes if node.joining or node.needs_upgrade):
        containerd = snapshot.hosts[node.host].programs.get("containerd") if node.runtime == "containerd" else None
        if containerd and containerd.major < 2 and not minor.is_older_than(_MAY_NEED_CONTAINERD_2):
            yield Note(f"Kubernetes {minor} may refuse containerd {containerd}. If so, install 2.0 or newer.", True)
        if node.runtime == "docker" and not minor.is_older_than(_DOCKER_GATE_LOCKED):
            yield Note(f"With Kubernetes {minor}, `kubectl exec` may fail under Docker. If so, use containerd.", True)
