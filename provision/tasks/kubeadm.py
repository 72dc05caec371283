"""kubeadm init and join, and the control plane's taint."""

import base64
import json
import secrets
import shlex
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from provision.cni.objects import CONTROL_PLANE_TAINTS
from provision.engine.task import task
from provision.model.change import API_IS_STARTING, Change, Later, NotYetError, Run, WriteFile, now_or_later
from provision.model.host_facts import HostFacts
from provision.model.paths import KUBECTL, UNFINISHED_KUBEADM
from provision.model.snapshot import Snapshot
from provision.model.spec import ClusterSpec, NodeSpec
from provision.tasks.kubeadm_config import DISCOVERY_FILE, TOKEN_MINUTES, exact_version, init_config, join_config

_INIT_CONFIG = "/etc/provision/kubeadm-init.yaml"
_JOIN_CONFIG = "/etc/provision/kubeadm-join.yaml"
_TAINTS = tuple(f"{key}:NoSchedule" for key in CONTROL_PLANE_TAINTS)
# When kubeadm gives up waiting, it cannot say why. The kubelet usually can.
_LAST_WORDS = (
    "{ status=$?; journalctl -u kubelet -o cat --since -2min | grep '^[EF][0-9]' | tail -n 3 >&2; exit $status; }"
)


def _marked(command: str) -> str:
    """Leave a mark while kubeadm runs, so that the next run knows a half-made node for its own."""
    return f"install -D /dev/null {UNFINISHED_KUBEADM}\n{command} || {_LAST_WORDS}\nrm -f {UNFINISHED_KUBEADM}"


def _finished_by_hand(host: HostFacts) -> Iterator[Change]:
    if host.kubernetes.interrupted:
        yield Run("rm", "-f", UNFINISHED_KUBEADM, summary="note that kubeadm did finish")


def _validation(cluster: ClusterSpec) -> str | None:
    """init and join only warn of a misspelt override. This command refuses it, and came with 1.28."""
    return "kubeadm config validate --config" if cluster.kubernetes.series >= (1, 28) else None


@task
def kubeadm_init(host: HostFacts, node: NodeSpec, cluster: ClusterSpec) -> Iterator[Change]:
    """Create the cluster's certificates, and start its control plane."""
    if host.kubernetes.joined:
        yield from _finished_by_hand(host)
    else:
        config = Later("kubeadm's version", lambda now: init_config(cluster, node, exact_version(cluster, now)))
        yield WriteFile(_INIT_CONFIG, config, mode=0o600, validate=_validation(cluster))
        yield Change(
            _marked(f"kubeadm init --config {_INIT_CONFIG} --skip-token-print"),
            "kubeadm init",
            timeout=1800,
            watched=True,
        )


@task
def kubeadm_join(host: HostFacts, node: NodeSpec, cluster: ClusterSpec) -> Iterator[Change]:
    """Join with a token that is this node's alone, and that is deleted once it has served."""
    if host.kubernetes.joined:
        yield from _finished_by_hand(host)
        return
    first = cluster.first_control_plane.host
    token_id, secret = secrets.token_hex(3), secrets.token_hex(8)
    yield Change(
        f"{KUBECTL} apply --server-side -f -",
        f"create a join token for {node.name}",
        stdin=Later("the token", lambda now: token_secret(token_id, secret, now.hosts[first])),
        on=first,
        retry_on=API_IS_STARTING,
    )
    yield WriteFile(DISCOVERY_FILE, Later("the cluster's CA", lambda now: _discovery(now.hosts[first])))
    config = join_config(cluster, node, cluster.kubernetes, f"{token_id}.{secret}")
    yield WriteFile(_JOIN_CONFIG, config, mode=0o600, validate=_validation(cluster))
    join = f"trap 'rm -f {_JOIN_CONFIG} {DISCOVERY_FILE}' EXIT\n" + _marked(f"kubeadm join --config {_JOIN_CONFIG}")
    yield Change(join, "kubeadm join", timeout=1800, watched=True)
    delete = f"{KUBECTL} --namespace kube-system delete secret bootstrap-token-{token_id} --ignore-not-found"
    yield Change(delete, f"delete the join token of {node.name}", on=first, retry_on=API_IS_STARTING)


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
def untaint(node: NodeSpec, snapshot: Snapshot) -> Iterator[Change]:
    """Workloads need somewhere to run: a control plane takes them if it is a worker too, or if there is no worker."""
    taint = f"{KUBECTL} taint node {shlex.quote(node.name)}"

    def removal(now: Snapshot) -> str:
        if not (now.cluster and node.name in now.cluster.nodes):
            raise NotYetError
        present = [f"{name}-" for name in _TAINTS if name in now.cluster.nodes[node.name].taints]
        return f"{taint} {shlex.join(present)}" if present else ""

    seen = snapshot.cluster.nodes.get(node.name) if snapshot.cluster else None
    if node.untaint and (script := now_or_later(f"the node {node.name}", removal, snapshot)):
        yield Change(script, f"let workloads run on {node.name}", retry_on=f"{API_IS_STARTING}|has been modified")
    elif node.untaint is False and seen and not set(_TAINTS) & set(seen.taints):
        yield Change(f"{taint} {_TAINTS[0]}", f"keep new workloads off {node.name}")
