"""Running neighbouring comparisons together, one process of each in turn.

A machine's state lasts for seconds or minutes. Processes that follow each other share it, so their spread
says too little about the next run. Spread over a longer time they average it, and the interval shows it.
"""

import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing

from mlbench.core.plan import Comparison
from mlbench.engine.engine import Engine
from mlbench.engine.host import locks
from mlbench.kinds.registry import kind_of
from mlbench.results.records import Record

# No comparison joins a group that is expected to take this long already, since an interruption loses
# the unfinished ones. Nor does one join when their files, which may lie in memory, are this large.
GROUP_SECONDS, GROUP_BYTES = 90.0, 1 << 30

Progress = Callable[[Comparison, float], None]


class Running:
    """A comparison that has been begun."""

    def __init__(self, engine: Engine, comparison: Comparison, progress: Progress) -> None:
        self.comparison, self._progress = comparison, progress
        self.records: list[Record] | None = None
        self._steps = engine.steps(comparison)
        progress(comparison, 0.0)
        start = time.monotonic()
        self.step()
        # Roughly. The first process also imports, compiles and checks, so the later ones take less.
        later = (time.monotonic() - start) * comparison.measure.planned_processes / 2
        self.expected_seconds = _least_seconds(comparison) + later

    def step(self) -> None:
        if self.records is None:
            try:
                self._progress(self.comparison, next(self._steps))
            except StopIteration as end:
                self.records = end.value

    def close(self) -> None:
        self._steps.close()


def run_spread(
    engine: Engine, comparisons: Sequence[Comparison], progress: Progress, waiting: Callable[[str], None]
) -> Generator[list[Record], None, None]:
    """Each comparison's records, in the given order, as soon as it and those before it have ended."""
    due = deque(comparisons)
    while due:
        needs = locks.needs(due[0])
        with locks.holding(needs, waiting), ExitStack() as stack:
            group: deque[Running] = deque()
            while not group or (due and locks.needs(due[0]) == needs and _may_join(due[0], group, engine)):
                group.append(stack.enter_context(closing(Running(engine, due.popleft(), progress))))
            while group:
                # One that has turned out to be long must not hold back the records of the others.
                for each in [each for each in group if each.expected_seconds < GROUP_SECONDS] or [group[0]]:
                    each.step()
                    while group and (records := group[0].records) is not None:
                        group.popleft()
                        yield records


def _may_join(comparison: Comparison, group: Sequence[Running], engine: Engine) -> bool:
    # How long a whole run takes is not known before it has ended.
    if group[0].records is not None or any(kind_of(case.definition).whole_run for case in comparison.cases):
        return False
    expected = sum(each.expected_seconds for each in group) + _least_seconds(comparison)
    return (
        expected < GROUP_SECONDS and not engine.pool.is_crowded and engine.pool.scratch_bytes() < GROUP_BYTES
    )


def _least_seconds(comparison: Comparison) -> float:
    """Its timing, and about as much again for all the rest."""
    return 2 * comparison.measure.seconds * len(comparison.cases)
