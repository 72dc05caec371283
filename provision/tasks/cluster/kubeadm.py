"""kubeadm init and join, and the taints and labels that the new nodes get."""

import base64
import json
import secrets
import shlex
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

from provision.engine.task import task
from provision.model.change import API_IS_STARTING, Change, Later, NotYetError, Run, Text, WriteFile, now_or_later
from provision.model.host_facts import HostFacts
from provision.model.hosts import Role
from provision.model.objects import CONTROL_PLANE_TAINTS
from provision.model.paths import INIT_CONFIG, JOIN_CONFIG, KUBECTL, PATCHES, UNFINISHED_KUBEADM
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, NodeSpec
from provision.remote.kubectl import SHORT_LIVED
from provision.tasks.cluster.kubeadm_by_hand import init_by_hand, join_by_hand
from provision.tasks.cluster.kubeadm_config import (
    DISCOVERY_FILE,
    TOKEN_MINUTES,
    exact_version,
    init_config,
    join_config,
    upload_config,
)
from provision.tasks.cluster.kubeadm_patches import write_patches

_TAINTS = tuple(f"{key}:NoSchedule" for key in CONTROL_PLANE_TAINTS)
_IN_SYSTEM = f"{SHORT_LIVED} {KUBECTL} --namespace kube-system"
_PRINT_JOIN_COMMAND = "kubeadm token create --ttl 1h --print-join-command"
# The key is in a file, where no process list shows it. The cluster's own config says which certificates there are.
_UPLOAD_CERTIFICATES = f"""\
config=$(mktemp); trap 'rm -f "$config"' EXIT
{{ cat; echo ---; {_IN_SYSTEM} get configmap kubeadm-config -o jsonpath={{.data.ClusterConfiguration}}; }} > "$config"
kubeadm init phase upload-certs --upload-certs --skip-certificate-key-print --config "$config\""""
_DELETE_CERTIFICATES = f"""\
owner=$({_IN_SYSTEM} get secret kubeadm-certs --ignore-not-found -o 'jsonpath={{.metadata.ownerReferences[*].name}}')
{_IN_SYSTEM} delete secret kubeadm-certs $owner --ignore-not-found"""
# When kubeadm gives up waiting, it cannot say why. The kubelet usually can.
_LAST_WORDS = (
    "{ status=$?; journalctl -u kubelet -o cat --since -2min | grep '^[EF][0-9]' | tail -n 3 >&2; exit $status; }"
)
_ROLE = "node-role.kubernetes.io/"


def _marked(command: str) -> str:
    """Leave a mark while kubeadm runs, so that the next run knows a half-made node for its own."""
    return f"install -D /dev/null {UNFINISHED_KUBEADM}\n{command} || {_LAST_WORDS}\nrm -f {UNFINISHED_KUBEADM}"


def _finished_by_hand(host: HostFacts) -> Iterator[Change]:
    if host.kubernetes.interrupted:
        yield Run("rm", "-f", UNFINISHED_KUBEADM, summary="note that kubeadm did finish")


def _config_file(path: str, config: Text, cluster: ClusterSpec) -> Change:
    # init and join only warn of a misspelt override. This command refuses it, and came with 1.28.
    validate = "kubeadm config validate --config" if cluster.kubernetes.series >= (1, 28) else None
    return WriteFile(path, config, mode=0o600, validate=validate, compare=False, by_hand="", outdates="nothing")


@task
def kubeadm_init(host: HostFacts, node: NodeSpec, cluster: ClusterSpec) -> Iterator[Change]:
    """Make the certificates and start the control plane, on the address that the other nodes can reach."""
    if host.kubernetes.joined:
        yield from _finished_by_hand(host)
    else:
        text = Later("kubeadm's version", lambda now: init_config(cluster, node, exact_version(cluster, now), PATCHES))
        yield _config_file(INIT_CONFIG, text, cluster)
        yield Change(write_patches(cluster), "write kubeadm's patches", by_hand="", outdates="nothing")
        init = f"kubeadm init --config {INIT_CONFIG} --skip-token-print"
        by_hand = init_by_hand(host, node, cluster)
        yield Change(_marked(init), "kubeadm init", timeout=1800, guarded=True, by_hand=by_hand, outdates="state")


