"""Wait for a condition, with a deadline."""

from collections.abc import Callable
from typing import TypeVar

from tenacity import Retrying, retry_if_result, stop_after_delay, wait_fixed

Seen = TypeVar("Seen")


def poll(look: Callable[[], Seen], until: Callable[[Seen], object], seconds: float, every: float = 0.5) -> Seen:
    """Look until the condition holds or time is up. Returns the last look, for the caller to judge."""
    return Retrying(
        retry=retry_if_result(lambda seen: not until(seen)),
        stop=stop_after_delay(seconds),
        wait=wait_fixed(every),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )(look)
