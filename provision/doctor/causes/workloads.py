"""System pods that cannot start or stay up."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from provision.doctor import steps
from provision.doctor.blame import blamed, is_a_workloads_image
from provision.doctor.case import Case, Machine
from provision.doctor.cause import FaultStep, Layer, RepairContext, Sighting, cluster_cause, host_cause
from provision.doctor.put_back import put_back
from provision.doctor.steps import new_pod
from provision.facts.cluster import is_system
from provision.model.change import Change
from provision.model.comparison import Difference
from provision.model.objects import CONTROL_PLANE_TAINTS
from provision.model.result import Severity
from provision.model.snapshot import CORDON, NodeFacts, Pod

_NO_SUCH_IMAGE = "the registry has no such image or tag"
_PULL_FAILURES = {
    "toomanyrequests|429": "the registry limits how often it is pulled from",
    "no such host|server misbehaving|lookup ": "the registry's name does not resolve",
    "not found|manifest unknown": _NO_SUCH_IMAGE,
    "unauthorized|denied|403": "the registry wants a login",
    "timeout|refused|unreachable": "the registry cannot be reached",
}
_REAL_RESOLVERS = "/run/systemd/resolve/resolv.conf"


@cluster_cause(
    "image-pull-failure",
    Layer.CNI,
    "Go back to the image that the workload had before. Otherwise set a mirror, or copy the image from a node "
    "that has it (ctr -n k8s.io images export, then import). Do not rebuild: that pulls more.",
    explains=("cni-not-installed",),
)
def image_pull_failure(case: Case) -> Iterator[Sighting]:
    """A node cannot pull an image: a wrong tag, no DNS, or Docker Hub's limit, which labs that rebuild often meet."""
    for pod in case.pods:
        for container in pod.containers:
            if container.lacks_its_image:
                events = [w.message for w in case.details.warnings if w.pod == pod.name and "to pull" in w.message]
                said = (events or [container.waiting])[-1]
                why = next((text for pattern, text in _PULL_FAILURES.items() if re.search(pattern, said)), None)
                summary = f"it cannot pull {container.image}" + (f": {why}" if why else "")
                is_wrong = why == _NO_SUCH_IMAGE or container.waiting.startswith("InvalidImageName")
                changed = _changed_image(case, container.image) if is_wrong else None
                if changed:
                    summary += f"; {changed}"
                evidence, is_error = [f"{pod.full_name}: {said}"], is_system(pod.namespace)
                sighting = Sighting(summary, evidence, "error" if is_error else "warning", (pod, container, changed))
                yield replace(sighting, host=case.host_of(pod.node), is_presumed=is_error)


def _changed_image(case: Case, image: str) -> Difference | None:
    differences = (suspect.difference for suspect in blamed(case))
    return next((d for d in differences if is_a_workloads_image(d) and d.found == image), None)


@image_pull_failure.repair()
def go_back_to_former_image(context: RepairContext) -> Iterator[Change]:
    pod, failing, changed = context.sighting.subject
    siblings = (
        p for p in context.case.pods if pod.workload and (p.namespace, p.workload) == (pod.namespace, pod.workload)
    )
    running = (c.image for p in siblings for c in p.containers if c.name == failing.name and c.running_since)
    if is_system(pod.namespace) and (image := next((image for image in running if image != failing.image), None)):
        summary = f"set {pod.workload} back to {image}"
        yield steps.change_object(
            context.case, pod.namespace, str(pod.workload), "set image", f"{failing.name}={image}", summary=summary
        )
    elif changed:
        yield from put_back(context.case, changed)


@image_pull_failure.fault()
def plant_image_pull_failure(machine: Machine) -> Iterator[FaultStep]:
    """Give CoreDNS an image that does not exist."""
    query = "k get pods -n kube-system -l k8s-app=kube-dns | grep -qE 'ErrImagePull|ImagePullBackOff'"
    script = "k set image -n kube-system deployment/coredns coredns=registry.invalid/coredns:v0"
    yield steps.on_the_api(machine.case, f"{script}\n{steps.until(query, 90, 'the pull to fail')}", "")


def _is_loop(resolver: str, case: Case) -> bool:
    services = case.control_plane and case.control_plane.service_cidr
    address = resolver.removesuffix(":53")  # On any other port, something else listens.
    own = ["::1", *([str(services[10])] if services else [])]
    return address in own or re.fullmatch(r"127\.[\d.]+", address) is not None


