"""How slow a run's machines are, and so how long it waits and how often it looks."""

import time
from collections.abc import Callable
from typing import Protocol, TypeVar

Seen = TypeVar("Seen")
_USUAL_FACTS_SECONDS = 10
_MOST_SLOWNESS = 6
_SLOW_LOOK_SECONDS = 3
_LONGEST_REST_SECONDS = 30


class Clock(Protocol):
    """The part of the module `time` that a test replaces."""

    def time(self) -> float: ...

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class Pace:
    """One for each run. Where the facts or the API's answers come slowly, so does everything else."""

    def __init__(self, clock: Clock = time) -> None:
        self.clock = clock
        self.look_seconds = 0.0
        """How long the API server's last answer took."""
        self._facts_seconds = 0.0

    def facts_came(self, asked: float) -> None:
        """`asked` is by the clock's `monotonic`."""
        self._facts_seconds = max(self._facts_seconds, self.clock.monotonic() - asked)

    def api_answered(self, asked: float) -> None:
        self.look_seconds = self.clock.monotonic() - asked

    def timeout(self, usual_seconds: float) -> int:
        slowness = max(1, self._facts_seconds / _USUAL_FACTS_SECONDS, int(self.look_seconds))
        return int(usual_seconds * min(slowness, _MOST_SLOWNESS))

    def interval(self, usual_seconds: float, started: float) -> float:
        """How long until the next costly look, so that such looks take no more than a fifth of the time."""
        return max(usual_seconds, 4 * (self.clock.monotonic() - started))

    def rest(self) -> None:
        """Call this between looks. They take the CPU that a slow machine needs to start its cluster."""
        if self.look_seconds > _SLOW_LOOK_SECONDS:
            self.clock.sleep(min(2 * self.look_seconds, _LONGEST_REST_SECONDS))


def poll(
    look: Callable[[], Seen], until: Callable[[Seen], object], seconds: float, every: float = 0.5, clock: Clock = time
) -> Seen:
    """Look until the condition holds or time is up. Returns the last look, for the caller to judge."""
    deadline = clock.monotonic() + seconds
    while not until(seen := look()) and clock.monotonic() < deadline:
        clock.sleep(every)
    return seen
