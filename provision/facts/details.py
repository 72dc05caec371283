"""What a diagnosis asks of the API server besides nodes and pods. No Secret's content leaves the control plane."""

import base64
import json
import time
from datetime import datetime

from provision.cni.footprints import network_of_agent
from provision.cni.networks import NETWORKS
from provision.facts.cluster import is_system
from provision.model.documents import Document, dig
from provision.model.examination import Agent, ClusterDetails, PodWarning
from provision.model.result import Output
from provision.model.snapshot import ClusterFacts
from provision.remote.fleet import in_parallel
from provision.remote.kubectl import Kubectl

_WARNINGS_KEPT = 200
_AGENTS = [network.agent for network in NETWORKS.values()]
_SETTINGS = ("Corefile", *(key for agent in _AGENTS for key in (agent.config_key, *agent.other_keys)))
_VARIABLES = {name for agent in _AGENTS for name in agent.variables}
_TOKENS = r'-o=jsonpath={range .items[*]}{.metadata.name} {.data.expiration}{"\n"}{end}'


def observe_details(kubectl: Kubectl, cluster: ClusterFacts) -> ClusterDetails:
    namespaces = (w.namespace for w in cluster.workloads if w.kind == "DaemonSet" and network_of_agent(w.name))
    agent_namespace, seconds = next(namespaces, "kube-system"), 2 * kubectl.patience  # They are all asked at once.
    queries = {
        "warnings": ("get", "events", "-A", "--field-selector=type=Warning,involvedObject.kind=Pod", "-o=json"),
        "agent": ("get", "daemonsets,configmaps", f"--namespace={agent_namespace}", "-o=json"),
        "versions": ("api-versions",),
        "tokens": ("get", "secrets", "-n=kube-system", "--field-selector=type=bootstrap.kubernetes.io/token", _TOKENS),
    }
    if agent_namespace != "kube-system":
        queries["dns"] = ("get", "configmaps", "-n=kube-system", "--field-selector=metadata.name=coredns", "-o=json")
    answers = dict(
        zip(queries, in_parallel(lambda query: kubectl(*query, seconds=seconds), queries.values()), strict=True)
    )

    def items(name: str) -> list[Document]:
        return json.loads(answers[name].stdout)["items"] if name in answers and answers[name].ok else []

    warnings = map(_warning, filter(_concerns_the_cluster, items("warnings")))
    agents = (item for item in items("agent") if item["kind"] == "DaemonSet")
    data = {key: text for item in (*items("agent"), *items("dns")) for key, text in item.get("data", {}).items()}
    return ClusterDetails(
        warnings=tuple(sorted(warnings, key=lambda warning: warning.time)[-_WARNINGS_KEPT:]),
        agent=next((_agent(a) for a in agents if network_of_agent(a["metadata"]["name"])), None),
        settings={key: data[key] for key in _SETTINGS if key in data},
        api_versions=tuple(answers["versions"].text.split()),
        token_ids=_token_ids(answers["tokens"]),
    )


def _concerns_the_cluster(event: Document) -> bool:
    """Other events of a user's pod may quote its commands."""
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