@host_cause(
    "coredns-loop",
    Layer.DNS,
    "Point the kubelet at the file with the real resolvers, and recreate CoreDNS.",
    permanent=True,
)
def coredns_loop(machine: Machine) -> Iterator[Sighting]:
    """CoreDNS forwards to the node's resolver. If that is a loopback address, as with systemd-resolved, it asks
    itself, notices and exits. Removing its loop plugin only hides that."""
    case, kubelet = machine.case, machine.vitals.kubelet
    said = machine.said("plugin/loop", by=("coredns",))
    targets = " ".join(
        re.findall(r"(?m)^\s*forward +\. +([^{#\n]*)", case.details.settings.get("Corefile", ""))
    ).split()
    has_coredns = machine.pods_where(lambda pod: pod.labels.get("k8s-app") == "kube-dns")
    if has_coredns and (looping := [target for target in targets if _is_loop(target, case)]):
        yield Sighting(
            "CoreDNS forwards to itself", [f"its Corefile has: forward . {looping[0]}", *said], subject=looping[0]
        )
    elif "/etc/resolv.conf" in targets and (looping := [r for r in kubelet.resolvers if _is_loop(r, case)]):
        evidence = [f"{kubelet.settings.get('resolv-conf', '/etc/resolv.conf')} has nameserver {looping[0]}", *said]
        summary = "CoreDNS forwards to itself" if has_coredns else "CoreDNS would forward to itself on this node"
        yield Sighting(summary, evidence, "error" if has_coredns else "warning")


@coredns_loop.repair(part_of_up=True)
def end_loop(context: RepairContext) -> Iterator[Change]:
    case, machine = context.case, context.machine
    if looping := context.sighting.subject:
        expression = rf"/forward/s| {re.escape(looping)}\b| /etc/resolv.conf|"
        yield steps.edit_config_map(case, "kube-system", "coredns", expression, "forward to the nodes' resolvers")
    elif any(not resolver.is_loopback for resolver in machine.facts.resolvers):
        has_stub = any(resolver.is_loopback for resolver in machine.facts.resolvers)
        yield steps.drop_kubelet_flag(machine, "resolv-conf")
        yield steps.set_kubelet_setting(machine, "resolvConf", _REAL_RESOLVERS if has_stub else "/etc/resolv.conf")
        yield steps.restart(machine, "kubelet")
    else:
        return
    here = ("-l", "k8s-app=kube-dns", f"--field-selector=spec.nodeName={machine.node_name}")
    yield steps.delete_pods(case, "kube-system", *here, summary=f"recreate CoreDNS on {machine.name}")


@coredns_loop.fault()
def plant_coredns_loop(machine: Machine) -> Iterator[FaultStep]:
    """Hand CoreDNS a loopback resolver, on every node."""
    for member in machine.case.members:
        yield Change("echo nameserver 127.0.0.1 > /etc/resolv.local", "", on=member.name)
        yield steps.set_kubelet_setting(member, "resolvConf", "/etc/resolv.local")
        yield steps.restart(member, "kubelet")
    for member in machine.case.members:
        yield from new_pod(member)


def _untolerated(pod: Pod, node: NodeFacts) -> set[str]:
    keys = {key for key, _, effect in (taint.rpartition(":") for taint in node.taints) if effect == "NoSchedule"}
    return set() if "" in pod.tolerates else keys - set(pod.tolerates)


@cluster_cause(
    "control-plane-taint-untolerated",
    Layer.WORKLOAD,
    "Give a system workload the toleration. Untaint only a cluster that is meant to have one node.",
    permanent=True,
)
def control_plane_taint_untolerated(case: Case) -> Iterator[Sighting]:
    """A pod fits only on the control plane, and does not tolerate its taint. Manifests from before 1.24 tolerate
    `master`, and the taint is now `control-plane`."""
    awaited = [name for name, role in case.examination.expected.roles.items() if role == "worker"]
    for pod in (pod for pod in case.pods if pod.node is None):
        fitting = [node for node in case.nodes if pod.node_selector.items() <= node.labels.items()]
        stopping = [_untolerated(pod, node) for node in fitting]
        workers_to_come = len(fitting) == len(case.nodes) and awaited
        if fitting and not workers_to_come and all(keys and keys <= set(CONTROL_PLANE_TAINTS) for keys in stopping):
            evidence = [f"{fitting[0].name} has the taint {key}" for key in sorted(stopping[0])]
            evidence.append(f"the pod tolerates {', '.join(pod.tolerates) or 'nothing'}")
            summary = f"{pod.full_name} is Pending, because it does not tolerate the control plane's taint"
            severity: Severity = "error" if is_system(pod.namespace) else "warning"
            yield Sighting(summary, evidence, severity, pod, host=case.host_of(fitting[0].name))


