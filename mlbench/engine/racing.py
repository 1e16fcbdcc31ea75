"""A comparison under a budget of time, from which contenders retire between its processes."""

import math
from collections.abc import Collection, Sequence

from mlbench.core.plan import Case
from mlbench.results.records import Record


class Race:
    """Contenders enter in the comparison's order. A deadline is on the monotonic clock.

    A contender that misses one ends as `timeout`, and the others go on.
    """

    # Without it, only the first call is checked: not later ones, nor calls on new or harder values.
    checks_fully = True

    def entrants(self, cases: Sequence[Case]) -> Sequence[Case]:
        """Those that take part, once their models have been fetched. The others get no record."""
        return cases

    def builds_deadline(self) -> float:
        """For exports and quantised models. It is asked for just before they start."""
        return math.inf

    def entries_deadline(self) -> float:
        """For the contenders' first calls, which may compile. It is asked for once all has been imported."""
        return math.inf

    def going_on(self, records: list[Record]) -> Collection[str]:
        """The ids of those that get another process, from the records as they stand after one."""
        raise NotImplementedError
