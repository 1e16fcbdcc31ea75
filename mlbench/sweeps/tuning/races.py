"""The two races of a workload: the search among all its contenders, and the confirmation of the best."""

import math
import statistics
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from mlbench.core.plan import Case, Comparison
from mlbench.engine import latency
from mlbench.engine.racing import Entry, Race
from mlbench.results.records import Record
from mlbench.results.tuning import Goal, is_untried, relative
from mlbench.sweeps.tuning import judging, space
from mlbench.sweeps.tuning.clock import CONFIRMATION, WHOLE, Clock

# Of a comparison's time, contenders' entries leave at least these shares to the race and to the confirmation.
RACING, CONFIRMING = 0.05, 0.15
# A confirmation is given no more than this share, however long it is expected to take.
MOST_CONFIRMING = 0.6
# No contender may take more than this share, so one that hangs leaves time for the others.
ONE_CONTENDER = 0.5
# Once it has started, a process makes about so many calls, and takes so many seconds besides.
CALLS, SECONDS = 8, 0.2
# A latency pass makes about so many, with its untimed ones.
LATENCY_CALLS = 1250
TOO_SLOW = "it took more than its share of the budget; raise --budget"
SEARCHED = {
    "search": (
        "only its first call was checked, and it was timed briefly; rely on the finalists' times, "
        'under "confirmation"'
    )
}
# `measure.seconds` of the search, as a share of a sweep's, and the processes that share it.
SEARCH_SECONDS, SEARCH_PROCESSES = 0.15, 3
# A confirmation counts from the fewest processes on, and may stop early from the usual number on.
FEWEST, USUAL, MOST = 3, 5, 10
# It does so when its ratios are this precise, unless `measure.precision` asks for more.
PRECISE = 0.05
# A confirmation's `measure.seconds`, for the usual number of processes, as a share of a sweep's.
CONFIRMATION_SECONDS = 0.5
# The next process may take this many times as long as the last.
HEADROOM = 1.5

Progress = Callable[[list[Record], int], None]


class Stage(Race):
    """`progress` is told the records after each process, and how many contenders go on."""

    def __init__(self, comparison: Comparison, progress: Progress) -> None:
        self.comparison, self._progress = comparison, progress
        # The latest, which are kept if the stage is cut short.
        self.records: list[Record] = []

    def update(self, records: list[Record]) -> None:
        self.records = records

    def going_on(self, records: list[Record]) -> Collection[str]:
        self.update(records)
        going = {record.id for record in self._needed()}
        self._progress(records, len(going))
        return going

    def _keep(self, ids: Collection[str]) -> None:
        cases = tuple(case for case in self.comparison.cases if case.id in ids)
        baseline = self.comparison.baseline if self.comparison.baseline in ids else None
        self.comparison = self.comparison.model_copy(update={"cases": cases, "baseline": baseline})

    def _needed(self) -> list[Record]:
        raise NotImplementedError


