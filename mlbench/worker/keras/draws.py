"""Evidence for a computation that is random: a few statistics of its results, over many calls."""

from __future__ import annotations

from typing import Callable, Sequence

import numpy as np

DRAWS = 24
# The statistics are taken over about this many values of an array.
SAMPLE = 32_768
# The columns of `draws.<name>`. All are in the array's own unit.
STATISTICS = ("mean", "mean size", "root mean square", "component along the input")


def draws(
    observe: Callable[[], dict[str, np.ndarray]], inputs: Sequence[np.ndarray]
) -> dict[str, np.ndarray]:
    """For each array that `observe` gives, `draws.<name>`: a row of STATISTICS for each of DRAWS calls.

    It is empty if all calls agree: a recurrent layer draws masks even where it applies none.
    """
    rows: dict[str, list[list[float]]] = {}
    for _ in range(DRAWS):
        for name, array in observe().items():
            source = next((given for given in inputs if given.shape == array.shape), None)
            if array.size:
                rows.setdefault(f"draws.{name}", []).append(_statistics(array, source))
    varies = any(row != found[0] for found in rows.values() for row in found)
    return {name: np.array(found) for name, found in rows.items()} if varies else {}


def _statistics(array: np.ndarray, source: np.ndarray | None) -> list[float]:
    sample, along = _sample(array), 0.0
    if source is not None:
        direction = _sample(source)
        along = np.mean(sample * direction) / (np.sqrt(np.mean(direction**2)) or 1.0)
    return [sample.mean(), np.abs(sample).mean(), np.sqrt(np.mean(sample**2)), along]


def _sample(array: np.ndarray) -> np.ndarray:
    stride = max(array.size // SAMPLE, 1)
    # A stride with a factor in common with an axis would see only some of its channels.
    while np.gcd(stride, array.size) > 1:
        stride += 1
    return array.reshape(-1)[::stride].astype(np.float64)
