"""When no rule fits: what fails, layer by layer, with that part's own last errors."""

from collections.abc import Iterator

from provision.cni.footprints import is_network_pod
from provision.doctor.case import Case, Machine
from provision.doctor.cause import Layer, Sighting
from provision.facts.cluster import is_system
from provision.model.runtimes import PROGRAMS
from provision.model.snapshot import CONTROL_PLANE_PODS, Container, Pod
from provision.model.upstream import PROBE_IMAGE

Symptom = tuple[Layer, Sighting]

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


def _symptom(layer: Layer, host: str, what: str, evidence: list[str], name: str = "") -> Symptom:
    hint = _HINTS.get(layer, "Read on in /var/log/pods on that host, and in: kubectl get events -A").format(name=name)
    summary = f"no known cause fits; the lowest layer that fails is {layer}: {what}"
    return layer, Sighting(summary, evidence, advice=hint, host=host)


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
        return Layer.HOST, Sighting("it is in no cluster", evidence, advice="Run: provision up", host=name)
    if machine.lab_link and not machine.lab_link.up:
        return _symptom(Layer.HOST, name, f"{machine.lab_link.name} is down", [])
    for layer, unit in (*((Layer.RUNTIME, unit) for unit in machine.runtime_units), (Layer.KUBELET, "kubelet")):
        state = machine.facts.service(unit).state
        if vitals.processes.get(unit) == "T":
            return _symptom(layer, name, f"{unit} is frozen", ["its process was stopped by a signal"], unit)
        if state != "running":
            return _symptom(layer, name, f"{unit} does not run ({state})", machine.last_words(unit), unit)
        if unit == "containerd" and not vitals.runtime_answers:
            return _symptom(layer, name, f"{unit} does not answer", machine.last_words(unit), unit)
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
            yield _symptom(Layer.API, lead.name, "the API server does not answer", said)
        return
    for machine in case.members:
        if machine.node is None or machine.is_silent:
            what = "the kubelet has stopped reporting" if machine.node else "the kubelet has registered no node"
            yield _symptom(Layer.KUBELET, machine.name, what, machine.last_words("kubelet"))
    if case.examination.expected.cni == "none" and case.cni == "none":
        return
    for node in (node for node in case.nodes if not node.ready):
        layer = Layer.CNI if "NetworkReady=false" in node.reason else Layer.KUBELET
        if not (
            layer is Layer.CNI and any(is_network_pod(p) and not p.ready and p.node == node.name for p in case.pods)
        ):
            yield _symptom(layer, case.host_of(node.name), "the node is NotReady", [node.reason])
    yield from (symptom for pod in case.pods if is_system(pod.namespace) for symptom in _pod_symptoms(case, pod))
    for workload in case.cluster.workloads:
        if workload.name in ("coredns", "kube-proxy") and not any(p.name.startswith(workload.name) for p in case.pods):
            layer = Layer.DNS if workload.name == "coredns" else Layer.CNI
            yield _symptom(
                layer, case.host_of(None), f"{workload.full_name} has no pod", [f"it wants {workload.wanted}"]
            )
    for check in case.failed(*(check.name for check in case.examination.traffic)):
        layer = _TRAFFIC_LAYERS.get(check.name, Layer.CNI)
        part = _TRAFFIC_PARTS.get(check.name)
        for host in check.hosts or [case.host_of(None)]:
            said = case.machines[host].last_words(part, 2) if part and host in case.machines else []
            yield _symptom(layer, host, f"the {check.name} check fails", [check.detail, *said])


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
    yield _symptom(layer, host, what, evidence, pod.labels.get("component", ""))
