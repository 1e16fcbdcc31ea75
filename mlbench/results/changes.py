"""How much a case's time changed, with an interval wide enough to act on."""

import math
from dataclasses import dataclass

from mlbench.results import ranking, statistics
from mlbench.results.records import Record

# All the processes of one run share its luck (clock speed, neighbours, the state of memory), which
# their spread cannot show. This is the standard deviation assumed for that between two runs.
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
    """Of contenders that took turns, so that the machine's drift cancels."""
    estimate = ranking.paired(new, old)
    return Change(estimate.log, estimate.standard_error, estimate.freedom) if estimate else None


def apart(old: Record, new: Record) -> Change | None:
    """Of one case in two runs.

    A workload may feel all of the probe's drift or none of it, so the drift widens the interval on one
    side and corrects nothing.
    """
    if not old.samples or not new.samples:
        return None
    sides = [statistics.seconds(record.samples) for record in (old, new)]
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
    """The logarithm of how much longer the probe took beside the new record."""
    if not old.probe_seconds or not new.probe_seconds:
        return None
    return math.log(_probe(new).value / _probe(old).value)


def _probe(record: Record) -> statistics.Estimate:
    return statistics.Estimate(tuple(map(math.log, record.probe_seconds)))
