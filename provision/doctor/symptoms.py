"""When no rule fits: what fails, layer by layer, with that part's own last errors."""

from collections.abc import Iterator
from typing import NamedTuple

from provision.cni.footprints import is_network_pod
from provision.doctor.case import Case, Machine
from provision.doctor.cause import Layer, Sighting
from provision.facts.cluster import is_system
from provision.model.result import Check
from provision.model.runtimes import PROGRAMS
from provision.model.snapshot import CONTROL_PLANE_PODS, Container, Pod, Workload
from provision.model.upstream import PROBE_IMAGE

Symptom = tuple[Layer, Sighting]


class Failure(NamedTuple):
    """The subject of a symptom."""

    part: str
    """A program, or one of the proof's checks."""
    text: str
    lacks_pods: bool = False
    """Its pods are not made, or get no node."""
    is_frozen: bool = False


_TRAFFIC_LAYERS = {"exec": Layer.KUBELET, "logs": Layer.KUBELET, "dns": Layer.DNS, "scheduler": Layer.WORKLOAD}
_TRAFFIC_PARTS = {
    "dns": "coredns",
    "service": "kube-proxy",
    "exec": "kubelet",
    "logs": "kubelet",
    "scheduler": "kube-scheduler",
}
_SHORT_RUN_SECONDS = 120
_HINTS = {
    Layer.HOST: "Start with the machine itself.",
    Layer.RUNTIME: "Read on with: journalctl -u {name}",
    Layer.KUBELET: "Read on with: journalctl -u kubelet",
    Layer.STATIC_POD: "Check /etc/kubernetes/manifests/{name}.yaml, and read on in /var/log/pods.",
}


def _symptom(layer: Layer, host: str, what: str, evidence: list[str], name: str = "", **how: bool) -> Symptom:
    hint = _HINTS.get(layer, "Read on in /var/log/pods on that host, and in: kubectl get events -A").format(name=name)
    summary = f"no known cause fits; the lowest layer that fails is {layer}: {what}"
    return layer, Sighting(summary, evidence, subject=Failure(name, what, **how), advice=hint, host=host)


def _unprepared(machine: Machine) -> list[str]:
    facts = machine.facts
    runtimes = [runtime for runtime, program in PROGRAMS.items() if program in facts.programs]
    needed = ("kubeadm", "kubelet") if runtimes else ("containerd", "kubeadm", "kubelet")
    if missing := [name for name in needed if name not in facts.programs]:
        return [f"it lacks {', '.join(missing)}"]
    return (
        []
        if any(PROBE_IMAGE in facts.images_in(runtime) for runtime in runtimes)
        else ["its images have not been pulled"]
    )


