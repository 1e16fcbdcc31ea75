"""Checking results that are not unique: a random mask, and the order of tied values."""

import math
from dataclasses import replace

import numpy as np

from mlbench.checking import closeness, differences, tolerances
from mlbench.checking.differences import Positions
from mlbench.checking.verdict import Verdict

# A correct mask is off by this many standard deviations in under one check per million.
DEVIATIONS = 5
# Random numbers drawn in the data's dtype can match the rate only to within their spacing.
RATE_SPACING = {"float64": 0.0, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}


def dropout(
    name: str,
    found: np.ndarray,
    x: np.ndarray,
    rate: float,
    dtype: str,
    tolerance: float,
    scale: float,
    positions: Positions,
) -> Verdict:
    """Judge the dropout of `x` by the scale of what is kept and by the share of zeros."""
    kept = found != 0
    scaled = differences.compare(name, found, x * kept / (1 - rate), tolerance, scale, positions=positions)
    scaled = replace(scaled, against="statistics")
    if scaled.problem:
        problem = f"dropout must scale the values that it keeps by {1 / (1 - rate):.4g}: {scaled.problem}"
        return replace(scaled, problem=problem)

    # Skip values that could round to zero, since they look dropped either way.
    telling = np.abs(x) > max(min(tolerance, 0.1) * scale, tolerances.SMALLEST_NORMAL[dtype])
    count = int(np.count_nonzero(telling))
    if not count:
        return Verdict(
            "none",
            scope="not checked: its input is (nearly) all zeros, so drops cannot be seen; widen its `range`",
        )
    dropped = np.count_nonzero(telling & ~kept) / count
    # Bernstein's bound, which unlike the normal one holds for a few values and for rates near 0 or 1.
    skew = DEVIATIONS**2 / 6
    allowed = (skew + math.sqrt(skew**2 + DEVIATIONS**2 * count * rate * (1 - rate))) / count
    allowed = allowed + RATE_SPACING[dtype] if rate else 0.0
    error = float(abs(dropped - rate))
    if error > allowed:
        problem = f"{name} has {dropped:.2%} of {count} values dropped, but the rate is {rate:.2%}"
        return Verdict("statistics", error, allowed, problem=problem)
    return closeness.worst([Verdict("statistics", error, allowed), scaled])


def top_indices(
    name: str,
    found: np.ndarray,
    x: np.ndarray,
    largest: np.ndarray,
    tolerance: float,
    scale: float,
    positions: Positions,
) -> Verdict:
    """Indices along the last axis of `x` are right if they differ and point at the `largest` values."""
    if found.dtype.kind not in "iu":
        return Verdict("reference", problem=f"{name} is {found.dtype}, but indices are integers")
    ordered = np.sort(found, axis=-1)
    faults = {
        f"is outside [0, {x.shape[-1]})": (found < 0) | (found >= x.shape[-1]),
        "lies in a row that holds the same index twice": np.diff(ordered, axis=-1, prepend=-1) == 0,
    }
    for fault, where in faults.items():
        if where.any():
            place = differences.place(name, int(where.argmax()), found.shape, positions)
            return Verdict("reference", problem=f"{place} {fault}")
    chosen = np.take_along_axis(x, found.astype(np.int64), -1)
    return differences.compare(
        f"the value chosen by {name}", chosen, largest, tolerance, scale, positions=positions
    )
