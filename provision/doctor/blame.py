"""Pick the one difference that explains a symptom. People tune their clusters, so most differences explain none."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from provision.baseline.guards import ETCD_FOLDER
from provision.cni.networks import ON_A_BRIDGE
from provision.doctor.case import Case
from provision.doctor.cause import Layer, Sighting
from provision.doctor.symptoms import all_symptoms
from provision.model.comparison import POD_NETWORK, Comparison, Difference

_MOST_TRIES = 3
_ANY = ""
_API, _CONTROLLERS, _SCHEDULER = "kube-apiserver", "kube-controller-manager", "kube-scheduler"
_STATIC_POD = {"kubelet": "staticPod", _API: "authorization-mode|client-ca|requestheader"}
_KUBELETS_SERVER = {"kubelet": r"auth|\bport|\baddress|tls|enable(Debugging|Server)", _API: "kubelet"}
_PLACING = "^(daemonset/|nodeSelector|affinity)"  # Without its pod on a node, that node is NotReady.
_TOKENS = r"service-account|/sa\."
# For each part that can fail: the components that may be behind it, the likeliest first, and which of their keys.
_BEHIND = {
    "containerd": {"containerd": _ANY},
    "kubelet": {"kubelet": _ANY, "containerd": _ANY, _API: "authorization-mode|client-ca|tls-", POD_NETWORK: _PLACING},
    "etcd": {"etcd": _ANY, "kubelet": "staticPod"},
    _API: {_API: _ANY, "etcd": _ANY, "kubectl": _ANY, "kubelet": "staticPod"},
    _CONTROLLERS: {_CONTROLLERS: _ANY, **_STATIC_POD},
    _SCHEDULER: {_SCHEDULER: _ANY, **_STATIC_POD},
    "kube-proxy": {"kube-proxy": _ANY, _API: _TOKENS},
    "coredns": {"coredns": _ANY, "kube-proxy": _ANY, "kubelet": "resolvConf", _API: _TOKENS},
    "probe-pods": {"kubelet": _ANY, "containerd": _ANY, _CONTROLLERS: _ANY, _API: f"admission|{_TOKENS}"},
    "pod-to-pod": {POD_NETWORK: _ANY},
    "exec": _KUBELETS_SERVER,
    "logs": _KUBELETS_SERVER,
    "service": {"kube-proxy": _ANY, _CONTROLLERS: _ANY, _API: _TOKENS},
    "dns": {"coredns": _ANY, "kubelet": "clusterDNS|clusterDomain", "kube-proxy": _ANY},
    "scheduler": {_SCHEDULER: _ANY},
}
# kubeadm sets these, and people change them on purpose. They are blamed only on a component's own word.
_OFTEN_TUNED = re.compile(
    r"^(resources|replicas|tolerations|affinity|(update)?[sS]trategy|priority|metadata\.annotations|resolvConf)|"
    r"(?i:mtu)|^Backend|(Seconds|Threshold|\bimage)$|"
    r"^--(leader-elect|kube-api-|enable-admission|feature-gates|snapshot-count|experimental-|watch-)"
)
# Complaints that mean a key without naming it.
_IN_OTHER_WORDS = {
    "resources": "OOM|Insufficient (cpu|memory)|OutOf(cpu|memory)",
    "maxPods": "Too many pods|OutOfpods",
    "nodeSelector|nodeName|affinity": "match Pod's node affinity|anti-affinity",
    "tolerations": "untolerated taint",
    r"startupProbe\.httpGet": "Startup probe (errored|.*statuscode: 404)",
    r"readinessProbe\.httpGet": "Readiness probe (errored|.*statuscode: 404)",
    r"ports\..*\.name": "probe errored",
    r"subjects|roleRef|.* on ": "is forbidden: User",
    r".*\.conf_dir": "cni plugin not initialized",
    r".*\.runtime_type": "Runtime.Name must be set",
    ETCD_FOLDER: 'User "kubernetes-admin" cannot',  # etcd has begun afresh.
}


@dataclass(frozen=True)
class Suspect:
    difference: Difference
    layer: Layer
    symptom: Sighting
    weight: int
    said: list[str]
    """The complaints that name it."""

    @property
    def is_a_guess(self) -> bool:
        # With a wrong liveness probe, a restarted program would work just long enough to pass the proof.
        return not (self.said or self.difference.flaw or re.match(r"livenessProbe|health$", self.difference.key))


def blamed(case: Case) -> list[Suspect]:
    """The likeliest difference, on each host that has it. Once that is put back, the next may show."""
    comparison = case.examination.comparison
    if not comparison or len(comparison.cleared) >= _MOST_TRIES:
        return []
    # A stable sort, which keeps the likeliest component first.
    ranked = sorted(suspects(case), key=lambda s: (-s.weight, s.layer, s.difference.remedy is None))
    likeliest: dict[Difference, Suspect] = {}
    for suspect in ranked:
        if str(suspect.difference) == str(ranked[0].difference):
            likeliest.setdefault(suspect.difference, suspect)
    return list(likeliest.values())


def suspects(case: Case) -> Iterator[Suspect]:
    comparison = case.examination.comparison
    differences = [d for d in comparison.differences if d not in comparison.cleared] if comparison else []
    for layer, symptom in all_symptoms(case) if differences else ():
        for component, keys in components_behind(case, symptom).items():
            for difference in differences:
                source = difference.source
                is_local = component in ("kubelet", "containerd", symptom.subject.part)
                is_near = source.host in ("", symptom.host) or not is_local
                if source.component == component and is_near and re.search(keys, difference.key or source.name):
                    weight, said = _weigh(case, difference, symptom, is_singled_out=keys != _ANY)
                    if weight:
                        yield Suspect(difference, layer, symptom, weight, said)


def is_a_workloads_image(difference: Difference) -> bool:
    return not difference.source.host and difference.key.rpartition(".")[2] == "image"


def components_behind(case: Case, symptom: Sighting) -> dict[str, str]:
    """Other pod networks may do kube-proxy's work themselves."""
    failure, comparison = symptom.subject, case.examination.comparison or Comparison()
    differences = comparison.differences
    missing = {difference.source.name for difference in differences if not (difference.key or difference.source.part)}
    has_proxy = case.cni in ON_A_BRIDGE or "daemonset/kube-proxy" not in missing
    behind = _BEHIND.get(failure.part, {}) | ({_SCHEDULER: _ANY, _CONTROLLERS: _ANY} if failure.lacks_pods else {})
    behind |= {one.component: _ANY for one in comparison.installed if one.name == failure.part}
    if any("failed to create containerd" in line for line in symptom.evidence):  # A pod's container, or its task.
        behind["containerd"] = _ANY
    return {name: keys for name, keys in behind.items() if has_proxy or name != "kube-proxy"}


