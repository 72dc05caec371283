"""Examine whichever hosts answer, with the API server up or dead. No Secret's content leaves the control plane."""

import base64
import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TypeVar

from provision.cni.footprints import network_of_agent, pod_mtu, pod_path
from provision.cni.networks import NETWORKS
from provision.facts import admission
from provision.facts.cluster import is_system, observe_cluster, with_pools
from provision.facts.host import observe_host
from provision.facts.releases import LIST_REVISIONS, stuck_releases
from provision.facts.vitals import Targets, observe_vitals
from provision.model.documents import Document, dig
from provision.model.errors import ProvisionError
from provision.model.examination import Agent, ClusterDetails, Examination, Expectations, PodWarning, Vitals
from provision.model.host_facts import HostFacts, Service
from provision.model.paths import ADMIN_CONF
from provision.model.result import Output
from provision.model.runtimes import SERVICES
from provision.model.snapshot import ClusterFacts, Snapshot
from provision.remote.fleet import Fleet, in_parallel
from provision.remote.kubectl import Kubectl
from provision.remote.shell import Shell

Seen = TypeVar("Seen")
ApiAnswer = tuple[ClusterFacts, ClusterDetails] | str
"""The cluster's state, or the error's text if the API did not answer."""
_KUBELET_PORT = 10250
_WARNINGS_KEPT = 200
_AGENTS = [network.agent for network in NETWORKS.values()]
_SETTINGS = ("Corefile", *(key for agent in _AGENTS for key in (agent.config_key, *agent.other_keys)))
_VARIABLES = {name for agent in _AGENTS for name in agent.variables}
_TOKENS = r'-o=jsonpath={range .items[*]}{.metadata.name} {.data.expiration}{"\n"}{end}'


@dataclass(frozen=True)
class Examiner:
    fleet: Fleet
    expected: Expectations
    unreachable: Mapping[str, str]

    def examine(self) -> Examination:
        lost = dict(self.unreachable)

        def on_each(names: list[str], look: Callable[[str], Seen]) -> dict[str, Seen]:
            def attempt(name: str) -> Seen | None:
                try:
                    return look(name)
                except ProvisionError as error:
                    lost[name] = error.message
                    return None

            return {name: seen for name, seen in zip(names, in_parallel(attempt, names), strict=True) if seen}

        hosts = on_each(list(self.fleet), lambda name: _observe_node(self.fleet[name]))
        vitals = on_each(list(hosts), lambda name: observe_vitals(self.fleet[name], hosts[name], _targets(name, hosts)))
        nodes = {name: _with_services(hosts[name], vitals[name]) for name in vitals}
        lead, snapshot, details = _first_answer(nodes, vitals, self._ask)
        return Examination(snapshot, vitals, lead, details, self.expected, lost)

    def _ask(self, control_plane: str) -> ApiAnswer:
        kubectl = Kubectl(self.fleet[control_plane])
        if isinstance(cluster := observe_cluster(kubectl), str):
            return cluster
        return with_pools(kubectl, cluster), observe_details(kubectl, cluster)


def _observe_node(shell: Shell) -> HostFacts:
    """A rootless node has files and a network of its own, so from now on the shell reads in there."""
    shell.inside = None
    host = observe_host(shell)
    if not ((rootless := host.kubernetes.rootless) and rootless.pid):
        return host
    shell.inside = rootless.pid
    inside = observe_host(shell)
    return replace(inside, kubernetes=replace(inside.kubernetes, rootless=rootless))


def _with_services(host: HostFacts, vitals: Vitals) -> HostFacts:
    """The host's systemd does not run a rootless node's programs, so only their processes tell of them."""
    if not host.kubernetes.rootless:
        return host
    running, dead = Service("enabled", active=True, state="running"), Service("enabled", crashed=True)
    units = ("kubelet", *SERVICES[host.kubernetes.runtime])
    return replace(host, services={unit: running if unit in vitals.processes else dead for unit in units})


def _first_answer(
    hosts: Mapping[str, HostFacts], vitals: Mapping[str, Vitals], ask: Callable[[str], ApiAnswer]
) -> tuple[str | None, Snapshot, ClusterDetails]:
    """From the first control plane that gets an answer."""
    candidates = [name for name, host in hosts.items() if is_control_plane(host)]
    errors = []
    for name in candidates:
        admin = vitals[name].kubeconfigs.get(ADMIN_CONF)
        status = vitals[name].answers.get(f"{admin.server}/readyz", 0) if admin else 0
        has_lost_etcd = hosts[name].kubernetes.has_etcd_data and "etcd" not in vitals[name].processes
        if admin and status is None:
            errors.append(f"{admin.server} takes no connection")
        elif has_lost_etcd and status in (0, 500):  # It would let every request hang.
            errors.append(f"etcd does not run on {name}")
        elif isinstance(answer := ask(name), str):
            errors.append(answer)
        else:
            return name, Snapshot(hosts, answer[0]), answer[1]
    error = errors[0] if errors else "no control plane was reached"
    return next(iter(candidates), None), Snapshot(hosts, api_error=error), ClusterDetails()


def is_control_plane(host: HostFacts) -> bool:
    """Also with a static pod's file gone. People copy admin.conf to workers, so that alone is not enough."""
    return bool(host.kubernetes.control_plane) or (ADMIN_CONF in host.digests and host.kubernetes.has_etcd_data)


