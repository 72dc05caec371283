"""Put changed `kubeadm` overrides into force on a member, as kubeadm's guide to reconfiguring a cluster does."""

import json
import shlex
from collections.abc import Iterator
from posixpath import basename, dirname

import yaml

from provision.engine.task import task
from provision.facts.kubeadm_config import CONFIG_MAPS
from provision.files.package import script_in
from provision.model.change import BACK_UP, Change, Run
from provision.model.host_facts import HostFacts
from provision.model.paths import KUBECTL, STATIC_PODS
from provision.model.scripts import as_line, heredoc, write
from provision.model.snapshot import ELECTED, Snapshot
from provision.model.spec import ClusterSpec, NodeSpec, Reconfiguration
from provision.tasks.cluster.overrides import note_overrides, record_of

_PATIENCE_SECONDS = 300
_STEADY_SECONDS = 3
_ELECTION_SECONDS = 20  # Most of their flags are first used once they lead.


@task
def record_overrides(node: NodeSpec, cluster: ClusterSpec) -> Iterator[Change]:
    """With this note, provision can take back an override that you later delete from the inventory."""
    if node.joining:
        yield note_overrides(record_of(cluster, ran_init=node is cluster.first_control_plane), by_hand="")


@task
def reconfigure(host: HostFacts, node: NodeSpec, cluster: ClusterSpec, snapshot: Snapshot) -> Iterator[Change]:
    """Changed overrides go to one node at a time. Wait until each component is back before you go on."""
    if not (edits := node.reconfiguration):
        return
    if any(_parts(edits)):
        yield _change_components(edits, host, node, snapshot)
    for verb, what in edits.on_node:
        command = (*KUBECTL.split(), verb, "node", node.name, "--overwrite", "--", what)
        yield Run(*command, summary=f"{verb} {node.name}: {what}", on=cluster.first_control_plane.host)
    yield note_overrides(edits.record)


def _change_components(edits: Reconfiguration, host: HostFacts, node: NodeSpec, snapshot: Snapshot) -> Change:
    nodes = snapshot.cluster.nodes.values() if snapshot.cluster else ()
    texts = {**{basename(path): text for path, text in edits.files.items()}, **_patches(edits)}
    plane = host.kubernetes.control_plane
    kubectl = f"{KUBECTL} --server {plane.own_server}" if plane else KUBECTL  # A balancer would hide that it is down.
    script = (
        script_in("tasks.cluster", "reconfigure.sh", KUBECTL=kubectl, NODE=node.name, PATIENCE=str(_PATIENCE_SECONDS)),
        BACK_UP,
        *_steps(edits, [other.name for other in nodes if other.ready]),
    )
    return Change(
        "\n".join(script),
        f"reconfigure {', '.join(dict.fromkeys(_parts(edits)))}",
        stdin="".join(
            f"{n} {as_line(text).decode()}" for n, text in (texts | {"config": edits.config, "end": "."}).items()
        ),
        timeout=3600,
        advice="Correct `kubeadm` in the inventory, and run this again.",
        by_hand="\n".join(_by_hand(edits)),
        outdates="state",
    )


def _static_pods(edits: Reconfiguration) -> list[str]:
    return [basename(path).removesuffix(".yaml") for path in edits.files if dirname(path) == STATIC_PODS]


def _kubelet_files(edits: Reconfiguration) -> list[str]:
    return [path for path in edits.files if dirname(path) != STATIC_PODS]


def _patches(edits: Reconfiguration) -> dict[str, str]:
    return {CONFIG_MAPS[k][0]: json.dumps({"data": {CONFIG_MAPS[k][1]: text}}) for k, text in edits.stored.items()}


def _parts(edits: Reconfiguration) -> Iterator[str]:
    yield from (f"the {name} certificate" for name in edits.certificates)
    yield from _static_pods(edits)
    yield from ("the kubelet" for _ in _kubelet_files(edits))
    yield from map(basename, edits.images)
    yield from _patches(edits)


def _steps(edits: Reconfiguration, ready_nodes: list[str]) -> Iterator[str]:
    yield from (f"renew_certificate {name}" for name in edits.certificates)
    for name in _static_pods(edits):
        yield f"change_static_pod {name} {_ELECTION_SECONDS if name in ELECTED else _STEADY_SECONDS}"
    if files := _kubelet_files(edits):
        yield "on_failure restart_kubelet"
        yield from (f"replace {basename(path)} {path}" for path in files)
        yield "restart_kubelet"
    yield from (shlex.join(["set_image", workload, image]) for workload, image in edits.images.items())
    for name in _patches(edits):
        yield shlex.join(["change_proxies", *ready_nodes]) if name == "kube-proxy" else f"store {name}"


def _by_hand(edits: Reconfiguration) -> Iterator[str]:
    kubectl = "kubectl --namespace kube-system"
    for name, patch in _patches(edits).items():
        yield heredoc(f"{kubectl} patch configmap {name} --patch-file /dev/stdin", yaml.safe_dump(json.loads(patch)))
    yield from (f"{kubectl} set image {what} {shlex.quote(f'*={image}')}" for what, image in edits.images.items())
    if "KubeProxyConfiguration" in edits.stored:
        yield f"{kubectl} rollout restart daemonset/kube-proxy"
    for name in edits.certificates:
        base = f"/etc/kubernetes/pki/{name.replace('etcd-', 'etcd/')}"
        yield f"rm {base}.crt {base}.key"
        yield heredoc(f"kubeadm init phase certs {name} --config /dev/stdin", edits.config)
    yield from (write(path, text) for path, text in edits.files.items())
    if _kubelet_files(edits):
        yield "systemctl restart kubelet"
