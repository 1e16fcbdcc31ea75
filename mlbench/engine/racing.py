"""A comparison under a budget of time, from which contenders retire between its processes."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from mlbench.core.plan import Case
from mlbench.results.records import Record


class Entry(NamedTuple):
    """What a contender that has entered costs: the seconds to start a process, and those of a later call."""

    start: float
    call: float


class Race:
    """Contenders enter one by one, in the comparison's order."""

    # In a screening, a contender's model is built only as it enters, and only its first call is checked.
    is_screening = False

    def entrants(self, cases: Sequence[Case]) -> Sequence[Case]:
        """Those that take part, once their models have been fetched. The others get no record."""
        return cases

    def entry_deadline(self, entered: Sequence[Entry]) -> float:
        """In a screening, for the next contender's builds and first call, on the monotonic clock.

        If it misses that, it ends as `timeout` and the others go on.
        """
        return math.inf

    def going_on(self, records: list[Record]) -> Collection[str]:
        """The ids of those that get another process, from the records as they stand after one."""
        raise NotImplementedError