def local_symptom(machine: Machine) -> Symptom | None:
    """The lowest that the host shows by itself, whatever state the other hosts are in."""
    vitals, name = machine.vitals, machine.name
    if not machine.is_member:
        lacking = _unprepared(machine)
        if machine.is_load_balancer or not (lacking or machine.case.members):
            return None  # A lab that is only prepared has nothing wrong with it.
        evidence = ["it has no kubelet.conf", *lacking]
        failure = Failure("", "it is in no cluster")
        return Layer.HOST, Sighting(failure.text, evidence, subject=failure, advice="Run: provision up", host=name)
    if machine.lab_link and not machine.lab_link.up:
        return _symptom(Layer.HOST, name, f"{machine.lab_link.name} is down", [])
    for layer, unit in (*((Layer.RUNTIME, unit) for unit in machine.runtime_units), (Layer.KUBELET, "kubelet")):
        state = machine.facts.service(unit).state
        if vitals.processes.get(unit) == "T":
            return _symptom(
                layer, name, f"{unit} is frozen", ["its process was stopped by a signal"], unit, is_frozen=True
            )
        if state != "running":
            return _symptom(layer, name, f"{unit} does not run ({state})", machine.last_words(unit), unit)
        if unit == "kubelet" and unit not in vitals.processes:  # The facts caught it between a start and a crash.
            return _symptom(layer, name, f"{unit} keeps exiting", machine.last_words(unit), unit)
        if unit == "containerd" and not vitals.runtime_answers:
            return _symptom(layer, name, f"{unit} does not answer", machine.last_words(unit), unit)
        if unit == "containerd" and vitals.containerd and not vitals.containerd.serves_cri:
            return _symptom(layer, name, f"{unit} serves no kubelet", machine.said("failed to load plugin"), unit)
    plane = machine.facts.kubernetes.control_plane
    for pod in CONTROL_PLANE_PODS if machine.is_control_plane else ():
        external = pod == "etcd" and plane and not plane.has_local_etcd and not machine.facts.kubernetes.has_etcd_data
        if vitals.processes.get(pod, "T") == "T" and not external:
            said = machine.last_words(pod) if pod in vitals.static_pods else [f"{pod}.yaml is missing or unreadable"]
            said += machine.said(f"{pod}.yaml", f"{pod}-{machine.node_name}", by=("kubelet",))
            return _symptom(Layer.STATIC_POD, name, f"{pod} does not run", said or machine.last_words("kubelet"), pod)
    return None


def cluster_symptoms(case: Case) -> Iterator[Symptom]:
    """What shows only through the API server."""
    if not case.cluster:
        if lead := case.lead:
            said = [
                case.examination.snapshot.api_error,
                *lead.last_words("kube-apiserver"),
                *lead.last_words("etcd", 2),
            ]
            yield _symptom(Layer.API, lead.name, "the API server does not answer", said, "kube-apiserver")
        return
    for machine in case.members:
        if machine.node is None or machine.is_silent:
            what = "the kubelet has stopped reporting" if machine.node else "the kubelet has registered no node"
            yield _symptom(Layer.KUBELET, machine.name, what, machine.last_words("kubelet"), "kubelet")
    if case.examination.expected.cni == "none" and case.cni == "none":
        return
    for node in (node for node in case.nodes if not node.ready):
        layer = Layer.CNI if "NetworkReady=false" in node.reason else Layer.KUBELET
        if not (
            layer is Layer.CNI and any(is_network_pod(p) and not p.ready and p.node == node.name for p in case.pods)
        ):
            yield _symptom(layer, case.host_of(node.name), "the node is NotReady", [node.reason], "kubelet")
    yield from (symptom for pod in case.pods if is_system(pod.namespace) for symptom in _pod_symptoms(case, pod))
    yield from (symptom for machine in case.members for symptom in _unlisted_static_pods(machine))
    yield from (s for w in case.cluster.workloads if is_system(w.namespace) for s in _workload_symptoms(case, w))
    for check in case.failed(*(check.name for check in case.examination.traffic)):
        layer = Layer.API if were_refused(check) else _TRAFFIC_LAYERS.get(check.name, Layer.CNI)
        part = _TRAFFIC_PARTS.get(check.name)
        for host in check.hosts or [case.host_of(None)]:
            said = case.machines[host].last_words(part, 2) if part and host in case.machines else []
            yield _symptom(layer, host, f"the {check.name} check fails", [check.detail, *said], check.name)


def _unlisted_static_pods(machine: Machine) -> Iterator[Symptom]:
    listed = {pod.labels.get("component") for pod in machine.pods if is_system(pod.namespace)}
    for name in CONTROL_PLANE_PODS:
        if name in machine.vitals.static_pods and name in machine.vitals.processes and name not in listed:
            said = machine.said(f"{name}-{machine.node_name}", by=("kubelet",))
            yield _symptom(Layer.STATIC_POD, machine.name, f"{name} runs, but the API server lists no pod", said, name)


