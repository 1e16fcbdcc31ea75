"""Estimates and intervals. The process is the unit of replication, so slices are never pooled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

Samples = Sequence[Sequence[float]]

# Calls drift if the last third of every process differs from its first by this factor.
DRIFT = 1.1
FEW_ROUNDS = 10


@dataclass(frozen=True)
class Estimate:
    """A positive quantity, from the logarithm that each process gave for it."""

    logs: tuple[float, ...]

    @property
    def value(self) -> float:
        return math.exp(math.fsum(self.logs) / len(self.logs))

    @property
    def freedom(self) -> int:
        return len(self.logs) - 1

    @property
    def standard_error(self) -> float | None:
        """Of the logarithm. One process gives none."""
        return float(np.std(self.logs, ddof=1)) / math.sqrt(len(self.logs)) if self.freedom else None

    def margin(self, confidence: float = 0.95) -> float | None:
        """Half the width of the logarithm's Student interval."""
        from scipy.special import stdtrit

        error = self.standard_error
        return None if error is None else error * float(stdtrit(self.freedom, (1 + confidence) / 2))

    def within(self, margin: float) -> bool:
        """Whether it is precise enough to stop.

        Stopping as soon as the 95% interval looks narrow would favour spreads that are small by luck,
        and such intervals miss too often. Asking it of the 99% interval leaves room for that luck.
        """
        ours = self.margin(0.99)
        return ours is not None and ours <= margin

    def interval(self, confidence: float = 0.95) -> tuple[float, float] | tuple[None, None]:
        margin = self.margin(confidence)
        if margin is None:
            return None, None
        return self.value * math.exp(-margin), self.value * math.exp(margin)


def seconds(samples: Samples) -> Estimate:
    """The geometric mean of the processes' median slices."""
    return Estimate(tuple(math.log(np.median(process)) for process in samples))


def ratio(samples: Samples, baseline: Samples, interleaved: bool = True) -> Estimate:
    """One contender's time over another's in the same comparison."""
    pairs = zip(samples, baseline, strict=True)
    # A few rounds of one process gain little by pairing, and could contradict the two times beside them.
    if not interleaved or (len(samples) == 1 and len(samples[0]) < FEW_ROUNDS):
        return Estimate(tuple(math.log(np.median(ours) / np.median(theirs)) for ours, theirs in pairs))
    return Estimate(tuple(float(np.median(np.log(ours) - np.log(theirs))) for ours, theirs in pairs))


def drift(samples: Samples) -> float | None:
    """Late slices over early ones, if they differ clearly and the same way in every process."""
    if len(samples) < 3 or min(map(len, samples)) < 6:
        return None
    changes = [
        min(process[-(len(process) // 3) :]) / min(process[: len(process) // 3]) for process in samples
    ]
    return float(np.median(changes)) if min(changes) > DRIFT or max(changes) < 1 / DRIFT else None
