"""What every profiler's output is read into."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Hashable

# The mark around each step.
STEP = "mlbench step"

# Names for time that has no better one.
BETWEEN = "(between operators)"
NO_SCOPE = "(no scope)"
OPTIMIZER = "(optimizer)"
BACKWARD = "(backward)"

# An instant belongs to the highest rank that is running. A loop or a call only waits for what it contains,
# which may be on another thread, and the host only feeds a device that is busy.
WRAPPER, HOST, DEVICE = range(3)


@dataclass(eq=False)
class Event:
    """A stretch of time, in nanoseconds. One with no operator and no scope is only drawn in the trace."""

    name: str
    thread: Hashable
    start: int
    end: int
    operator: str | None = None
    # Without one, it has that of its origin, or else of what encloses it.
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
