"""Finding the ordinary values of a tensor whose deviation is set by huge ones, such as a mask's fill."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mlbench.checking.arrays import LARGEST, pieces

# Values get a scale of their own if it is this many times smaller than the one that they were judged at.
MUCH = 8
# The least scale of values that a gap sets apart. Inputs are of order 1, so smaller values may be noise.
FLOOR = 1e-2
# The least without a gap. There the small values are a tail, like gelu's, whose error is absolute.
TAIL_FLOOR = 1.0
# So many powers of two without a value are a gap.
GAP = 3
# A value of this size that repeats is a fill. So is any value from EXTREME on: inputs of order 1 give none.
FILL = 1e3
EXTREME = 1e8
# Values that would lie so close together with no more than this chance do not scatter down to zero.
CLUSTERED = 1e-6
# Fewer expected strays than this are none. The estimate is itself several times too high.
NO_STRAY = 1e-3
# Otherwise their number may exceed the estimate by this many standard deviations.
DEVIATIONS = 4

# For each of float64's exponents but that of inf and NaN, the power of two that its magnitudes lie below.
EDGES = np.ldexp(1.0, np.minimum(np.arange(2047) - 1022, math.frexp(LARGEST)[1]))


@dataclass(frozen=True)
class Tier:
    """The values whose magnitude is below `cut`."""

    cut: float
    # Their deviation, or its floor.
    scale: float
    # How many of them may be huge values that came out small by chance, and carry the rounding of those.
    strays: float
    # The size of the next larger values. None for a fill, from which nothing was computed.
    above: float | None


def most(strays: float) -> int:
    """How many there may be, where so many are expected."""
    return 0 if strays < NO_STRAY else int(strays + DEVIATIONS * math.sqrt(strays) + 1)


def tiers(expected: np.ndarray, scale: float) -> Iterator[Tier]:
    """Ever smaller parts of the values, each of which the scale before it would hide."""
    if expected.dtype.kind != "f" or expected.size < 2 or scale < MUCH * FLOOR:
        return
    counts = sum(np.bincount(p.view(np.int64) >> 52 & 2047, minlength=2048) for p in pieces(expected))
    held = np.flatnonzero(np.asarray(counts)[:-1])
    edges, counts = EDGES[held], np.asarray(counts)[held]
    middles = edges / math.sqrt(2)
    below = np.cumsum(counts)
    sizes = np.sqrt(np.cumsum(counts * middles**2) / below)
    # `density` is that of the larger values near zero, if each could as well have been any smaller one.
    end, density = len(held), 0.0
    for top in reversed(range(len(held) - 1)):
        gap = held[top + 1] - held[top] > GAP
        floor = FLOOR if gap else TAIL_FLOOR
        if MUCH * max(sizes[top], floor) > scale or edges[top] >= LARGEST:
            continue
        cut, larger = max(float(edges[top]), np.finfo(float).tiny), slice(top + 1, end)
        count, fill, clustered = int(counts[larger].sum()), False, False
        if gap:
            low, high = _extent(expected, cut, math.inf if end == len(held) else edges[end - 1])
            fill = low >= EXTREME or (low == high >= FILL and count > 2)
            clustered = (1 - low / high) ** (count - 1) < CLUSTERED
        if not clustered:
            density += float((counts[larger] / middles[larger].clip(floor)).sum())
        above = math.sqrt(np.average(middles[larger] ** 2, weights=counts[larger]))
        end, scale = top + 1, max(sizes[top], floor)
        # Where the mathematics gives zero, as on the diagonal of distances, the larger values' noise is left.
        if gap and sizes[top] < FLOOR and not fill:
            return
        if below[top] > cut * density:
            repeated = gap and count > 1 and low == high
            yield Tier(cut, max(_spread(expected, cut), floor), cut * density, None if repeated else above)


def _extent(array: np.ndarray, start: float, stop: float) -> tuple[float, float]:
    """The least and the largest magnitude from `start` up to `stop`."""
    low, high = math.inf, 0.0
    for sizes in map(np.abs, pieces(array)):
        inside = sizes[(sizes >= start) & (sizes < stop)]
        low, high = min(low, inside.min(initial=low)), max(high, inside.max(initial=high))
    return float(low), float(high)


def _spread(array: np.ndarray, cut: float) -> float:
    """The standard deviation of the values below `cut`."""
    parts = (piece[np.abs(piece) < cut] for piece in pieces(array))
    count, total, squares = np.sum([(part.size, part.sum(), part @ part) for part in parts], axis=0)
    return math.sqrt(max(squares / count - (total / count) ** 2, 0.0))
