"""Whether a lab has what an exercise needs, and the variables by which an exercise knows the lab."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from provision.cni.base import matches
from provision.cni.networks import NETWORKS
from provision.decide.existing import Existing
from provision.exercises.format import Exercise
from provision.model.documents import Document
from provision.model.host_facts import HostFacts
from provision.model.snapshot import ClusterFacts
from provision.model.upstream import PROBE_IMAGE
from provision.model.version import Version

# The DaemonSets of programs that enforce policies, and that provision otherwise knows nothing of.
_OTHER_ENFORCERS = ("kube-router", "kube-network-policies", "canal", "antrea-agent", "kube-ovn-cni")


@dataclass(frozen=True)
class LabOffer:
    hosts: Mapping[str, HostFacts]
    lead: str
    existing: Existing
    cluster: ClusterFacts
    addons: Sequence[str]
    apis: Sequence[str]
    namespaces: Sequence[str]
    has_containers: bool
    newest_kubernetes: Version

    @property
    def _workers(self) -> list[str]:
        """Those that take any pod."""
        nodes = {host: self.cluster.nodes.get(member.node_name) for host, member in self.existing.members.items()}
        return [host for host, node in nodes.items() if node and not (node.is_control_plane or node.taints)]

    @property
    def next_minor(self) -> Version:
        assert self.existing.version
        return Version(1, self.existing.version.minor + 1)

    def lacks(self, exercise: Exercise) -> Iterator[str]:
        """Each as the end of a sentence that starts with the exercise."""
        needs, lead = exercise.about.needs, self.hosts[self.lead]
        planes = sum(node.is_control_plane for node in self.cluster.nodes.values())
        has_etcd = lead.kubernetes.control_plane and lead.kubernetes.control_plane.has_local_etcd
        if len(self._workers) < needs.workers:
            yield f"needs {needs.in_words[0]} with no taint, and the lab has {len(self._workers) or 'none'}"
        if needs.one_control_plane and not (planes == 1 and has_etcd):
            yield "needs a cluster with just one control plane, and etcd on it"
        for addon in (addon for addon in needs.addons if addon not in self.addons):
            yield f"needs the add-on {addon}. Add it to `addons` in the inventory, and run `provision up`"
        for api in (api for api in needs.apis if api not in self.apis):
            yield f"needs the API {api}, which the cluster does not serve"
        if needs.network_policies and not self._enforces_policies:
            able = " or ".join(name for name, one in NETWORKS.items() if one.enforces_policies and one.can_install)
            yield f"needs a pod network that enforces NetworkPolicies, such as {able}, not {self.existing.cni}"
        if needs.vm and self.has_containers:
            yield "needs virtual machines, and the lab's nodes are containers"
        if needs.apt and not (lead.system.package_manager == "apt" and "kubeadm" in lead.packages):
            yield "needs nodes that got Kubernetes from apt"
        if needs.upgrade and self.newest_kubernetes.is_older_than(self.next_minor):
            older = Version(1, self.newest_kubernetes.minor - 1)
            yield f"needs a version to upgrade to, so the lab must have Kubernetes {older} or an older one"
        if exercise.about.namespace in self.namespaces:
            yield f"needs the namespace {exercise.about.namespace} to itself, and the cluster has one of that name"

    @property
    def _enforces_policies(self) -> bool:
        network = NETWORKS.get(self.existing.cni)
        others = (workload for workload in self.cluster.workloads if matches(workload.name, _OTHER_ENFORCERS))
        return bool(network and network.enforces_policies) or any(others)

    def variables(self, seed: int) -> Document:
        """They are kept, since an exercise may leave no way to read them again."""
        worker = random.Random(seed).choice(self._workers or [self.lead])
        members = self.existing.members
        return {
            "control_plane": self.lead,
            "control_plane_node": members[self.lead].node_name,
            "control_plane_ip": str(members[self.lead].node_ip),
            "worker": worker,
            "worker_node": members[worker].node_name,
            "worker_ip": str(members[worker].node_ip),
            "image": PROBE_IMAGE,
            "kubernetes": str(self.existing.version),
            "next_kubernetes": str(self.next_minor),
            "in_containers": self.has_containers,
        }
