"""The `kubeadm` overrides that a node has, and which of them can change while the cluster runs."""

import re
from collections.abc import Iterator

import yaml

from provision.facts.kubeadm_config import CONFIG_MAPS
from provision.model.change import Change, WriteFile
from provision.model.documents import Document, dig
from provision.model.fields import KubeadmKind
from provision.model.host_facts import HostFacts
from provision.model.hosts import Role
from provision.model.objects import CONTROL_PLANE_TAINTS
from provision.model.paths import APPLIED_OVERRIDES, INIT_CONFIG
from provision.model.records import AppliedOverrides
from provision.model.snapshot import NodeFacts
from provision.model.spec import ClusterSpec, NodeSpec
from provision.tasks.cluster.kubeadm_config import flag_pairs

# These only steer kubeadm while it runs.
_PASSING = {"bootstrapTokens", "caCertPath", "certificateKey", "discovery", "dryRun", "timeouts"}
_PASSING_IN_REGISTRATION = {"ignorePreflightErrors", "imagePullPolicy", "imagePullSerial"}
IN_STATIC_PODS = r"(apiServer|controllerManager|scheduler|etcd\.local)\.extra|(etcd\.local\.)?imageRepository"
_IN_PLACE = {
    "ClusterConfiguration": rf"{IN_STATIC_PODS}|apiServer\.|etcd\.local\.\w+SANs|dns\.image|certificateValidity",
    "KubeletConfiguration": "",
    "KubeProxyConfiguration": "",
    "InitConfiguration": r"nodeRegistration\.(kubeletExtraArgs|taints)",
    "JoinConfiguration": r"nodeRegistration\.(kubeletExtraArgs|taints)",
}
# Among those: what pods' cgroups, the kubelet's checkpoints, certificates or etcd's data were made by.
_BUILT_IN = re.compile(
    r"(cgroup(Driver|Root|sPerQOS)|(cpu|memory)ManagerPolicy|clusterDomain|containerRuntimeEndpoint|staticPodPath)$|"
    r"registerWithTaints|"
    r".*Args\.(advertise-address|secure-port|service-cluster-ip-range|cluster-cidr|data-dir|name|initial-cluster|"
    r"register-with-taints|node-ip|hostname-override|root-dir|cgroup-driver)\b(?!-)"
)


def record_of(cluster: ClusterSpec, ran_init: bool) -> AppliedOverrides:
    """The overrides that leave a trace on a node."""
    own: KubeadmKind = "InitConfiguration" if ran_init else "JoinConfiguration"
    given = cluster.kubeadm.get(own, {})
    registration = given.get("nodeRegistration") or {}
    lasting = {key: value for key, value in given.items() if key not in _PASSING} | {
        "nodeRegistration": {key: v for key, v in registration.items() if key not in _PASSING_IN_REGISTRATION},
        "skipPhases": [phase for phase in given.get("skipPhases") or () if "addon" in str(phase)],
    }
    documents = {kind: cluster.kubeadm.get(kind) for kind in CONFIG_MAPS}
    documents[own] = {key: value for key, value in lasting.items() if value}
    return AppliedOverrides(ran_init=ran_init, kubeadm={kind: given for kind, given in documents.items() if given})


def applied_on(host: HostFacts, lead: HostFacts) -> AppliedOverrides:
    """A node with no record has what `kubeadm init` was given, as far as that can be taken back."""
    if record := AppliedOverrides.read(host.files.get(APPLIED_OVERRIDES, "")):
        return record
    given = {dig(document, "kind"): document for document in yaml.safe_load_all(lead.files.get(INIT_CONFIG, ""))}
    plane = given.get("ClusterConfiguration", {})
    kubeadm = {kind: given[kind] for kind in CONFIG_MAPS if kind in given}
    parts = ("apiServer", "controllerManager", "scheduler", "etcd", "imageRepository", "dns")
    kubeadm["ClusterConfiguration"] = {key: plane[key] for key in parts if key in plane}
    if host is lead:
        kubeadm["InitConfiguration"] = {"nodeRegistration": dig(given, "InitConfiguration", "nodeRegistration")}
    return AppliedOverrides(ran_init=host is lead, kubeadm=kubeadm if given else {})


def note_overrides(record: AppliedOverrides, by_hand: str | None = None) -> Change:
    summary = "note which overrides it has"
    return WriteFile(
        APPLIED_OVERRIDES, record.text, mode=0o600, summary=summary, compare=False, by_hand=by_hand, outdates="nothing"
    )


def can_change_in_place(kind: KubeadmKind, path: str) -> bool:
    """`path` has dots between its keys."""
    return bool(re.match(_IN_PLACE[kind], path)) and not _BUILT_IN.match(path)


def node_edits(node: NodeSpec, seen: NodeFacts, old: Document, new: Document) -> Iterator[tuple[str, str]]:
    """kubectl's verb and its argument, for each difference between two of kubeadm's `nodeRegistration`."""
    before, after = _labels(old), _labels(new)
    yield from (("label", f"{key}-") for key in before if key not in after and key in seen.labels)
    yield from (("label", f"{key}={value}") for key, value in after.items() if seen.labels.get(key) != value)
    if old.get("taints") is None and new.get("taints") is None:
        return
    before, after = _taints(node, old), _taints(node, new)
    yield from (("taint", f"{taint}-") for taint in before if taint not in after and taint in seen.taints)
    for taint, value in after.items():
        key, _, effect = taint.rpartition(":")
        is_lifted = node.untaint and key in CONTROL_PLANE_TAINTS
        if not is_lifted and (taint not in seen.taints or before.get(taint, value) != value):
            yield "taint", f"{key}={value}:{effect}" if value else taint


def _labels(registration: Document) -> dict[str, str]:
    lists = (value for name, value in flag_pairs(registration.get("kubeletExtraArgs")) if name == "node-labels")
    return dict(label.strip().partition("=")[::2] for listed in lists for label in listed.split(",") if label.strip())


def _taints(node: NodeSpec, registration: Document) -> dict[str, str]:
    """Their values, by key and effect."""
    if (listed := registration.get("taints")) is None:
        return {f"{CONTROL_PLANE_TAINTS[0]}:NoSchedule": ""} if node.role is Role.CONTROL_PLANE else {}
    return {f"{taint.get('key')}:{taint.get('effect')}": taint.get("value", "") for taint in listed}
