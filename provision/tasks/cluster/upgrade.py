"""kubeadm's upgrade procedure. `provision upgrade` marks the nodes that need it; on any other these do nothing."""

import shlex
from collections.abc import Iterator

from provision.engine.task import task
from provision.model.change import Change, Wait, ensure_file
from provision.model.documents import dig
from provision.model.host_facts import HostFacts
from provision.model.paths import KUBECTL, UNFINISHED_UPGRADE
from provision.model.records import UpgradeSettings
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, NodeSpec, Teardown
from provision.tasks.cluster.draining import drain, uncordon
from provision.tasks.cluster.overrides import applied_on
from provision.tasks.node.packages import RESTART_CRIO, fetch_programs, replace_crio, replace_programs
from provision.tasks.node.runtime import configure_runtime

_KUBECTL = f"{KUBECTL} --request-timeout=10s"
_READY = '{.status.conditions[?(@.type=="Ready")].status}'
_VERSION_AND_READY = "jsonpath={.status.nodeInfo.kubeletVersion} " + _READY
_HASH = r"{.metadata.annotations.kubernetes\.io/config\.hash}"
_HASH_AND_READY = "jsonpath={range .items[*]}" + f"{_HASH} {_READY}" + r'{"\n"}{end}'
_RESUME = "Nothing is undone. Run the same command again to carry on."


def _outdated(host: HostFacts, cluster: ClusterSpec, name: str) -> bool:
    return not cluster.kubernetes.accepts(host.programs.get(name))


@task
def upgrade_kubeadm(host: HostFacts, node: NodeSpec, cluster: ClusterSpec) -> Iterator[Change]:
    """Only the new kubeadm knows the new version. Nothing that runs depends on it."""
    if node.needs_upgrade and _outdated(host, cluster, "kubeadm"):
        yield from replace_programs(host, cluster.release, "kubeadm")


@task
def fetch_kubelet(host: HostFacts, node: NodeSpec, cluster: ClusterSpec) -> Iterator[Change]:
    """No node is drained and then found to lack a download."""
    if node.needs_upgrade and _outdated(host, cluster, "kubelet"):
        yield from fetch_programs(host, cluster.release, "kubelet", "kubectl")


@task
def fetch_runtime(host: HostFacts, node: NodeSpec, cluster: ClusterSpec) -> Iterator[Change]:
    """CRI-O has a minor for each of Kubernetes'."""
    if node.needs_upgrade and node.runtime == "cri-o":
        yield from replace_crio(host, cluster.release, fetch_only=True)


@task
def mark_upgrading(host: HostFacts, cluster: ClusterSpec) -> Iterator[Change]:
    """If this run is cut off, the next one goes on to the same patch, and makes no second save."""
    yield from ensure_file(host, UNFINISHED_UPGRADE, UpgradeSettings(kubernetes=str(cluster.kubernetes)).text)


@task
def kubeadm_upgrade(host: HostFacts, node: NodeSpec, cluster: ClusterSpec, snapshot: Snapshot) -> Iterator[Change]:
    """The first control plane upgrades the cluster's settings and itself. Every other node follows those settings."""
    if node.needs_upgrade:
        first = cluster.first_control_plane
        how = ["apply", f"v{cluster.kubernetes}", "--yes"] if node is first else ["node"]
        ignored = dig(cluster.kubeadm, "InitConfiguration", "nodeRegistration", "ignorePreflightErrors", default=())
        kind = "InitConfiguration" if applied_on(host, snapshot.hosts[first.host]).ran_init else "JoinConfiguration"
        if patches := dig(cluster.kubeadm, kind, "patches", "directory"):  # kubeadm does not remember them.
            how += ["--patches", patches]
        command = shlex.join(["kubeadm", "upgrade", *how, *(f"--ignore-preflight-errors={name}" for name in ignored)])
        yield Change(command, f"kubeadm upgrade {how[0]}", timeout=3600, advice=_RESUME)


@task
def drain_for_upgrade(node: NodeSpec, cluster: ClusterSpec, snapshot: Snapshot) -> Iterator[Change]:
    """A kubelet of another minor may not take over running pods."""
    if node.needs_upgrade:
        yield drain(node.name, snapshot, on=cluster.first_control_plane.host)


@task
def upgrade_kubelet(host: HostFacts, node: NodeSpec, cluster: ClusterSpec) -> Iterator[Change]:
    """The kubelet goes last, since it may never be newer than the API server."""
    if node.needs_upgrade:
        yield from replace_programs(host, cluster.release, "kubelet", "kubectl")


@task
def upgrade_runtime(
    host: HostFacts, node: NodeSpec, cluster: ClusterSpec, snapshot: Snapshot, teardown: Teardown
) -> Iterator[Change]:
    """The new version may have another pause image, and has another CRI-O."""
    if node.needs_upgrade and node.runtime == "cri-o":
        yield from replace_crio(host, cluster.release)
        yield RESTART_CRIO  # Also if a run that was cut off has installed it.
    if node.needs_upgrade:
        yield from configure_runtime(host, cluster, snapshot, teardown)


@task
def return_to_service(host: HostFacts, node: NodeSpec, cluster: ClusterSpec) -> Iterator[Change]:
    """The next node is touched only when this one works again."""
    if not node.needs_upgrade:
        return
    first = cluster.first_control_plane.host
    wanted = f"v{cluster.kubernetes} " + ("" if cluster.cni == "none" else "True")
    seen = f"{_KUBECTL} get node {shlex.quote(node.name)} -o '{_VERSION_AND_READY}'"
    yield Change("systemctl daemon-reload\nsystemctl restart kubelet", "restart the kubelet")
    yield Wait(f"{seen} | grep -qF '{wanted}'", f"{node.name} to be Ready on {cluster.kubernetes}", on=first)
    if plane := host.kubernetes.control_plane:
        is_back = _control_plane_is_back(node, pods=3 + plane.has_local_etcd)
        yield Wait(is_back, f"the control plane on {node.name}", on=first)
    yield uncordon(node.name, on=first)


def _control_plane_is_back(node: NodeSpec, pods: int) -> str:
    """A new kubelet may hash the static pods differently, and then replaces them after it has reported Ready."""
    own = f"--field-selector spec.nodeName={shlex.quote(node.name)} -l tier=control-plane"
    return f"""\
wanted=$({_KUBECTL} get --raw {shlex.quote(f"/api/v1/nodes/{node.name}/proxy/pods")})
ready=$({_KUBECTL} -n kube-system get pods {own} -o '{_HASH_AND_READY}' | sed -n 's/ True$//p')
[ "$(for hash in $ready; do case $wanted in *"$hash"*) echo ;; esac; done | wc -l)" -ge {pods} ]"""
