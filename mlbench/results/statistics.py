"""Estimates and intervals. The process is the unit of replication, so slices are never pooled."""

import importlib
import math
import statistics
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

Samples = Sequence[Sequence[float]]

# Calls drift if the last third of every process differs from its first by this factor.
DRIFT = 1.1
FEW_ROUNDS = 10
# The variance of the median of n normal values is this times their squared interquartile range, over n.
MEDIAN_VARIANCE = 0.863
# A variance below this is rounding, as from a simulated clock.
EXACT = 1e-20
# A process counts half if steal and load took this share of the CPUs' time. That moves the ratio of two
# frameworks about as much as chance does.
HALF_WEIGHT = 0.03
# So many of the quietest count alike, so that an interval never rests on fewer.
FEWEST_COUNTED = 3
# The ratio of two backends moves with states of the machine that last longer than a sweep, which the spread
# between its processes does not show. Their standard error is this many times what that spread gives.
ACROSS_BACKENDS = 1.3


@dataclass(frozen=True)
class Estimate:
    """An estimate of a positive quantity, from one logarithm per process."""

    logs: tuple[float, ...]
    # One per process. None means equal weights.
    weights: tuple[float, ...] | None = None
    # What the processes are worth where some count for less though they may be as precise. None means all.
    effective_count: float | None = None
    # A factor on the standard error, for an error that all the processes share.
    widening: float = 1.0

    @property
    def log(self) -> float:
        return statistics.fmean(self.logs, self.weights)

    @property
    def value(self) -> float:
        return math.exp(self.log)

    @property
    def freedom(self) -> float:
        return (self.effective_count or len(self.logs)) - 1

    @property
    def standard_error(self) -> float | None:
        """Of the logarithm, from the spread between processes (Hartung-Knapp). None for one process."""
        if not self.freedom:
            return None
        centre = self.log
        squares = [(log - centre) ** 2 for log in self.logs]
        return self.widening * math.sqrt(statistics.fmean(squares, self.weights) / self.freedom)

    def margin(self, confidence: float = 0.95) -> float | None:
        """Half the width of the logarithm's Student interval."""
        from scipy.special import stdtrit

        error = self.standard_error
        return None if error is None else error * float(stdtrit(self.freedom, (1 + confidence) / 2))

    def within(self, margin: float) -> bool:
        """Whether it is precise enough to stop.

        Stopping as soon as the 95% interval looks narrow would favour spreads that are small by chance,
        and such intervals cover too rarely. Testing the 99% interval compensates.
        """
        ours = self.margin(0.99)
        return ours is not None and ours <= margin

    def interval(self) -> tuple[float, float] | tuple[None, None]:
        margin = self.margin()
        if margin is None:
            return None, None
        return self.value * math.exp(-margin), self.value * math.exp(margin)


@contextmanager
def loading_scipy() -> Iterator[None]:
    """Import what intervals need during a block that mostly waits, as for a server to start."""
    with ThreadPoolExecutor(1) as beside:
        if "scipy.special" not in sys.modules:
            beside.submit(importlib.import_module, "scipy.special")
        yield


def of_backends(estimate: Estimate, ours: str, theirs: str) -> Estimate:
    """The ratio of two contenders on these backends."""
    return estimate if ours == theirs else replace(estimate, widening=ACROSS_BACKENDS)


def quietness(disturbances: Sequence[float]) -> list[float]:
    """A weight for each process, from the share of the CPUs' time that went to others while it was timed."""
    least = max(sorted(disturbances)[:FEWEST_COUNTED], default=0.0)
    return [1 / (1 + (max(each, least) / HALF_WEIGHT) ** 2) for each in disturbances]


def _favouring_quiet(estimate: Estimate, disturbances: Sequence[float]) -> Estimate:
    """The interval widens as the weights leave fewer processes that count (Kish's effective sample size)."""
    if len(set(quiet := quietness(disturbances))) < 2:
        return estimate
    weights = np.multiply(quiet, estimate.weights or 1.0)
    return Estimate(estimate.logs, tuple(weights.tolist()), sum(quiet) ** 2 / sum(each**2 for each in quiet))


def of_pair(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    """The disturbance of each pair of processes. The two differ only where whole processes alternated."""
    return [max(pair) for pair in zip(ours, theirs, strict=False)]


def seconds(samples: Samples, disturbances: Sequence[float] = ()) -> Estimate:
    """The geometric mean of the processes' median slices."""
    return _favouring_quiet(Estimate(tuple(math.log(np.median(each)) for each in samples)), disturbances)


def ratio(
    samples: Samples, baseline: Samples, interleaved: bool = True, disturbances: Sequence[float] = ()
) -> Estimate:
    """One contender's time over another's in the same comparison, from the processes that both had."""
    pairs = list(zip(samples, baseline, strict=False))
    # A few rounds of one process gain little by pairing, and could contradict the two times beside them.
    if not interleaved or (len(pairs) == 1 and len(samples[0]) < FEW_ROUNDS):
        estimate = Estimate(tuple(math.log(np.median(ours) / np.median(theirs)) for ours, theirs in pairs))
    else:
        rounds = [np.log(ours) - np.log(theirs) for ours, theirs in pairs]
        logs = np.array([np.median(process) for process in rounds])
        estimate = Estimate(tuple(logs.tolist()), _weights(logs, rounds))
    return _favouring_quiet(estimate, disturbances)


def mean(means: Sequence[float]) -> Estimate:
    """The arithmetic mean of the processes' means, which a geometric one would understate for rare pauses.

    Each process stands for its first-order effect on the logarithm (the delta method).
    """
    whole = statistics.fmean(means)
    return Estimate(tuple(math.log(whole) + each / whole - 1 for each in means))


def ratio_of_means(means: Sequence[float], baseline: Sequence[float]) -> Estimate:
    ours, theirs = mean(means[: len(baseline)]), mean(baseline[: len(means)])
    return Estimate(tuple(a - b for a, b in zip(ours.logs, theirs.logs, strict=True)))


def _weights(logs: np.ndarray, rounds: list[np.ndarray]) -> tuple[float, ...] | None:
    """Random-effects weights (DerSimonian-Laird): a process with noisy rounds counts for less."""
    if len(logs) < 3 or min(map(len, rounds)) < 3:
        return None
    spreads = np.array([np.ptp(np.quantile(process, (0.25, 0.75))) for process in rounds])
    variances = MEDIAN_VARIANCE * spreads**2 / [len(process) for process in rounds]
    # Otherwise a process that was steady by luck would outweigh the rest, and intervals would miss too often.
    variances += np.median(variances)
    if variances.min() < EXACT:
        return None
    own = 1 / variances
    excess = own @ (logs - np.average(logs, weights=own)) ** 2 - (len(logs) - 1)
    between = max(0.0, excess / (own.sum() - own @ own / own.sum()))
    return tuple((1 / (variances + between)).tolist())


def drift(samples: Samples) -> float | None:
    """The ratio of late slices to early ones, if every process drifts clearly in the same direction."""
    if len(samples) < 3 or min(map(len, samples)) < 6:
        return None
    changes = [
        min(process[-(len(process) // 3) :]) / min(process[: len(process) // 3]) for process in samples
    ]
    return float(np.median(changes)) if min(changes) > DRIFT or max(changes) < 1 / DRIFT else None
