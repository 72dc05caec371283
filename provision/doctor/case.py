"""An examination, with what many rules would otherwise each work out."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv4Address, IPv4Network

from provision.cni.base import PodNetwork
from provision.cni.configs import PLACEHOLDER, CniConfig, cni_configs, running_cni
from provision.cni.footprints import is_container_link, is_network_pod
from provision.cni.networks import pod_network
from provision.decide.addresses import choose_addresses
from provision.facts.examiner import is_control_plane
from provision.model.documents import Document
from provision.model.errors import InputError
from provision.model.examination import ClusterDetails, Examination, Vitals
from provision.model.host_facts import ControlPlane, HostFacts, Link
from provision.model.paths import BOOTSTRAP_CONF, KUBELET_CONF
from provision.model.result import Check
from provision.model.runtimes import SERVICES
from provision.model.snapshot import ClusterFacts, NodeFacts, Pod, PodPool

_STALE_LEASE_SECONDS = 40
_RECENT_SECONDS = 600


@dataclass(frozen=True)
class Case:
    examination: Examination

    @cached_property
    def machines(self) -> dict[str, "Machine"]:
        """Control planes first, since the others' repairs may need them."""
        hosts = sorted(self.examination.snapshot.hosts.values(), key=lambda facts: not is_control_plane(facts))
        return {facts.name: Machine(facts.name, facts, self.examination.vitals[facts.name], self) for facts in hosts}

    @cached_property
    def members(self) -> list["Machine"]:
        return [machine for machine in self.machines.values() if machine.is_member]

    @property
    def lead(self) -> "Machine | None":
        return self.machines.get(self.examination.lead or "")

    @property
    def control_plane(self) -> ControlPlane | None:
        return self.lead.facts.kubernetes.control_plane if self.lead else None

    @property
    def cluster(self) -> ClusterFacts | None:
        return self.examination.snapshot.cluster

    @property
    def details(self) -> ClusterDetails:
        return self.examination.details

    @property
    def nodes(self) -> list[NodeFacts]:
        return list(self.cluster.nodes.values()) if self.cluster else []

    @property
    def pods(self) -> list[Pod]:
        """Those that are meant to be running."""
        pods = self.cluster.pods if self.cluster else ()
        return [pod for pod in pods if not pod.terminating and pod.phase not in ("Succeeded", "Failed")]

    @cached_property
    def cni(self) -> str:
        """One of the known names, "custom" or "none"; "unknown" while the API is silent."""
        return running_cni(self.examination.snapshot, self.lead.facts) if self.lead and self.cluster else "unknown"

    @property
    def network(self) -> PodNetwork:
        return pod_network(self.cni)

    @property
    def pools(self) -> tuple[PodPool, ...]:
        return self.cluster.pools if self.cluster else ()

    @cached_property
    def pod_ranges(self) -> list[IPv4Network]:
        """Those that the pod network really hands out."""
        pools = [pool.network for pool in self.pools]
        plane = self.control_plane
        return pools or ([plane.pod_cidr] if plane and plane.pod_cidr else [])

    @cached_property
    def shared_addresses(self) -> set[IPv4Address]:
        """Those that several machines have, as under NAT."""
        held = Counter(address for machine in self.machines.values() for address in machine.addresses)
        announced = Counter(node.address for node in self.nodes if node.address)
        return {address for counts in (held, announced) for address, count in counts.items() if count > 1}

    @cached_property
    def chosen_addresses(self) -> dict[str, IPv4Address]:
        """Those that `up` would choose."""
        with suppress(InputError):
            chosen, _ = choose_addresses([m.facts for m in self.machines.values()], {}, is_container_link)
            return {name: attachment.interface.ip for name, attachment in chosen.items()}
        return {}

    @property
    def is_rootless(self) -> bool:
        """Repairs and faults are made for a node that root runs."""
        return any(machine.facts.kubernetes.rootless for machine in self.machines.values())

    def host_of(self, node: str | None) -> str:
        """A node that is none of the hosts goes by its own name."""
        named = (machine.name for machine in self.members if machine.node_name == node)
        return next(named, node or self.examination.lead or "")

    def failed(self, *checks: str) -> list[Check]:
        return [check for check in self.examination.traffic if check.name in checks and not check.ok]


