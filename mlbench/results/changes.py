"""How much a case's time changed, with an interval that allows for noise and drift."""

import math
from dataclasses import dataclass

from mlbench.results import statistics, times
from mlbench.results.records import Record

# All the processes of one run share its conditions (clock speed, other load, memory state), so their
# spread omits that noise. This is its assumed standard deviation between two runs.
RUN_TO_RUN = 0.02
# The drift that is allowed for, in both directions, where a run has no probe to measure it by.
UNMEASURED_DRIFT = 0.10


@dataclass(frozen=True)
class Change:
    """The logarithm of the new time over the old."""

    log: float
    # None where a side had a single process.
    standard_error: float | None
    freedom: float
    # How much of `log` the machine may account for, at least and at most.
    drift: tuple[float, float] = (0.0, 0.0)

    def interval(self, confidence: float) -> tuple[float, float] | None:
        from scipy.special import stdtrit

        if self.standard_error is None:
            return None
        margin = self.standard_error * float(stdtrit(self.freedom, (1 + confidence) / 2))
        return self.log - self.drift[1] - margin, self.log - self.drift[0] + margin


def together(old: Record, new: Record) -> Change | None:
    """The change between interleaved contenders, for which the machine's drift cancels."""
    estimate = times.paired(new, old)
    return Change(estimate.log, estimate.standard_error, estimate.freedom) if estimate else None


def apart(old: Record, new: Record) -> Change | None:
    """The change of one case between two runs.

    The probe's drift may affect a workload fully or not at all, so it widens the interval on one side
    and leaves the estimate alone.
    """
    if not old.samples or not new.samples:
        return None
    sides = [times.estimate(old, new), times.estimate(new, old)]
    log = math.log(sides[1].value / sides[0].value)
    if not all(side.freedom for side in sides):
        return Change(log, None, 0)
    moved = drift(old, new)
    if moved is None:
        allowance = (-math.log1p(UNMEASURED_DRIFT), math.log1p(UNMEASURED_DRIFT))
    else:
        allowance = (min(moved, 0.0), max(moved, 0.0))
        sides += [_probe(old), _probe(new)]
    parts = [((side.standard_error or 0.0) ** 2, side.freedom) for side in sides if side.freedom]
    variance = sum(part for part, _ in parts) + RUN_TO_RUN**2
    # Welch and Satterthwaite's degrees of freedom. The assumed part is not estimated, so it adds none.
    doubt = sum(part**2 / freedom for part, freedom in parts)
    return Change(log, math.sqrt(variance), variance**2 / doubt if doubt else math.inf, allowance)


def drift(old: Record, new: Record) -> float | None:
    """The logarithm of the probe's new time over its old one."""
    if not old.probe_seconds or not new.probe_seconds:
        return None
    return math.log(_probe(new).value / _probe(old).value)


def _probe(record: Record) -> statistics.Estimate:
    return statistics.Estimate(tuple(map(math.log, record.probe_seconds)))
