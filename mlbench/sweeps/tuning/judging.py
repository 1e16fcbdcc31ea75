"""Who may win, who stays in the race, and who ties. Nothing runs here, so the tests simulate it."""

import functools
import math
import statistics
from collections.abc import Sequence

from mlbench.results import memory, ranking, times
from mlbench.results.records import Record
from mlbench.results.statistics import Estimate
from mlbench.results.tuning import Goal, is_full_precision, relative

# How far the logarithm of two frameworks' ratio scatters between processes, and how many processes that
# knowledge counts for. A spread from two or three alone is often small by chance.
USUAL_SCATTER, ITS_WEIGHT = 0.1, 2
# A contender retires when it is this many standard errors behind.
BEHIND = 2.5
# A smaller difference is a tie, however sure it is.
NEGLIGIBLE = 0.02
MOST_RUNNERS_UP = 3
# Batch sizes are searched at different times, so one that is this near the best is confirmed too.
NEAR_BATCH_SIZE = 1.25


def unproven(record: Record, rivals: Sequence[Record]) -> str | None:
    """Why a record that has a time was not shown to be right, if so."""
    if record.unranked:
        return record.unranked
    if record.check.against == "none":
        why = record.check.scope or "it has no reference and no peer"
        return f"its results were not checked: {why.removeprefix('not checked: ')}"
    return unlike_baseline(record, rivals)


def unlike_baseline(record: Record, rivals: Sequence[Record]) -> str | None:
    """Contenders that share a fault outvote the baseline, so a majority of peers is not enough."""
    outvoted = any(rival.is_baseline and rival.status == "mismatch" for rival in rivals)
    if ranking.uncompared(record, rivals) or (outvoted and record.check.against == "peers"):
        return "it was not shown to compute the same as the baseline"
    return None


def over_limit(record: Record, goal: Goal) -> str | None:
    """As far as it has been measured: the search has no p99, but that is never below the median."""
    if goal.max_memory:
        held = memory.sizes(record, record).new
        if held is None or held > goal.max_memory:
            return "its memory is not reported" if held is None else "over --max-memory"
    if goal.max_p99:
        p99, time = record.latency and record.latency.p99, times.shown(record)
        assert time is not None
        if (p99.value if p99 else time.low or time.value) > goal.max_p99:
            return "over --max-p99"
    return None


def twin(record: Record, earlier: Sequence[Record]) -> bool:
    """Whether it came to the very settings of another, as `layout=native` does to one of the layouts."""
    return any(other.ranked and other.settings == record.settings for other in earlier)


def ruled_out(records: Sequence[Record], goal: Goal) -> dict[str, str]:
    """By case id, of one comparison."""
    reasons = {
        record.id: unproven(record, records)
        or over_limit(record, goal)
        or (twin(record, records[:index]) and "the same as another: it ran with identical settings")
        for index, record in enumerate(records)
        if record.seconds
    }
    return {case: reason for case, reason in reasons.items() if reason}


def in_order(records: Sequence[Record]) -> list[Record]:
    """The fastest first. Each two are compared on the processes that they had together."""

    def compare(one: Record, other: Record) -> int:
        return -1 if relative(one, other).log < 0 else 1

    return sorted(records, key=functools.cmp_to_key(compare))


def standings(records: Sequence[Record], goal: Goal) -> list[Record]:
    """Those of one comparison that may win, the fastest first."""
    out = ruled_out(records, goal)
    return in_order([record for record in records if record.seconds and record.id not in out])


def contending(ordered: Sequence[Record]) -> list[Record]:
    """The leader, and those that raced as long and are not clearly behind it."""
    lasted = (each for each in ordered if len(each.samples) >= len(ordered[0].samples))
    return [each for each in lasted if not _is_behind(relative(each, ordered[0]))]


def going_on(ordered: Sequence[Record]) -> list[Record]:
    """Those of the standings that need another process, for the best and for the best at full precision."""
    going: list[Record] = []
    for field in ordered, list(filter(is_full_precision, ordered)):
        close = contending(field)
        # One that has retired cannot come back, since processes are paired by their number.
        close = [each for each in close if len(each.samples) == max(len(r.samples) for r in ordered)]
        if any(_may_be_faster(relative(each, close[0])) for each in close[1:]):
            going += close
    return going


def finalists(ordered: Sequence[Record]) -> list[Record]:
    """The leader and runners-up of each batch size near the best, and the best at full precision."""
    chosen = [each for each in ordered if is_full_precision(each)][:1]
    for workload in {each.workload for each in ordered}:
        own = [each for each in ordered if each.workload == workload]
        if relative(own[0], ordered[0]).value <= NEAR_BATCH_SIZE:
            chosen += [*own[:2], *contending(own)[: 1 + MOST_RUNNERS_UP]]
    return chosen


def winner(confirmed: Sequence[Record]) -> Record:
    """The search's choice, which is the first, unless another is clearly faster afresh.

    Picking the least of the new times would flatter it again.
    """
    faster = [each for each in confirmed[1:] if is_slower(confirmed[0], each)]
    return winner(faster) if faster else confirmed[0]


def is_slower(record: Record, rival: Record) -> bool:
    """Otherwise the two tie, or it is the faster."""
    estimate = relative(record, rival)
    low, _ = estimate.interval()
    return low is not None and low > 1 and estimate.value > 1 + NEGLIGIBLE


def _margin(estimate: Estimate) -> float:
    count = len(estimate.logs)
    own = statistics.variance(estimate.logs) if count > 1 else 0.0
    variance = (ITS_WEIGHT * USUAL_SCATTER**2 + (count - 1) * own) / (ITS_WEIGHT + count - 1)
    return BEHIND * math.sqrt(variance / count)


def _is_behind(estimate: Estimate) -> bool:
    return estimate.log > _margin(estimate)


def _may_be_faster(estimate: Estimate) -> bool:
    """Than the leader, by enough to matter."""
    return estimate.log - _margin(estimate) < -math.log1p(NEGLIGIBLE)