class Search(Stage):
    # The other checks would take most of a first process, and the finalists get them.
    is_screening = True

    def __init__(self, planned: Comparison, goal: Goal, clock: Clock, progress: Progress) -> None:
        asked = planned.measure
        measure = replace(
            asked,
            seconds=asked.seconds * SEARCH_SECONDS,
            processes=SEARCH_PROCESSES,
            max_processes=max(asked.max_processes, USUAL),
            precision=None,
        )
        changes = {
            "experiment": f"{planned.experiment}: search",
            "measure": measure,
            "timeout": min(planned.timeout, max(1.0, clock.after(WHOLE * ONE_CONTENDER) - time.monotonic())),
            **dict.fromkeys(("profile", "latency", "keep_exports"), False),
        }
        super().__init__(planned.model_copy(update=changes), progress)
        self._goal, self._clock = goal, clock
        self._latency_seconds = latency.LONGEST * asked.seconds if _has_latency(planned, goal) else 0.0
        self._is_hurried = self.comparison.timeout < planned.timeout

    def update(self, records: list[Record]) -> None:
        self.records = list(map(self._explained, records))

    def _explained(self, record: Record) -> Record:
        # Raising `timeout`, as the reason advises, would not help where the budget has lowered it.
        if self._is_hurried and record.status == "timeout" and not is_untried(record):
            return record.model_copy(update={"reason": TOO_SLOW})
        return record.model_copy(update={"notes": record.notes | SEARCHED}) if record.seconds else record

    def entrants(self, cases: Sequence[Case]) -> Sequence[Case]:
        entering = space.without_idle_layouts(cases)
        self._keep({case.id for case in entering})
        return entering

    def entry_deadline(self, entered: Sequence[Entry]) -> float:
        """Those that have entered must still be timed, and the best of them confirmed."""
        if not entered:
            # From here on, so that a download and the imports are not charged to the first workload alone.
            self._end = self._clock.after(WHOLE)
            self._seconds = self._end - time.monotonic()
        # The baseline, the leader and its runner-up. One that is slow to start seldom stays among the best.
        finalists = [*entered[:1], *sorted(entered[1:], key=lambda each: each.call)[:2]]
        start = statistics.median_low(each.start for each in entered) if entered else 0.0
        # The first process of a confirmation is also checked, and counts double.
        needed = sum((FEWEST + 1) * (start + _timing(each)) for each in finalists)
        needed += sum(min(LATENCY_CALLS * each.call, self._latency_seconds) for each in finalists)
        self._race_end = self._end - min(
            max(needed, CONFIRMING * self._seconds), MOST_CONFIRMING * self._seconds
        )
        return self._race_end - RACING * self._seconds - sum(map(_timing, entered))

    def _needed(self) -> list[Record]:
        if time.monotonic() > min(self._race_end, self._end - self._seconds * CONFIRMATION / WHOLE):
            return []
        return judging.going_on(judging.standings(self.records, self._goal))


def _has_latency(planned: Comparison, goal: Goal) -> bool:
    return planned.latency or goal.max_p99 is not None


def _timing(entry: Entry) -> float:
    return CALLS * entry.call + SECONDS


class Confirmation(Stage):
    """It stops by the clock or by precision, and never by who is ahead, which would bias the ratios."""

    def __init__(
        self,
        planned: Comparison,
        ids: Collection[str],
        goal: Goal,
        number: int,
        end: float,
        progress: Progress,
    ) -> None:
        has_latency = _has_latency(planned, goal)
        asked, processes = planned.measure, max(USUAL, planned.measure.planned_processes)
        measure = replace(asked, processes=processes, max_processes=processes, precision=None)
        # The calls that a p99 needs are shared among the planned processes, and take the whole time.
        if not has_latency:
            seconds = asked.seconds * CONFIRMATION_SECONDS
            most = max(asked.max_processes if asked.precision else MOST, processes)
            measure = replace(measure, seconds=seconds, max_processes=most)
        changes = {
            "experiment": f"{planned.experiment}: confirmation{f' {number}' if number > 1 else ''}",
            "measure": measure,
            "latency": has_latency,
            "keep_exports": True,
        }
        super().__init__(planned.model_copy(update=changes), progress)
        self._keep(ids)
        self._end, self._last, self._precision = end, time.monotonic(), asked.precision or PRECISE

    def _needed(self) -> list[Record]:
        now, before = time.monotonic(), self._last
        self._last = now
        timed = [record for record in self.records if record.seconds]
        done = len(timed[0].samples) if timed else 0
        planned = self.comparison.measure.planned_processes
        if done < (planned if self.comparison.latency else FEWEST):
            return timed
        if now + HEADROOM * (now - before) > self._end:
            return []
        precise = all(relative(each, timed[0]).within(math.log1p(self._precision)) for each in timed[1:])
        return [] if precise and done >= planned else timed
