"""Which of the contenders that were timed together may be held against each other, and which is fastest."""

from collections.abc import Collection

from mlbench.results import times
from mlbench.results.records import Record


def compared(one: Record, other: Record) -> bool:
    """Whether two `ok` cases of a workload were shown to compute the same."""
    for ratio, rival in (one.ratio, other), (other.ratio, one):
        if ratio and ratio.baseline == rival.id and ratio.checked is not None:
            return ratio.checked
    return "none" not in (one.check.against, other.check.against) and one.check.group == other.check.group


def uncompared(record: Record, rivals: Collection[Record]) -> bool:
    """Whether it has a ratio that means nothing, since the baseline may do other work."""
    if record.ratio is None:
        return False
    baseline = next((rival for rival in rivals if rival.id == record.ratio.baseline), None)
    return not compared(record, baseline) if baseline else record.ratio.checked is False


def by_time(records: Collection[Record]) -> list[Record]:
    """The ranked ones, the least time first."""
    timed = [(time.value, record) for record in records if record.ranked and (time := times.shown(record))]
    return [record for _, record in sorted(timed, key=lambda entry: entry[0])]


def fastest(records: Collection[Record]) -> Record | None:
    """The contender whose ratio to every other ranked one has an interval wholly below 1, if any.

    Beating a rival that it was not compared with earns it nothing. It must beat those too, since a mark
    beside a time that is not the least would read as a mistake.
    """
    ordered = by_time(records)
    if len(ordered) < 2:
        return None
    best, *others = ordered
    if uncompared(best, records) or not any(compared(best, other) for other in others):
        return None
    return best if all(beats(best, other) for other in others) else None


def beats(record: Record, rival: Record) -> bool:
    # A ratio to the baseline was worked out from the same samples when the record was made.
    if record.ratio and record.ratio.baseline == rival.id:
        return record.ratio.high is not None and record.ratio.high < 1
    if rival.ratio and rival.ratio.baseline == record.id:
        return rival.ratio.low is not None and rival.ratio.low > 1
    estimate = times.paired(record, rival)
    high = estimate.interval()[1] if estimate else None
    return high is not None and high < 1
