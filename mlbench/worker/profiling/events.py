"""The event format that every profiler's output is converted to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Hashable

# The mark around each step.
STEP = "mlbench step"

# Labels for time outside any operator or graph scope.
BETWEEN = "(between operators)"
NO_SCOPE = "(no scope)"
OPTIMIZER = "(optimizer)"
BACKWARD = "(backward)"

# Time is attributed to the running events of highest rank. A loop or call only waits for its body, which
# may run on another thread. While a device is busy, the host only queues work for it.
WRAPPER, HOST, DEVICE = range(3)


@dataclass(eq=False)
class Event:
    """An interval, in nanoseconds. One with no operator and no scope is only drawn in the trace."""

    name: str
    thread: Hashable
    start: int
    end: int
    operator: str | None = None
    # Defaults to the origin's scope, or else the enclosing event's.
    scope: str | None = None
    rank: int = HOST
    # The earlier event that caused it: a kernel's launch, or the operator of which this is the gradient.
    origin: Event | None = None
    backward: bool = False


def backward(scope: str | None) -> str:
    if scope is None or scope == NO_SCOPE:
        return BACKWARD
    return scope if scope.endswith(BACKWARD) else f"{scope} {BACKWARD}"


def in_order(event: Event) -> tuple[int, int]:
    """A sort key that puts an event before those that it encloses."""
    return event.start, -event.end
