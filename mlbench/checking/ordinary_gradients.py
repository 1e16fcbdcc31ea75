"""Holding a gradient's ordinary values against the reference, where a few huge ones make up its norm.

Slopes along whole directions cannot see them then, so a sample of single values is differentiated.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from mlbench.checking import magnitudes, tolerances
from mlbench.checking.arrays import rms
from mlbench.checking.differences import place
from mlbench.checking.gradients import STEP, Forward
from mlbench.checking.ordinary import AT_KINKS, NOISE
from mlbench.checking.verdict import Verdict
from mlbench.worker import values

# Each value costs two evaluations of the reference.
SAMPLE = 16
# A slope, the size that its error is a share of, and how far float64's rounding may have moved it.
ROW = np.dtype([("at", np.int64), ("slope", float), ("scale", float), ("doubt", float)])


def are_hidden(gradient: np.ndarray) -> bool:
    sample = gradient.flat[:: 1 + gradient.size // 10_007]
    return gradient.size >= SAMPLE and rms(gradient) > magnitudes.MUCH * np.median(np.abs(sample))


def slopes(
    forward: Forward,
    arrays: Mapping[str, np.ndarray],
    name: str,
    cotangents: Mapping[int, np.ndarray],
    seed: int,
) -> np.ndarray:
    """A ROW for each sampled value. Equal values move together and zeros stay, as they may lie at a kink."""
    x, rows = arrays[name], []
    # The gradient of a function whose slope is 1. Smaller values may be a tail, whose error is absolute.
    floor = max(map(rms, cotangents.values()))
    for at in set(values.generator(seed, f"single.{name}").randint(x.size, size=SAMPLE)):
        if not x.flat[at]:
            continue
        tied, step = x == x.flat[at], STEP * x.flat[at]
        ahead, behind = (forward({**arrays, name: x + move * tied}) for move in (step, -step))
        slope = squares = sizes = 0.0
        for index, cotangent in cotangents.items():
            moved = ahead[index] != behind[index]
            terms = (ahead[index][moved] - behind[index][moved]) * cotangent[moved] / (2 * step)
            slope, squares = slope + terms.sum(), squares + terms @ terms
            sizes += np.abs(ahead[index][moved] * cotangent[moved]).sum()
        scale = abs(slope) + math.sqrt(squares) + floor * math.sqrt(tied.sum())
        if squares:
            rows.append((at, slope, scale, NOISE * tolerances.SPACING["float64"] * sizes / abs(step)))
    return np.array(rows, ROW)


def compare(
    name: str, gradient: np.ndarray, x: np.ndarray, rows: np.ndarray, dtype: str, tolerance: float | None
) -> Iterator[Verdict]:
    """The fault, if there is one. `rows` are the `slopes` of the input `x`."""
    allowed = tolerances.for_single_gradients(dtype, tolerance)
    found = np.array([gradient[x == x.flat[at]].sum(dtype=np.float64) for at in rows["at"]])
    errors = (np.abs(found - rows["slope"]) - rows["doubt"]) / rows["scale"]
    # Where huge values cancel, their rounding noise may be all that is left.
    noise = NOISE * tolerances.SPACING[dtype] * rms(gradient)
    errors[(NOISE * np.abs(rows["slope"]) < np.abs(found)) & (np.abs(found) < noise)] = 0.0
    if (wrong := np.count_nonzero(errors > allowed)) >= AT_KINKS * SAMPLE:
        worst = int(np.nanargmax(errors))
        problem = (
            f"{place(name, rows['at'][worst], x.shape)} is {found[worst]:.7g}, but finite differences of "
            f"the reference give {rows['slope'][worst]:.7g}; {wrong} of {len(rows)} sampled values are off "
            "(the gradient's few huge values were left out)"
        )
        yield Verdict("reference", float(errors[worst]), allowed, problem=problem)