@control_plane_taint_untolerated.repair()
def tolerate(context: RepairContext) -> Iterator[Change]:
    case, pod = context.case, context.sighting.subject
    if pod.workload and is_system(pod.namespace):
        path = "/spec/template/spec/tolerations"
        added = [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in CONTROL_PLANE_TAINTS]
        appending, starting = (
            shlex.quote(json.dumps([{"op": "add", "path": place, "value": value} for place, value in entries]))
            for entries in ([(f"{path}/-", entry) for entry in added], [(path, added)])
        )
        patch = shlex.join(("k", "patch", "-n", pod.namespace, pod.workload, "--type=json", "-p"))
        script = f"{patch} {appending} 2> /dev/null || {patch} {starting}"  # It may have no list to add to.
        summary = f"let {pod.workload} tolerate the control plane's taint"
        yield steps.keeping_a_copy(case, pod.namespace, pod.workload, script, summary)
    elif len(case.nodes) == 1:
        taints = (f"{taint}-" for taint in case.nodes[0].taints if taint.partition(":")[0] in CONTROL_PLANE_TAINTS)
        script = shlex.join(("k", "taint", "node", case.nodes[0].name, *taints))
        yield steps.keeping_a_copy(case, "", f"node/{case.nodes[0].name}", script, "untaint the only node")


@control_plane_taint_untolerated.fault(on="control-plane")
def plant_taint_untolerated(machine: Machine) -> Iterator[FaultStep]:
    """Tie CoreDNS to the control plane, with only the toleration from before 1.24."""
    role = "node-role.kubernetes.io/control-plane"
    pod = {
        "nodeSelector": {role: ""},
        "tolerations": [{"key": "node-role.kubernetes.io/master", "effect": "NoSchedule"}],
    }
    yield steps.kubectl(
        machine.case, "taint", "node", machine.node_name, f"{role}:NoSchedule", "--overwrite", summary=""
    )
    yield steps.patch(machine.case, "kube-system", "deployment/coredns", {"spec": {"template": {"spec": pod}}}, "")
    query = "k get pods -n kube-system -l k8s-app=kube-dns | grep -q Pending"
    yield steps.on_the_api(machine.case, steps.until(query, 60, "a new pod"), "")


@cluster_cause(
    "no-schedulable-node", Layer.WORKLOAD, "Uncordon a node (kubectl uncordon NAME), or take its taint away."
)
def no_schedulable_node(case: Case) -> Iterator[Sighting]:
    """Every node is cordoned or tainted, so what already runs stays Running, and no ordinary pod can start."""

    def set_on_purpose(node: NodeFacts) -> list[str]:
        """Kubernetes' own taints, but for a cordon, come from causes that have rules of their own. The inventory's
        are no fault."""
        unlisted = (taint for taint in node.taints if taint not in node.marks.listed_taints)
        repelling = (taint for taint in unlisted if not taint.endswith(":PreferNoSchedule"))
        return [taint for taint in repelling if taint == CORDON or not taint.startswith("node.kubernetes.io/")]

    has_workers = bool(case.cluster and case.cluster.has_workers)
    usual = set() if has_workers else {f"{key}:NoSchedule" for key in CONTROL_PLANE_TAINTS}
    if case.nodes and all(set(set_on_purpose(node)) - usual for node in case.nodes):
        for node in (node for node in case.nodes if not (has_workers and node.is_control_plane)):
            taints = [taint for taint in set_on_purpose(node) if taint not in usual]
            evidence = [f"{node.name} is cordoned" if t == CORDON else f"{node.name} has the taint {t}" for t in taints]
            yield Sighting("no node takes an ordinary pod", evidence, subject=node, host=case.host_of(node.name))


@no_schedulable_node.repair()
def uncordon(context: RepairContext) -> Iterator[Change]:
    """A taint is its owner's to take away."""
    if CORDON in (node := context.sighting.subject).taints:
        yield steps.change_object(context.case, "", f"node/{node.name}", "uncordon", summary=f"uncordon {node.name}")
