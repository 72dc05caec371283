"""One wrong value, in any file or object that kubeadm or a package makes."""

from collections.abc import Iterator
from dataclasses import replace

from provision.addons import ADDONS
from provision.doctor import steps
from provision.doctor.blame import blamed, components_behind, is_a_workloads_image
from provision.doctor.case import Case, Machine
from provision.doctor.cause import FaultStep, Layer, RepairContext, Sighting, cluster_cause
from provision.doctor.causes.credentials import bootstrap_kubelet
from provision.doctor.put_back import put_back, restart_alone
from provision.doctor.symptoms import all_symptoms
from provision.model.change import Change
from provision.model.comparison import POD_NETWORK, Difference
from provision.model.paths import KUBELET_CONF, KUBELET_CONFIG, STATIC_PODS
from provision.model.snapshot import CONTROL_PLANE_PODS, ELECTED

_FIX = "Put that one value back, and restart the program that reads it."


def _is_a_failed_pull(case: Case, difference: Difference) -> bool:
    """That has a code of its own."""
    unpulled = [container.image for pod in case.pods for container in pod.containers if container.lacks_its_image]
    return is_a_workloads_image(difference) and difference.found in unpulled


def _sightings(case: Case, *components: str) -> Iterator[Sighting]:
    for suspect in blamed(case):
        difference, source = suspect.difference, suspect.difference.source
        if source.component in components and not _is_a_failed_pull(case, difference):
            evidence = [suspect.symptom.subject.text, *(suspect.said or suspect.symptom.evidence[-1:])]
            if difference.key and difference.flaw and difference.expected is not None:
                evidence.append(f"it has {difference.key}={difference.found}, which {difference.flaw}")
            has_repair = difference.remedy or source.name == KUBELET_CONF
            advice = "" if has_repair else "Correct it by hand, or bring it back from a copy."
            host = source.host or case.host_of(None)
            sighting = Sighting(str(difference), evidence, subject=difference, advice=advice, host=host)
            yield replace(sighting, is_presumed=True, guessed_from=suspect.layer if suspect.is_a_guess else None)


@cluster_cause(
    "runtime-misconfigured", Layer.RUNTIME, _FIX, explains=("containerd-cri-disabled", "runtime-lost-cni-watch")
)
def runtime_misconfigured(case: Case) -> Iterator[Sighting]:
    """containerd's config does not parse or has a value that containerd complains of, or its unit names no program."""
    yield from _sightings(case, "containerd")


@cluster_cause("kubelet-misconfigured", Layer.KUBELET, _FIX)
def kubelet_misconfigured(case: Case) -> Iterator[Sighting]:
    """Something fails that depends on this node's kubelet, whose config, flags or unit differ from the cluster's."""
    yield from _sightings(case, "kubelet")


@cluster_cause(
    "control-plane-misconfigured", Layer.STATIC_POD, _FIX, explains=("leader-election-lost", "image-pull-failure")
)
def control_plane_misconfigured(case: Case) -> Iterator[Sighting]:
    """A part of the control plane fails, and its manifest, kubeconfig or certificate is not as kubeadm makes it."""
    yield from _sightings(case, *CONTROL_PLANE_PODS, "kubectl")


@cluster_cause("kube-proxy-misconfigured", Layer.CNI, _FIX)
def kube_proxy_misconfigured(case: Case) -> Iterator[Sighting]:
    """kube-proxy or Services fail, and its DaemonSet, config or permissions are not as kubeadm makes them."""
    yield from _sightings(case, "kube-proxy")


@cluster_cause("coredns-misconfigured", Layer.DNS, _FIX)
def coredns_misconfigured(case: Case) -> Iterator[Sighting]:
    """Cluster DNS fails, and CoreDNS's Corefile, Deployment, Service or permissions are not as kubeadm makes them."""
    yield from _sightings(case, "coredns")


@cluster_cause("manifest-misconfigured", Layer.CNI, _FIX)
def manifest_misconfigured(case: Case) -> Iterator[Sighting]:
    """The pod network or an add-on fails, and one of its objects is not as provision installed it."""
    yield from _sightings(case, POD_NETWORK, *ADDONS)


@manifest_misconfigured.repair()
@runtime_misconfigured.repair()
@kubelet_misconfigured.repair()
@control_plane_misconfigured.repair()
@kube_proxy_misconfigured.repair()
@coredns_misconfigured.repair()
def put_value_back(context: RepairContext) -> Iterator[Change]:
    difference = context.sighting.subject
    if context.sighting.is_a_guess:
        yield from restart_alone(context.case, difference.source)
    if difference.source.name == KUBELET_CONF and not difference.remedy:
        yield from bootstrap_kubelet(context)
    else:
        yield from put_back(context.case, difference)


@kubelet_misconfigured.fault()
def plant_kubelet_misconfigured(machine: Machine) -> Iterator[FaultStep]:
    """Point the kubelet at a CA certificate that does not exist."""
    yield steps.edit(machine, [KUBELET_CONFIG], r"s|(clientCAFile: .*)/ca\.crt|\1/client-ca.crt|", "")
    yield steps.restart(machine, "kubelet")


@control_plane_misconfigured.fault(on="control-plane")
def plant_control_plane_misconfigured(machine: Machine) -> Iterator[FaultStep]:
    """Give the scheduler the wrong path for its kubeconfig."""
    yield steps.edit(machine, [f"{STATIC_PODS}/kube-scheduler.yaml"], r"s|(--kubeconfig=.*)\.conf|\1.config|", "")
    yield steps.until("grep -qs 'scheduler.config' /var/log/pods/*_kube-scheduler-*/*/*.log", 90, "it to fail")


@cluster_cause(
    "permission-missing",
    Layer.API,
    "Give the role that verb again. The API server does so for Kubernetes' own roles whenever it starts.",
    explains=("leader-election-lost",),
)
def permission_missing(case: Case) -> Iterator[Sighting]:
    """A system pod fails because the API server forbids it something: its role lacks a verb, or it has no role."""
    comparison = case.examination.comparison
    denials = comparison.denials if comparison and not blamed(case) else ()
    failing = (
        {name for _, symptom in all_symptoms(case) for name in components_behind(case, symptom)} if denials else set()
    )
    for denial in denials:
        is_built_in = denial.pod.startswith(ELECTED)
        is_unready = any(pod.name == denial.pod and not pod.ready for pod in case.pods)
        if is_unready or (is_built_in and denial.pod.startswith(tuple(failing))):
            role = f"clusterrole/{denial.roles[0]} does not let it" if denial.roles else "no ClusterRoleBinding lets it"
            evidence = case.machines[denial.host].said("forbidden", by=(denial.pod,))
            advice = "" if is_built_in else "Apply that program's manifest again, which has its roles."
            yield Sighting(
                f"{denial.user} fails, because {role} {denial.request}", evidence, advice=advice, host=denial.host
            )


@permission_missing.repair()
def have_roles_made_again(context: RepairContext) -> Iterator[Change]:
    yield steps.restart_static_pods(context.machine, "kube-apiserver", *ELECTED)
