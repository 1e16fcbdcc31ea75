"""Which of a case's times counts: the median, or the mean where its own pauses make the median mislead."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from mlbench.results import statistics
from mlbench.results.records import Record


class Time(NamedTuple):
    """Seconds per batch, with a 95% interval where there were several processes."""

    value: float
    low: float | None = None
    high: float | None = None


def by_mean(*records: Record | None) -> bool:
    """A mean is only held against a mean, so one side's stalls decide for both."""
    return any(record and "stalls" in record.notes for record in records)


def is_per_step(record: Record) -> bool:
    """A language model's decode time is that of one step. Every other time is that of a batch."""
    return record.kind == "llm" and record.settings.get("phase") == "decode"


def shown(record: Record, rival: Record | None = None) -> Time | None:
    """The time to show and rank by; with a rival, the one that is held against that."""
    seconds = record.seconds
    if seconds is None:
        return None
    if by_mean(record, rival) and (means := _means(record)):
        mean = statistics.mean(means)
        return Time(mean.value, *mean.interval())
    return Time(seconds.median, seconds.low, seconds.high)


def estimate(record: Record, rival: Record) -> statistics.Estimate:
    """The time to hold against that of a rival from another run."""
    if by_mean(record, rival):
        return statistics.mean(_means(record))
    return statistics.seconds(record.samples, record.disturbances)


def paired(record: Record, baseline: Record) -> statistics.Estimate | None:
    """One contender's time over another's in one comparison. None where their samples do not pair up."""
    if not record.samples or len(record.samples) != len(baseline.samples):
        return None
    return while_together(record, baseline)


def while_together(record: Record, baseline: Record) -> statistics.Estimate:
    """The same from the processes that both had, since one may have retired from a race."""
    return statistics.of_backends(_ratio(record, baseline), record.backend, baseline.backend)


def _ratio(record: Record, baseline: Record) -> statistics.Estimate:
    if by_mean(record, baseline):
        return statistics.ratio_of_means(_means(record), _means(baseline))
    same_rounds = all(len(a) == len(b) for a, b in zip(record.samples, baseline.samples, strict=False))
    interleaved = record.interleaved and baseline.interleaved and same_rounds
    disturbances = statistics.of_pair(record.disturbances, baseline.disturbances)
    return statistics.ratio(record.samples, baseline.samples, interleaved, disturbances)


def _means(record: Record) -> Sequence[float]:
    # Older archives have only the slices.
    return record.means or [fmean(process) for process in record.samples]
