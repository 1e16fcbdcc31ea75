"""Ratios and the fastest among contenders that were timed together."""

from collections.abc import Iterable

from mlbench.results import statistics
from mlbench.results.records import Record


def paired(record: Record, baseline: Record) -> statistics.Estimate | None:
    """One contender's time over another's. None where their samples do not pair up."""
    if not record.samples or len(record.samples) != len(baseline.samples):
        return None
    same_rounds = [len(process) for process in record.samples] == [len(p) for p in baseline.samples]
    interleaved = record.interleaved and baseline.interleaved and same_rounds
    return statistics.ratio(record.samples, baseline.samples, interleaved)


def fastest(records: Iterable[Record]) -> Record | None:
    """The contender whose ratio to every other ranked one has an interval wholly below 1, if any."""
    timed = [(record.seconds.median, record) for record in records if record.ranked and record.seconds]
    if len(timed) < 2:
        return None
    best, *others = (record for _, record in sorted(timed, key=lambda entry: entry[0]))
    return best if all(_beats(best, other) for other in others) else None


def _beats(record: Record, rival: Record) -> bool:
    # A ratio to the baseline was worked out from the same samples when the record was made.
    if record.ratio and record.ratio.baseline == rival.id:
        return record.ratio.high is not None and record.ratio.high < 1
    if rival.ratio and rival.ratio.baseline == record.id:
        return rival.ratio.low is not None and rival.ratio.low > 1
    estimate = paired(record, rival)
    high = estimate.interval()[1] if estimate else None
    return high is not None and high < 1