@task
def kubeadm_join(host: HostFacts, node: NodeSpec, cluster: ClusterSpec) -> Iterator[Change]:
    """Join with a token that is this node's alone, and that is deleted once it has served."""
    if host.kubernetes.joined:
        yield from _finished_by_hand(host)
        return
    first = cluster.first_control_plane.host
    on_first = partial(Change, on=first, retry_on=API_IS_STARTING, by_hand="", outdates="nothing")
    token_id, secret, key = secrets.token_hex(3), secrets.token_hex(8), secrets.token_hex(32)
    is_control_plane, print_command = node.role is Role.CONTROL_PLANE, _PRINT_JOIN_COMMAND
    if is_control_plane:
        summary, config = f"upload the certificates for {node.name}", upload_config(cluster, key)
        yield on_first(_UPLOAD_CERTIFICATES, summary, stdin=config)
        print_command += ' \\\n    --certificate-key "$(kubeadm init phase upload-certs --upload-certs | tail -n 1)"'
    yield on_first(
        f"{_IN_SYSTEM} apply --server-side --validate=false -f -",
        f"create a join token for {node.name}",
        stdin=Later("the token", lambda now: token_secret(token_id, secret, now.hosts[first])),
        by_hand=print_command,
        why="A new node needs a token to be let in, and the CA's hash to trust the cluster. Copy the line printed.",
    )
    discovery = Later("the cluster's CA", lambda now: _discovery(now.hosts[first]))
    yield WriteFile(DISCOVERY_FILE, discovery, by_hand="", outdates="nothing")
    config = join_config(cluster, node, cluster.kubernetes, f"{token_id}.{secret}", key)
    yield _config_file(JOIN_CONFIG, config, cluster)
    join = f"trap 'rm -f {JOIN_CONFIG} {DISCOVERY_FILE}' EXIT\n" + _marked(f"kubeadm join --config {JOIN_CONFIG}")
    why = "Run that line, for a node with this name and this address."
    by_hand = join_by_hand(host, node, cluster)
    yield Change(join, "kubeadm join", timeout=1800, guarded=True, by_hand=by_hand, why=why, outdates="state")
    delete = f"{_IN_SYSTEM} delete secret bootstrap-token-{token_id} --ignore-not-found --wait=false"
    yield on_first(delete, f"delete the join token of {node.name}")
    if is_control_plane:
        yield on_first(_DELETE_CERTIFICATES, f"delete the certificates uploaded for {node.name}")


def token_secret(token_id: str, secret: str, control_plane: HostFacts) -> str:
    """What `kubeadm token create` makes, without the token on a command line."""
    now = datetime.fromtimestamp(time.time() + control_plane.system.clock_offset, UTC)
    fields = {
        "token-id": token_id,
        "token-secret": secret,
        "expiration": f"{now + timedelta(minutes=TOKEN_MINUTES):%Y-%m-%dT%H:%M:%SZ}",
        "usage-bootstrap-authentication": "true",
        "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
    }
    metadata = {"name": f"bootstrap-token-{token_id}", "namespace": "kube-system"}
    kind = {"apiVersion": "v1", "kind": "Secret", "type": "bootstrap.kubernetes.io/token"}
    return json.dumps({**kind, "metadata": metadata, "stringData": fields})


def _discovery(control_plane: HostFacts) -> str:
    kubernetes = control_plane.kubernetes
    if not (kubernetes.control_plane and kubernetes.ca_certificate):
        raise NotYetError
    authority = base64.b64encode(kubernetes.ca_certificate.encode()).decode()
    cluster = {"server": kubernetes.control_plane.server, "certificate-authority-data": authority}
    return json.dumps({"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "", "cluster": cluster}]})


@task
def untaint(node: NodeSpec, cluster: ClusterSpec, snapshot: Snapshot) -> Iterator[Change]:
    """Workloads need somewhere to run: a control plane takes them if it is a worker too, or if there is no worker."""
    taint = f"{KUBECTL} taint node {shlex.quote(node.name)}"

    def removal(now: Snapshot) -> str:
        if not (now.cluster and node.name in now.cluster.nodes):
            raise NotYetError
        present = [f"{name}-" for name in _TAINTS if name in now.cluster.nodes[node.name].taints]
        return f"{taint} {shlex.join(present)}" if present else ""

    seen = snapshot.cluster.nodes.get(node.name) if snapshot.cluster else None
    if node.untaint and (script := now_or_later(f"the node {node.name}", removal, snapshot)):
        both = cluster.kubernetes.series < (1, 25)
        fresh = f"{taint} {shlex.join(f'{name}-' for name in (_TAINTS if both else _TAINTS[:1]))}"
        yield Change(
            script,
            f"let workloads run on {node.name}",
            retry_on=f"{API_IS_STARTING}|has been modified",
            by_hand=None if isinstance(script, str) else fresh,
            outdates="cluster",
        )
    elif node.untaint is False and seen and not set(_TAINTS) & set(seen.taints):
        yield Change(f"{taint} {_TAINTS[0]}", f"keep new workloads off {node.name}")


@task
def label_workers(cluster: ClusterSpec, snapshot: Snapshot) -> Iterator[Change]:
    """The ROLES column of `kubectl get nodes` comes from a label that a node may not give itself."""
    seen = snapshot.cluster.nodes.values() if snapshot.cluster else ()
    have_a_role = {node.name for node in seen if any(label.startswith(_ROLE) for label in node.labels)}
    if names := [node.name for node in cluster.nodes if node.role is Role.WORKER and node.name not in have_a_role]:
        yield Change(
            f"{KUBECTL} label node {shlex.join(names)} {_ROLE}worker= --overwrite",
            f"give {', '.join(names)} the role worker",
            retry_on=f"{API_IS_STARTING}|not found",  # A kubelet registers just after its join.
            outdates="nothing",  # Only this task reads the label.
        )
