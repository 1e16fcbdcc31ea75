"""A contender's own pauses, told apart from the machine's.

The median slice leaves both out. That is right for the machine's, and flatters code that pauses by itself.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from mlbench.worker.messages import Slice

# Calls have paused if they took this many times as long as usual, without what the system accounts for.
PAUSED = 1.3
# What no counter shows, such as a neighbour's memory traffic, slows a run of slices by up to this factor.
MOST_UNSEEN = 3.0
# A lead-in also pays for waking threads and refilling caches, which may take this long.
WAKING_SECONDS = 0.005
# Between untimed resets a slice may hold only microseconds, which any interrupt doubles. A pause is longer.
SHORTEST_APART = 0.001
# Pauses matter if they add this share to the time, and set the mean this far apart from the median.
MATTERS, APART = 0.1, 0.03
# After one pause, a process makes this many times as many calls, to see whether it comes again.
TO_RECUR = 3
# A process is then timed for this many pauses or more.
CYCLES = 4
# It goes on for this share of a cycle if a pause is still due.
SLACK = 0.15


@dataclass(frozen=True)
class Pauses:
    """Those of one process. Calls that are slow in a row make one pause."""

    # For each: what it added, and the number of calls before it.
    seconds: tuple[float, ...]
    after: tuple[float, ...]
    calls: int
    # What all the calls take at the usual pace, and what they took.
    usual: float
    total: float

    @property
    def share(self) -> float:
        return sum(self.seconds) / self.usual

    @property
    def recurring_share(self) -> float:
        """Without the longest, which may be an autotuner's or a freeze of the whole machine."""
        return self.share - max(self.seconds, default=0.0) / self.usual

    @property
    def long(self) -> list[float]:
        """The number of calls before each of those that are of the longest's kind."""
        least = max(self.seconds, default=0.0) / 3
        return [after for after, seconds in zip(self.after, self.seconds, strict=True) if seconds >= least]


def pauses(slices: Sequence[Slice]) -> Pauses:
    paces = [each.seconds / each.calls for each in slices]
    leads = [seconds / calls for each in slices for seconds, calls in each.lead_in]
    # Every other call may be the slow one, and fall into every slice.
    usual = min(statistics.median(each) for each in (paces, leads) if each)
    # Short pauses fall into every slice. If some of the lead-ins' first steps are faster, slow lead-ins have
    # paused, not woken up.
    steps = sorted(seconds / calls for each in slices for seconds, calls in each.lead_in[:2])
    wakes = not steps or PAUSED * steps[len(steps) // 4] > statistics.median(paces)
    seconds: list[float] = []
    after: list[float] = []
    calls, total, pausing = 0, 0.0, False
    for index, each in enumerate(slices):
        around = [*paces[max(0, index - 2) : index], *paces[index + 1 : index + 3]]
        pace = min(max(statistics.median(around or [usual]), usual), MOST_UNSEEN * usual)
        parts = [(*part, WAKING_SECONDS) for part in each.lead_in]
        for took, count, waking in (*parts, (each.seconds, each.calls, 0.0)):
            own = took - each.interference - waking
            paused = own > max(PAUSED * pace * count, pace * count + SHORTEST_APART if each.untimed else 0)
            if paused and pausing:
                seconds[-1] += own - pace * count
            elif paused:
                seconds.append(own - pace * count)
                after.append(calls + count / 2)
            total += min(took, pace * count) if waking and wakes and not paused else took
            calls, pausing = calls + count, paused
    return Pauses(tuple(seconds), tuple(after), calls, usual * calls, total)


def untimed_seconds(slices: Sequence[Slice]) -> float:
    """What `Program.before_call` adds to a call, on average."""
    return sum(each.untimed * each.calls for each in slices) / sum(each.calls for each in slices)


def calls_needed(processes: Sequence[Sequence[Slice]], made: int) -> int:
    """How many calls the last process should have made in all, if it has made so many as scheduled.

    With only a few pauses, the mean is right only over a whole number of the gaps between them.
    """
    found = list(map(pauses, processes))
    series = [each.long for each in found if each.recurring_share >= MATTERS and len(each.long) > 1]
    if not series:
        return TO_RECUR * made if found[-1].share >= 2 * MATTERS else made
    gap = sum(each[-1] - each[0] for each in series) / sum(len(each) - 1 for each in series)
    cycles, met = max(CYCLES, math.ceil(made / gap)), len(found[-1].long)
    # The gap is known only roughly, so a pause near either end may have fallen on the wrong side.
    return round(gap * (cycles + (1 if met > cycles else SLACK if met < cycles else 0)))


def note(processes: Sequence[Sequence[Slice]]) -> str | None:
    """What to say if its own pauses recur in most processes, and set the mean well apart from the median."""
    found = list(map(pauses, processes))
    lengths = [seconds for each in found for seconds in each.seconds]
    if len(lengths) < CYCLES or statistics.median_low(each.recurring_share for each in found) < MATTERS:
        return None
    medians = (statistics.median(each.seconds / each.calls for each in slices) for slices in processes)
    factor = statistics.fmean(each.total / each.calls for each in found) / statistics.fmean(medians)
    if abs(math.log(factor)) < math.log1p(APART):
        return None
    return (
        f"the code pauses by itself, for up to {max(lengths) * 1000:.0f} ms at a time, so its mean time is "
        f"{factor:.2f} times its median. Ratios and `mlbench compare` use the mean, which includes the "
        "pauses"
    )