def _targets(name: str, hosts: Mapping[str, HostFacts]) -> Targets:
    """Every host tries each API server, and the next node in a ring. A control plane tries each kubelet."""
    host = hosts[name]
    urls = [
        f"https://{plane.address}:{plane.port}/readyz" for h in hosts.values() if (plane := h.kubernetes.control_plane)
    ]
    members = [other for other in hosts.values() if other.kubernetes.joined]
    if plane := host.kubernetes.control_plane:
        urls += [f"{plane.server}/readyz", f"https://127.0.0.1:{plane.port}/readyz"]
        addresses = (other.kubernetes.node_ip or other.ssh_address for other in members if other is not host)
        urls += [f"https://{address}:{_KUBELET_PORT}/healthz" for address in addresses if address]
    urls = [url for url in dict.fromkeys(urls) if "//None:" not in url]
    ring = [other for other in members if pod_path(other)]
    if host not in ring or len(ring) < 2:
        return Targets(urls, None, 0)
    own, neighbours = pod_path(host), pod_path(ring[(ring.index(host) + 1) % len(ring)])
    assert own and neighbours
    return Targets(urls, neighbours.addresses[0].ip, pod_mtu(host, own))


def observe_details(kubectl: Kubectl, cluster: ClusterFacts) -> ClusterDetails:
    namespaces = (w.namespace for w in cluster.workloads if w.kind == "DaemonSet" and network_of_agent(w.name))
    agent_namespace, seconds = next(namespaces, "kube-system"), 2 * kubectl.patience  # They are all asked at once.
    queries = {
        "warnings": ("get", "events", "-A", "--field-selector=type=Warning", "-o=json"),
        "agent": ("get", "daemonsets,configmaps", f"--namespace={agent_namespace}", "-o=json"),
        "versions": ("api-versions",),
        "refusal": admission.DRY_RUN,
        "releases": LIST_REVISIONS,
        "callees": ("get", admission.KINDS, "-A", "-o=json"),
        "tokens": ("get", "secrets", "-n=kube-system", "--field-selector=type=bootstrap.kubernetes.io/token", _TOKENS),
    }
    if agent_namespace != "kube-system":
        queries["dns"] = ("get", "configmaps", "-n=kube-system", "--field-selector=metadata.name=coredns", "-o=json")

    def ask(name: str) -> Output:
        return kubectl(*queries[name], stdin=admission.POD if name == "refusal" else "", seconds=seconds)

    answers = dict(zip(queries, in_parallel(ask, list(queries)), strict=True))

    def items(name: str) -> list[Document]:
        return json.loads(answers[name].stdout)["items"] if name in answers and answers[name].ok else []

    warnings = map(_warning, filter(_concerns_the_cluster, items("warnings")))
    agents = (item for item in items("agent") if item["kind"] == "DaemonSet")
    callees, stuck = items("callees"), stuck_releases(answers["releases"].text)
    is_helm_at_work = stuck and kubectl.shell.run("pgrep -x helm", check=False).ok
    data = {key: text for item in (*items("agent"), *items("dns")) for key, text in item.get("data", {}).items()}
    return ClusterDetails(
        warnings=tuple(sorted(warnings, key=lambda warning: warning.time)[-_WARNINGS_KEPT:]),
        agent=next((_agent(a) for a in agents if network_of_agent(a["metadata"]["name"])), None),
        settings={key: data[key] for key in _SETTINGS if key in data},
        api_versions=tuple(answers["versions"].text.split()),
        token_ids=_token_ids(answers["tokens"]),
        refusal=admission.refusal(answers["refusal"]),
        webhooks=tuple(admission.webhooks(callees)),
        api_services=tuple(admission.api_services(callees)),
        stuck_releases=() if is_helm_at_work else stuck,
    )


def _concerns_the_cluster(event: Document) -> bool:
    """Other events of a user's pod may quote its commands. Of a workload's, only the refusal of its pods is kept."""
    if dig(event, "involvedObject", "kind") != "Pod" and event.get("reason") != "FailedCreate":
        return False
    about_the_node = event.get("reason") == "FailedCreatePodSandBox" or "to pull image" in event.get("message", "")
    return about_the_node or is_system(event["metadata"]["namespace"])


def _warning(event: Document) -> PodWarning:
    seen = event.get("lastTimestamp") or event["metadata"]["creationTimestamp"]
    pod, node = dig(event, "involvedObject", "name", default=""), dig(event, "source", "host", default="")
    return PodWarning(pod, node, event.get("reason", ""), event.get("message", ""), _seconds(seen))


def _seconds(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def _agent(daemon_set: Document) -> Agent:
    metadata, container = daemon_set["metadata"], daemon_set["spec"]["template"]["spec"]["containers"][0]
    return Agent(
        namespace=metadata["namespace"],
        name=metadata["name"],
        container=container["name"],
        arguments=tuple(container.get("args", ())),
        environment={e["name"]: e.get("value", "") for e in container.get("env", ()) if e["name"] in _VARIABLES},
        probe_timeouts={
            probe: container[probe].get("timeoutSeconds", 1)
            for probe in ("livenessProbe", "readinessProbe")
            if dig(container, probe, "exec")
        },
        has_operator="ownerReferences" in metadata,
    )


def _token_ids(answer: Output) -> tuple[str, ...] | None:
    if not answer.ok:
        return None
    rows = [line.split() for line in answer.text.splitlines()]
    alive = (row[0] for row in rows if not row[1:] or _seconds(base64.b64decode(row[1]).decode()) > time.time())
    return tuple(name.removeprefix("bootstrap-token-") for name in alive)
