"""Saying so when a figure was taken on a busy machine, or moved with the machine's load."""

import math
import statistics
from collections.abc import Sequence

import numpy as np

from mlbench.engine.host.load import ROUNDING_SECONDS, Reading
from mlbench.results.statistics import Estimate, quietness

# The machine was busy if this share of the CPUs' time was taken, in the processes that the figures rest on.
BUSY = 0.05
# A ratio depends on load if the busier half of its processes had this much more of it than the quieter half,
# and their ratios differ by this factor and by more than chance allows at this level.
BUSIER, MOVED, LEVEL = 0.03, 1.03, 0.05
FEWEST_PROCESSES = 4


def busy(readings: Sequence[Reading]) -> str | None:
    weights = quietness([each.steal + each.load for each in readings])
    steal = statistics.fmean((each.steal for each in readings), weights)
    load = statistics.fmean((each.load for each in readings), weights)
    # In a very short measurement, one tick of steal time would be a large share.
    if (steal + load - BUSY) * sum(each.seconds for each in readings) < ROUNDING_SECONDS:
        return None
    causes = [
        ("other programs were using the CPUs", load),
        (("other virtual machines were taking CPU time"), steal),
    ]
    cause = " and ".join(text for text, share in causes if share >= BUSY / 2)
    return (
        f"the machine was busy: {cause}. The times are too long, and ratios between frameworks may be off. "
        "Run it again on a quiet machine, or see `mlbench doctor`"
    )


def moved(ratio: Estimate, disturbances: Sequence[float]) -> str | None:
    from scipy.special import stdtr

    count = len(ratio.logs)
    if count < FEWEST_PROCESSES:
        return None
    order = np.argsort(disturbances)
    logs, taken = np.array(ratio.logs)[order], np.array(disturbances)[order]
    change, more = (each[-(count // 2) :].mean() - each[: count // 2].mean() for each in (logs, taken))
    if more < BUSIER or abs(change) < math.log(MOVED):
        return None
    correlation = min(abs(np.corrcoef(logs, taken)[0, 1]), 1 - 1e-9)
    if 2 * stdtr(count - 2, -correlation * math.sqrt((count - 2) / (1 - correlation**2))) > LEVEL:
        return None
    return (
        f"this ratio {'rose' if change > 0 else 'fell'} whenever the machine was busy, because that slowed "
        f"this contender {'more' if change > 0 else 'less'} than the baseline. The ratio shown favours the "
        "quiet moments, so it may not hold where you deploy on a busy machine"
    )