def _workload_symptoms(case: Case, workload: Workload) -> Iterator[Symptom]:
    """Its pods are not made. Those that are made and fail have symptoms of their own."""
    name = (workload.namespace, f"{workload.kind.lower()}/{workload.name}")
    count = sum((pod.namespace, pod.workload) == name for pod in case.pods)
    is_needed = workload.name in ("coredns", "kube-proxy")
    is_short = workload.available < workload.wanted and (count < workload.wanted or workload.refusal)
    if is_short or (is_needed and not any(pod.name.startswith(workload.name) for pod in case.pods)):
        layer = {"coredns": Layer.DNS, "kube-proxy": Layer.CNI}.get(workload.name, Layer.WORKLOAD)
        refusals = [workload.refusal, *(w.message for w in case.details.warnings if w.pod == workload.name)]
        evidence = [f"it wants {workload.wanted}", *filter(None, refusals)][-2:]
        what = f"{workload.full_name} {'lacks pods' if count else 'has no pod'}"
        yield _symptom(layer, case.host_of(None), what, evidence, workload.name, lacks_pods=True)


def were_refused(check: Check) -> bool:
    """Whether the probe pods were never made, and so failed on no host."""
    return check.name == "probe-pods" and not (check.ok or check.hosts)


def all_symptoms(case: Case) -> list[Symptom]:
    return [*filter(None, map(local_symptom, case.machines.values())), *cluster_symptoms(case)]


def has_improved(before: Case, after: Case) -> bool:
    """Whether something has stopped failing, and nothing deeper has begun to."""

    def failing(case: Case) -> dict[tuple[str, str], Layer]:
        # An API server that keeps crashing shows now in one of these two layers, and now in the other.
        layers = {(s.host, s.subject.part): layer for layer, s in all_symptoms(case)}
        return {key: Layer.STATIC_POD if key[1] == "kube-apiserver" else layer for key, layer in layers.items()}

    if bool(before.cluster) != bool(after.cluster):  # Much can show only while the API server answers.
        return bool(after.cluster)
    old, new = failing(before), failing(after)
    # A check that the proof did not get to has not passed.
    not_repeated = {c.name for c in before.examination.traffic} - {c.name for c in after.examination.traffic}
    deepest = min(old.values(), default=Layer.WORKLOAD)
    ended = [key for key, layer in old.items() if layer is deepest and key not in new and key[1] not in not_repeated]
    return bool(ended) and all(layer >= deepest for layer in new.values())


def _is_looping(container: Container, now: float) -> bool:
    """Whether a container keeps crashing. One that runs counts until it outlasts its previous run."""
    last = container.previous_run_seconds
    if container.restarts < 3 or last is None or last >= _SHORT_RUN_SECONDS:
        return False
    return now - (container.running_since or now) < last + 10


def _pod_symptoms(case: Case, pod: Pod) -> Iterator[Symptom]:
    host = case.host_of(pod.node)
    machine = case.machines.get(host)
    clock = machine or case.lead
    looping = bool(clock and any(_is_looping(container, clock.vitals.now) for container in pod.containers))
    if pod.owner == "Job" or (pod.ready and not looping):
        return
    events = [w.message for w in case.details.warnings if w.pod == pod.name][-1:]
    states = [pod.unscheduled_because, *(container.waiting for container in pod.containers)]
    evidence = [*(machine.last_words(pod.name) if machine else ()), *(events or filter(None, states))]
    if pod.owner == "Node":
        layer = Layer.STATIC_POD
    elif is_network_pod(pod) or pod.name.startswith("kube-proxy") or any("network for sandbox" in e for e in events):
        layer = Layer.CNI
    else:
        layer = Layer.DNS if pod.labels.get("k8s-app") == "kube-dns" else Layer.WORKLOAD
    what = f"{pod.full_name} {'keeps crashing' if looping else 'is not ready'}"
    part = pod.labels.get("component") or (pod.workload or "").partition("/")[2]
    yield _symptom(layer, host, what, evidence, part, lacks_pods=pod.node is None)