@dataclass(frozen=True)
class Machine:
    name: str
    facts: HostFacts
    vitals: Vitals
    case: Case

    @property
    def is_member(self) -> bool:
        """It has joined some cluster, or begun to."""
        return self.facts.kubernetes.joined or BOOTSTRAP_CONF in self.facts.digests

    @property
    def is_control_plane(self) -> bool:
        return is_control_plane(self.facts)

    @property
    def runtime_units(self) -> tuple[str, ...]:
        """Lowest first. The last is the one that answers the kubelet."""
        return SERVICES[self.facts.kubernetes.runtime]

    @property
    def runtime(self) -> str:
        return self.runtime_units[-1]

    @property
    def is_load_balancer(self) -> bool:
        return self.case.examination.expected.roles.get(self.name) == "load-balancer"

    @property
    def kubelet_name(self) -> str:
        """The name under which its kubelet runs now."""
        name = self.vitals.kubelet.settings.get("hostname-override", self.facts.system.hostname)
        return re.sub(r"[^\w.-]", "_", name.lower())  # It is put into commands.

    @property
    def node_name(self) -> str:
        """The name under which it joined."""
        return self.facts.kubernetes.node_name or self.kubelet_name

    @property
    def node(self) -> NodeFacts | None:
        return self.case.cluster.nodes.get(self.node_name) if self.case.cluster and self.is_member else None

    @property
    def is_silent(self) -> bool:
        """Whether its kubelet has stopped reporting, which makes the API's view of it stale."""
        return bool(self.node and self.vitals.now - (self.node.lease_renewed or 0) > _STALE_LEASE_SECONDS)

    @property
    def pods(self) -> list[Pod]:
        return [pod for pod in self.case.pods if self.node and pod.node == self.node.name]

    @property
    def has_ready_agent(self) -> bool:
        """The pod network has finished setting this node up. One that provision sets up has no pod to wait for."""
        agents = self.pods_where(lambda pod: is_network_pod(pod) and pod.owner == "DaemonSet")
        return bool(self.case.network.own_config) or any(pod.ready for pod in agents)

    @property
    def server(self) -> str:
        """The API server's URL, as its kubelet has it."""
        config = self.vitals.kubeconfigs.get(KUBELET_CONF)
        return config.server if config else ""

    @cached_property
    def addresses(self) -> set[IPv4Address]:
        links = (link for link in self.facts.links.values() if not is_container_link(link))
        return {interface.ip for link in links for interface in link.addresses if not interface.is_loopback}

    @cached_property
    def lab_address(self) -> IPv4Address | None:
        """The one in use, if it is this machine's and nobody else's; otherwise the one that should be."""
        given, plane = self.case.examination.expected.node_ips.get(self.name), self.facts.kubernetes.control_plane
        in_use = (self.facts.kubernetes.node_ip, self.node and self.node.address, plane and plane.address)
        own = self.addresses - self.case.shared_addresses
        candidates = (*in_use, given and IPv4Address(given), self.case.chosen_addresses.get(self.name))
        return next((address for address in candidates if isinstance(address, IPv4Address) and address in own), None)

    @property
    def lab_link(self) -> Link | None:
        links = self.facts.links.values()
        return next((link for link in links if any(a.ip == self.lab_address for a in link.addresses)), None)

    @cached_property
    def cni_config(self) -> CniConfig | None:
        """The one that the runtime takes."""
        last = PLACEHOLDER if PLACEHOLDER in self.facts.files else "~"
        return next((c for c in cni_configs(self.facts) if not c.is_hidden and c.path < last), None)

    def kubelet_setting(self, flag: str) -> str:
        """Where its kubelet gets that from, in words."""
        return self.vitals.kubelet.places.get(flag, f"`--{flag}`")

    def pods_where(self, test: Callable[[Pod], object]) -> list[Pod]:
        return [pod for pod in self.pods if test(pod)]

    def said(self, *words: str, by: Iterable[str] = ("",)) -> list[str]:
        """The latest line with any of the words, from logs whose names start so, and from recent events."""
        logs = [f"{name}: {line}" for name, lines in self.vitals.logs.items() for line in lines]
        recent = (w for w in self.case.details.warnings if self.vitals.now - w.time < _RECENT_SECONDS)
        events = [f"{w.pod}: {w.message}" for w in recent if w.node == self.node_name]
        lines = (line for line in (*logs, *events) if line.startswith(tuple(by)))
        return [line for line in lines if any(word.lower() in line.lower() for word in words)][-1:]

    def last_words(self, component: str, count: int = 4) -> list[str]:
        """From the newest log whose name starts so."""
        names = [name for name, lines in self.vitals.logs.items() if name.startswith(component) and lines]
        return [f"{name}: {line}" for name in names[-1:] for line in self.vitals.logs[name][-count:]]


def config_document(machine: Machine, config: CniConfig) -> Document | str:
    """The config, or why it does not parse."""
    try:
        document = json.loads(machine.facts.files.get(config.path, ""))
    except ValueError as error:
        return str(error)
    return document if isinstance(document, dict) else "it is not a JSON object"


def plugins_of(document: Document | str) -> list[str]:
    entries = [] if isinstance(document, str) else document.get("plugins") or [document]
    return [str(entry["type"]) for entry in entries if isinstance(entry, dict) and "type" in entry]
