"""Send real traffic through the cluster: pod to pod, a Service, DNS, `logs` and `exec`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from provision.model.objects import IN_PROBE_NAMESPACE, PROBE_PORT
from provision.model.result import Check
from provision.model.snapshot import Pod
from provision.remote.fleet import in_parallel
from provision.remote.kubectl import Kubectl
from provision.remote.pace import poll
from provision.verify.convergence import ProofScope
from provision.verify.probes import GREETING, PAYLOAD_BYTES, Probes, ProbeState

TRAFFIC_CHECKS = ("probe-pods", "exec", "logs", "pod-to-pod", "service", "dns", "scheduler")

_SETTLE_SECONDS = 20  # Routes and Service rules follow a new pod by a moment.
_HASTY_SECONDS = 4
_SECONDS_TO_RECONSIDER = 15  # The scheduler backs off for up to 10 s.
# Prints a word for each thing that works. $1 is another probe, $2 the Service, and $3 the seconds for each try.
_TRY = f"""
echo exec; limit=$3
fetch() {{ timeout $limit wget -q -O - "http://$1" 2> /dev/null; }}
whole() {{ [ "$(fetch "$1/payload" | wc -c)" -eq {PAYLOAD_BYTES} ]; }}
domain=$(sed -n 's/^search [^ ]*\\.svc\\.\\([^ ]*\\).*/\\1/p' /etc/resolv.conf)
(fetch "$1:{PROBE_PORT}/small" | grep -q ok && echo small && whole "$1:{PROBE_PORT}" && echo payload) &
(fetch "$2/small" | grep -q ok && echo service) &
(timeout $limit nslookup -type=a "kubernetes.default.svc.$domain." 2> /dev/null | grep -q '^Name:' && echo dns) &
wait
"""


@dataclass(frozen=True)
class ProbeRun:
    """What one probe could do. It fetches from the next one, so a ring covers every node in both directions."""

    host: str
    peer: str
    worked: frozenset[str]
    exec_error: str = ""
    logs_error: str = ""

    @property
    def ok(self) -> bool:
        return self.worked >= {"exec", "logs", "payload", "service", "dns"}


def send_traffic(
    probes: Probes,
    expected: ProofScope,
    seconds: float,
    progress: Callable[[str], None],
    watch: Callable[[], None] = lambda: None,
) -> list[Check]:
    progress("starting a probe pod on each node")
    kubectl, nodes, pace = probes.kubectl, probes.nodes, probes.kubectl.shell.pace

    def look() -> ProbeState:
        watch()
        return probes.look()

    # After a reboot or a restore, the Service has no endpoints until the controller manager leads again.
    state = poll(look, lambda seen: _started(seen.pods, len(nodes)) and seen.endpoints, seconds, every=0.3)
    pods, service = state.pods, state.service_address
    if not (service and _started(pods, len(nodes))):
        return [_not_started(probes, pods, expected, seconds)]
    progress("pod to pod, Service, DNS, logs and exec")
    attempts: dict[str, ProbeRun] = {}

    def try_again(limit: int) -> bool:
        ring = zip(pods, [*pods[1:], pods[0]], strict=True)
        left = [(pod, peer) for pod, peer in ring if not (pod.name in attempts and attempts[pod.name].ok)]
        tried = in_parallel(lambda pair: _attempt(kubectl, expected, *pair, service, pace.timeout(limit)), left)
        attempts.update({pod.name: attempt for (pod, _), attempt in zip(left, tried, strict=True)})
        return all(attempt.ok for attempt in tried)

    # A packet that came a moment too early is lost, so the first tries do not wait long. They can only pass.
    if not poll(partial(try_again, 1), bool, min(seconds, _HASTY_SECONDS), every=0.1):
        poll(partial(try_again, 4), bool, min(seconds, pace.timeout(_SETTLE_SECONDS)), every=0.2)
    progress("waiting for the scheduler to place a pod")
    # A scheduler that has just started may take long to lead. One that has answered needs only to see fresh nodes.
    if not _is_placed(state):
        state = poll(look, lambda seen: _is_placed(seen) or _refusal(seen), seconds, every=0.3)
    if _refusal(state):
        state = poll(look, _is_placed, min(seconds, pace.timeout(_SECONDS_TO_RECONSIDER)), every=0.5)
    started = Check("probe-pods", True, "a pod starts on every node")
    return [started, *judge(list(attempts.values())), _scheduled(state)]


def _is_placed(state: ProbeState) -> bool:
    return bool(state.ordinary and state.ordinary.node)


def _refusal(state: ProbeState) -> str:
    return state.ordinary.unscheduled_because if state.ordinary and not state.ordinary.node else ""


def _scheduled(state: ProbeState) -> Check:
    if _is_placed(state):
        return Check("scheduler", True, "the scheduler places an ordinary pod")
    why = _refusal(state).partition(" preemption:")[0] or "the scheduler does not look at it"
    return Check("scheduler", False, f"an ordinary pod gets no node: {why}")


def _started(pods: list[Pod], count: int) -> bool:
    return len(pods) == count and all(pod.ready and pod.address for pod in pods)


def _not_started(probes: Probes, pods: list[Pod], expected: ProofScope, seconds: float) -> Check:
    stuck = {
        str(expected.host_of(pod.node)): probes.last_event(pod)
        or "".join(c.waiting for c in pod.containers)
        or pod.phase
        for pod in pods
        if not pod.ready
    }
    reasons = "; ".join(f"on {host}: {reason}" for host, reason in stuck.items()) or "the pods have vanished"
    return Check("probe-pods", False, f"waited {seconds:.0f} s for a pod to start {reasons}", tuple(stuck))


def _attempt(kubectl: Kubectl, expected: ProofScope, pod: Pod, peer: Pod, service: str, limit: int) -> ProbeRun:
    arguments = (str(peer.address), service, str(limit))
    commands = [
        ("exec", IN_PROBE_NAMESPACE, pod.name, "--", "sh", "-c", _TRY, "probe", *arguments),
        ("logs", IN_PROBE_NAMESPACE, pod.name),
    ]
    ran, logs = in_parallel(lambda command: kubectl(*command), commands)
    worked = frozenset([*ran.text.split(), "logs"] if GREETING in logs.text else ran.text.split())
    host, peer_host = (str(expected.host_of(each.node)) for each in (pod, peer))
    return ProbeRun(host, peer_host, worked, ran.complaint, logs.complaint or "the log is empty")


def judge(attempts: Sequence[ProbeRun]) -> list[Check]:
    """What needs `exec` is judged only where that works, and left out if it works nowhere."""
    ran = [attempt for attempt in attempts if "exec" in attempt.worked]
    checks = [
        _on_each(attempts, "exec", "kubectl exec", lambda attempt: attempt.exec_error),
        _on_each(attempts, "logs", "kubectl logs", lambda attempt: attempt.logs_error),
    ]
    if ran:
        checks += [_pod_to_pod(ran), _on_each(ran, "service", "a Service"), _on_each(ran, "dns", "cluster DNS")]
    return checks


def _on_each(
    attempts: Sequence[ProbeRun], name: str, what: str, error: Callable[[ProbeRun], str] = lambda _: ""
) -> Check:
    failed = {attempt.host: error(attempt) for attempt in attempts if name not in attempt.worked}
    if not failed:
        return Check(name, True, f"{what} works on {', '.join(dict.fromkeys(a.host for a in attempts))}")
    detail = f"{what} fails for pods on {', '.join(failed)}: {next(iter(failed.values()))}".removesuffix(": ")
    return Check(name, False, detail, tuple(failed))


def _pod_to_pod(attempts: Sequence[ProbeRun]) -> Check:
    broken = [attempt for attempt in attempts if "payload" not in attempt.worked]
    if not broken:
        return Check("pod-to-pod", True, f"{PAYLOAD_BYTES // 1024} KiB passed on each of {len(attempts)} paths")
    touched = dict.fromkeys(host for attempt in broken for host in (attempt.host, attempt.peer))
    cleared = {host for attempt in attempts if attempt not in broken for host in (attempt.host, attempt.peer)}
    # A node with no working path is the one to look at; its neighbours only failed to reach it.
    suspects = tuple(host for host in touched if host not in cleared) or tuple(touched)
    paths = ", ".join(f"{attempt.host} to {attempt.peer}" for attempt in broken)
    only_large = all("small" in attempt.worked for attempt in broken)
    problem = "get small packets but not full-size ones (check the MTU)" if only_large else "are cut off"
    return Check("pod-to-pod", False, f"pods on {', '.join(suspects)} {problem}; failed: {paths}", suspects)