def _weigh(case: Case, difference: Difference, symptom: Sighting, is_singled_out: bool) -> tuple[int, list[str]]:
    source = difference.source
    hosts = [machine for machine in case.members if source.host in ("", machine.name)]
    logs = [machine.last_words(source.component, 6) for machine in hosts]
    logged = [line for log in logs for line in log]
    # A program that runs complains of much. What it said last, or what was said of it, is why it fails.
    has_failed = symptom.subject.part == source.component
    last_words = [log[-1] for log in logs if log and has_failed]
    reasons = [*(line for line in symptom.evidence if line not in logged), *last_words]
    as_reason, in_passing = ([line for line in lines if _names(line, difference)] for lines in (reasons, logged))
    said = (as_reason or in_passing)[-1:]
    if difference.flaw:
        return 5, said
    if symptom.subject.is_frozen:  # No setting does that.
        return 0, []
    if difference.is_standard and not (_OFTEN_TUNED.search(difference.key) or "0.0.0.0" in (difference.found or "")):
        return 4 if said else 2, said
    turns_something_off = difference.key.startswith(("enable", "address"))
    return 3 if as_reason else int(is_singled_out and (difference.expected is not None or turns_something_off)), said


def _names(complaint: str, difference: Difference) -> bool:
    key = difference.key or difference.source.name
    if any(re.match(keys, key) and re.search(words, complaint) for keys, words in _IN_OTHER_WORDS.items()):
        return True
    if difference.source.part == "Corefile" and f"plugin/{key}:" in complaint and difference.found is not None:
        return True
    name = key if key.startswith(("--", "/")) else key.rpartition(".")[2]
    if not key.startswith(("--", "/")):  # Go names a field with the way to it, as in KubeletConfiguration.maxPods.
        if "." in key and re.search(rf"\b{re.escape(key)}\b", complaint):
            return True
        complaint = re.sub(rf"(?i)\.(?={re.escape(name)}\b)", " ", complaint)
    value = re.sub(r"^\w+://", "", difference.found or "")
    values = [text for text in (value, *value.split(","), difference.expected_key) if text not in ("", "true", "false")]
    is_plain = name.isalpha() and name.islower() and difference.source.component == "containerd"  # As `address` is.
    return _has(complaint, name.lstrip("-"), is_plain) or any(_has(complaint, text, text.isalpha()) for text in values)


def _has(complaint: str, text: str, is_a_plain_word: bool = False) -> bool:
    """A short text, or a plain word, counts only in quotes: it could be any word of the complaint."""
    quoted, bare = rf"""["']{re.escape(text)}\\?["']""", rf"(?<![\w./])(?<!\w-){re.escape(text)}(?![\w/-]|[.:]\w)"
    return bool(text and re.search(quoted if is_a_plain_word or len(text) <= 6 else bare, complaint, re.IGNORECASE))
