"""Examine a cluster, and name the root causes of what fails."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from provision.doctor.case import Case
from provision.doctor.diagnose import UNKNOWN, Diagnosis, diagnose
from provision.doctor.report import write_report
from provision.facts.applications import observe_applications
from provision.facts.observer import Observer
from provision.facts.routes import observe_routes
from provision.lab.session import Session
from provision.model.errors import ClusterError
from provision.model.host_facts import HostFacts, Kubernetes
from provision.model.result import Check, ClusterInfo, NodeInfo
from provision.remote.pace import poll
from provision.verify.convergence import ProofScope
from provision.verify.probes import ordinary_tolerations, probes_on
from provision.verify.traffic import send_traffic

_BOOT_SECONDS = 180
_SECOND_LOOK_SECONDS = 5
_PROBE_SECONDS = 45


@dataclass(frozen=True)
class Doctor:
    session: Session
    report: Path | None

    def diagnose(self, probe: bool, namespaces: Iterable[str]) -> Diagnosis:
        reporter = self.session.reporter
        with reporter.step("Examine the hosts"):
            diagnosis = poll(self.look, lambda seen: not self._is_booting(seen), _BOOT_SECONDS, every=3)
            if is_unknown(diagnosis):  # It may only have been caught in the middle of a restart.
                diagnosis = poll(self.look, lambda seen: not is_unknown(seen), _SECOND_LOOK_SECONDS, every=2)
        if probe and diagnosis.case.cluster and not any(item.is_error for item in diagnosis.found):
            with reporter.step("Send traffic"):
                diagnosis = self._probed(diagnosis.case)
        if diagnosis.is_in_doubt:
            with reporter.step("Compare with kubeadm's"):
                diagnosis = self.session.watch.deeper(diagnosis)
        if diagnosis.case.cluster:
            with reporter.step("Check applications", quiet=not namespaces):
                diagnosis = self._with_applications(diagnosis, namespaces)
        return self.record(diagnosis)

    def _with_applications(self, diagnosis: Diagnosis, namespaces: Iterable[str]) -> Diagnosis:
        case = diagnosis.case
        assert case.lead
        kubectl = self.observer(case).kubectl
        broken = [item for name in namespaces for item in observe_applications(kubectl, name)]
        if not any(item.is_error for item in diagnosis.found):  # On a broken cluster, every route leads nowhere.
            broken += observe_routes(kubectl, case.details.api_versions, case.lead.vitals.now)
        return diagnose(replace(case.examination, applications=tuple(broken))) if broken else diagnosis

    def look(self, traffic: Iterable[Check] = ()) -> Diagnosis:
        return diagnose(replace(self.session.watch.examiner.examine(), traffic=tuple(traffic)))

    def _is_booting(self, diagnosis: Diagnosis) -> bool:
        """For a while after a boot, much fails that is only starting."""
        young = [m.name for m in diagnosis.case.members if m.vitals.kernel.seconds_since_boot < _BOOT_SECONDS]
        errors = [item for item in diagnosis.found if item.is_error and item.cause.code != "host-unreachable"]
        kubelets = (machine.facts.service("kubelet") for machine in diagnosis.case.members)
        starting = any(unit.starting for unit in kubelets) or any(item.cause is UNKNOWN for item in errors)
        if booting := bool(young and errors and starting and not any(item.cause.permanent for item in errors)):
            self.session.reporter.progress(
                f"{young[0]} has just booted: {errors[0].finding.summary.rpartition(': ')[2]}"
            )
        return booting

    def _probed(self, case: Case) -> Diagnosis:
        """Many faults leave every pod Running. The second examination also finds what the probes made the logs say."""
        expected = proof_scope(case, case.examination.snapshot.hosts)
        if not expected.has_pod_network:
            return diagnose(case.examination)
        try:
            with probes_on(self.observer(case).kubectl, expected.hosts, ordinary_tolerations(case.cluster)) as probes:
                checks = send_traffic(probes, expected, _PROBE_SECONDS, self.session.reporter.progress)
        except ClusterError as error:
            checks = [Check("probe-pods", False, error.message)]
        self.session.reporter.record(checks=tuple(checks))
        if all(check.ok for check in checks):
            return diagnose(replace(case.examination, traffic=tuple(checks)))
        after = self.session.watch.examiner.examine()
        counts = {
            name: vitals.kernel.udp_checksum_errors - case.machines[name].vitals.kernel.udp_checksum_errors
            for name, vitals in after.vitals.items()
            if name in case.machines
        }
        risen = {name: count for name, count in counts.items() if count > 0}
        return diagnose(replace(after, traffic=tuple(checks), new_checksum_errors=risen))

    def observer(self, case: Case) -> Observer:
        assert case.lead
        return Observer({case.lead.name: self.session.fleet[case.lead.name]}, case.lead.name, self.session.pace)

    def record(self, diagnosis: Diagnosis) -> Diagnosis:
        repairable = [f.cause.code for f in diagnosis.found if f.plan_repair(diagnosis.case, self.session.inventory)]
        self.session.reporter.record(
            findings=diagnosis.findings,
            unchecked=diagnosis.unchecked,
            cluster=described(diagnosis.case, self.session.inventory.cluster.name),
            repairable=tuple(repairable),
        )
        if self.report:
            write_report(self.report, diagnosis)
        return diagnosis


def described(case: Case, name: str) -> ClusterInfo | None:
    if not (plane := case.control_plane):
        return None
    nodes = (NodeInfo(m.name, "control-plane" if m.is_control_plane else "worker", m.lab_address) for m in case.members)
    pods = next(iter(case.pod_ranges), None)
    return ClusterInfo(name, str(plane.version), case.cni, pods, plane.service_cidr, tuple(nodes))


def proof_scope(case: Case, facts: Mapping[str, HostFacts]) -> ProofScope:
    hosts = {machine.node_name: facts[machine.name] for machine in case.members}
    for node in case.nodes if case.lead else ():
        if case.host_of(node.name) not in case.machines and case.lead:  # Of this one, only the API can tell.
            lead = facts[case.lead.name]
            system = replace(lead.system, boot_id=node.boot_id)
            hosts[node.name] = replace(lead, name=node.name, system=system, kubernetes=Kubernetes())
    return ProofScope(hosts, has_pod_network=not case.cni == case.examination.expected.cni == "none")


def is_unknown(diagnosis: Diagnosis) -> bool:
    return any(item.cause is UNKNOWN for item in diagnosis.found)
