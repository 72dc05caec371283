"""The proof: the cluster settles, carries traffic, and is found unchanged afterwards."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from provision.engine.reporter import Reporter
from provision.facts.observer import Observer
from provision.model.errors import ClusterError
from provision.model.result import Check
from provision.model.snapshot import ClusterFacts
from provision.remote.pace import Clock, poll
from provision.verify.convergence import (
    NODES,
    STABILITY,
    WORKLOADS,
    Pending,
    ProofScope,
    can_start_pods,
    excused_restarts,
    is_time_up,
    pending,
    proxies_may_lag,
    restart_counts,
    system_pods,
    without_the_dead,
)
from provision.verify.probes import EarlyProbes, ordinary_tolerations
from provision.verify.traffic import TRAFFIC_CHECKS, send_traffic

_API = "api-server"
_PASSED = {
    _API: "the API server answers",
    NODES: "every node is Ready, with a fresh lease",
    WORKLOADS: "every system workload is fully available",
    STABILITY: "no system pod restarted or was replaced during the proof",
}
_CRASHES = 3  # A slow machine restarts a component once or twice; a third time is a loop.
_LEAST_SECONDS_FOR_PROBES = 60
_SECONDS_FOR_EARLY_TRAFFIC = 20
_SECONDS_TO_STALL = 5
_LOOKS_TO_STALL = 15


@dataclass
class Proof:
    observer: Observer
    expected: ProofScope
    reporter: Reporter
    seconds: float
    """How long it waits without progress."""
    watch: Callable[[], None]
    """Called while it waits. It raises if that is in vain."""
    _started: float = field(init=False)
    _fewest_pending: float = float("inf")
    _has_carried_traffic: bool = False
    _restarts: dict[str, int] = field(default_factory=dict)
    _crashes: Counter[str] = field(default_factory=Counter)
    """By pod, those during the proof."""

    def run(self) -> None:
        """Records its checks in the run's result, and raises ClusterError if one fails."""
        self._started = self._clock.monotonic()
        while True:
            with EarlyProbes(self.observer.kubectl, self.expected.hosts) as probes:
                if self._round(probes):
                    return

    def _round(self, probes: EarlyProbes) -> bool:
        """False if the cluster changed under the traffic or may lag, and there is time for another round."""
        with self.reporter.step("Wait for system pods"):
            before, stale = self._settle(probes, accept_stale=self.expected.has_pod_network)
        if not self.expected.has_pod_network:
            passed = _checks([])
            passed[1] = Check(NODES, True, "every node has a fresh lease; none can be Ready without a pod network")
            self._record(passed)
            return True
        with self.reporter.step("Send traffic"):
            least = self.observer.pace.timeout(_LEAST_SECONDS_FOR_PROBES)
            seconds = max(self._seconds_left, min(self.seconds, least))
            if stale:  # A failure this early will not count, so it gets little of the time.
                seconds = min(seconds, _SECONDS_FOR_EARLY_TRAFFIC)
            try:
                taken = probes.take(ordinary_tolerations(before))
            except ClusterError as error:
                self._fail("The cluster does not work", [*_checks([]), Check("probe-pods", False, error.message)])
            traffic = send_traffic(taken, self.expected, seconds, self.reporter.progress, self._between_looks)
            self.observer.outdate()
            failed = {check.name for check in traffic if not check.ok}
            if not (failed or self._has_carried_traffic):
                # Progress counts anew: until then, pods may have seemed ready only because a kubelet had not reported.
                self._has_carried_traffic = True
                self._fewest_pending, self._started = float("inf"), self._clock.monotonic()
            if stale:
                self._settle(probes)
                if failed:  # It came too early to count.
                    return False
            after, waiting = self._look()
            if after and restart_counts(after) != restart_counts(before):
                waiting.append(Pending(STABILITY, "a system pod restarted or was replaced during the traffic test"))
            may_pass = (
                failed and failed <= {"service", "dns"} and proxies_may_lag(before, self.expected, self._clock.time())
            )
            if (waiting or may_pass) and self._seconds_left > 0:
                return False
            checks = [*_checks(waiting), *traffic]
            if not all(check.ok for check in checks):
                self._fail("The cluster does not work", checks)
            self._record(checks)
            return True

    @property
    def _clock(self) -> Clock:
        return self.observer.pace.clock

    @property
    def _seconds_left(self) -> float:
        return self.seconds - (self._clock.monotonic() - self._started)

    def _between_looks(self) -> None:
        """An examination costs many looks, so a slow machine gets one later."""
        self.observer.pace.rest()
        stalled = self._clock.monotonic() - self._started
        if stalled > max(_SECONDS_TO_STALL, _LOOKS_TO_STALL * self.observer.pace.look_seconds):
            self.watch()

    def _settle(self, probes: EarlyProbes, accept_stale: bool = False) -> tuple[ClusterFacts, list[Pending]]:
        def will_do(waiting: list[Pending]) -> bool:
            return not waiting or (accept_stale and self._seconds_left > 0 and all(i.may_be_stale for i in waiting))

        def is_over(seen: tuple[ClusterFacts | None, list[Pending]]) -> bool:
            if will_do(seen[1]) or self._crash_loops(seen[0]) or is_time_up(seen[1], self._seconds_left):
                return True
            if seen[0] and self.expected.has_pod_network and can_start_pods(seen[0], seen[1]):
                probes.try_to_start(ordinary_tolerations(seen[0]))
            self._between_looks()
            self.observer.outdate()
            return False

        cluster, waiting = poll(self._look, is_over, float("inf"), every=0.4, clock=self._clock)
        if loops := self._crash_loops(cluster):
            self._fail("The cluster does not stay up", _checks([*loops, *waiting]))
        if not (cluster and will_do(waiting)):
            self._fail(f"Gave up after {self.seconds:.0f} s of waiting", _checks(waiting))
        return cluster, waiting

    def _look(self) -> tuple[ClusterFacts | None, list[Pending]]:
        now = self._clock.time()  # A slow answer must not make the leases in it seem old.
        snapshot = self.observer.snapshot()
        if snapshot.cluster is None:
            host = self.observer.kubectl.shell.name
            waiting = [Pending(_API, f"the API server on {host} does not answer: {snapshot.api_error}", host)]
            self.reporter.progress(waiting[0].text)
            return None, waiting
        cluster = without_the_dead(snapshot.cluster, self.expected)
        if waiting := pending(cluster, self.expected, now):
            pods = system_pods(cluster)
            self.reporter.progress(f"{sum(pod.ready for pod in pods)}/{len(pods)}: {waiting[0].text}")
        if len(waiting) < self._fewest_pending:  # A slow machine is not failed while it gets nearer.
            self._fewest_pending, self._started = len(waiting), self._clock.monotonic()
        self._count_crashes(cluster)
        return cluster, waiting

    def _count_crashes(self, cluster: ClusterFacts) -> None:
        """Many at once are old ones, which a kubelet could not report while the API server was down."""
        self._restarts = excused_restarts(cluster, self.expected) | self._restarts
        counts = restart_counts(cluster)
        for pod in system_pods(cluster):
            if (new := counts[pod.uid] - self._restarts[pod.uid]) > 0:
                self._crashes[pod.uid] += min(new, len(pod.containers))
                self._restarts[pod.uid] += new

    def _crash_loops(self, cluster: ClusterFacts | None) -> list[Pending]:
        counts = restart_counts(cluster) if cluster else {}
        return [
            Pending(WORKLOADS, f"{pod.full_name} on {pod.node} keeps crashing: {counts[pod.uid]} restarts", host)
            for pod in (system_pods(cluster) if cluster else ())
            for host in [self.expected.host_of(pod.node)]
            if self._crashes[pod.uid] >= _CRASHES * max(len(pod.containers), 1)
        ]

    def _record(self, checks: Sequence[Check]) -> None:
        made = {check.name for check in checks}
        unchecked = tuple(name for name in (*_PASSED, *TRAFFIC_CHECKS) if name not in made)
        self.reporter.record(checks=tuple(checks), unchecked=unchecked)

    def _fail(self, headline: str, checks: Sequence[Check]) -> NoReturn:
        self._record(checks)
        failed = [check for check in checks if not check.ok]
        # Later checks fail as an effect of the first, so only that one says where to look.
        raise ClusterError(f"{headline}: " + "\n".join(check.detail for check in failed), failed[0].hosts)


def _checks(waiting: Sequence[Pending]) -> list[Check]:
    checks = []
    for name, passed in _PASSED.items():
        items = [item for item in waiting if item.check == name]
        detail = "; ".join(item.text for item in items[:4]) + (f"; and {len(items) - 4} more" if items[4:] else "")
        checks.append(Check(name, not items, detail or passed, tuple(dict.fromkeys(i.host for i in items if i.host))))
        if items and name == _API:
            break
    return checks
