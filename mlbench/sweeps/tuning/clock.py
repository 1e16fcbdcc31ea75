"""Sharing a budget of time among the searches and confirmations, and ending them when it is spent."""

import contextlib
import signal
import time
from collections.abc import Iterator

# Each comparison's shares of the budget.
SEARCH, CONFIRMATION = 2, 1
WHOLE = SEARCH + CONFIRMATION
# With less for each share, no workload would get an answer. So the first ones get this, and the last none.
FEWEST_SECONDS = 5.0
# Kept for ending the workers and printing: so many seconds, and this share of the budget.
CLOSING_SECONDS, CLOSING_SHARE = 0.7, 0.01


class Spent(BaseException):
    """Like KeyboardInterrupt, it passes through all that handles the failure of a case."""


class Clock:
    def __init__(self, started: float, budget: float, comparisons: int) -> None:
        self.end = started + budget * (1 - CLOSING_SHARE) - CLOSING_SECONDS
        self._shares = comparisons * WHOLE

    def after(self, shares: float) -> float:
        """When so many shares of what is left will have passed."""
        now = time.monotonic()
        left = self.end - now
        each = max(left / self._shares, min(FEWEST_SECONDS, left / WHOLE))
        return min(self.end, now + shares * each)

    def release(self, shares: int) -> None:
        """They are done with. What they did not use goes to the rest."""
        self._shares -= shares

    @contextlib.contextmanager
    def enforced(self) -> Iterator[None]:
        """Raises Spent at the end, whatever the block is waiting for or computing."""

        def ring(*_: object) -> None:
            raise Spent

        if (left := self.end - time.monotonic()) <= 0:
            raise Spent
        if not hasattr(signal, "setitimer"):
            yield
            return
        before = signal.signal(signal.SIGALRM, ring)
        signal.setitimer(signal.ITIMER_REAL, left)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, before)
