"""Harder inputs than standard normal ones, and judging the outputs on them.

Only gross errors count here, and only where the right outputs themselves are stable under rounding.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mlbench.checking import closeness, peers
from mlbench.checking.later import ISOLATED
from mlbench.checking.truth import Outputs
from mlbench.checking.verdict import Evidence, Verdict
from mlbench.worker import values
from mlbench.worker.messages import for_users

# A value is wrong if it is off by this much, or by so many times its usual tolerance.
GROSS, TIMES_TOLERANCE = 0.05, 4
# Outputs are stable if a disturbance of this many roundings in the inputs moves them by under STABLE times
# what is allowed. Half types cannot afford as many.
ROUNDINGS = {"float64": 16, "float32": 16, "float16": 4, "bfloat16": 2}
STABLE = 0.25


@dataclass(frozen=True)
class Draw:
    name: str
    # By precision. One that is left out cannot hold such values, or has no digits left beside them.
    amounts: Mapping[str, float]
    shifts: bool = False

    def of(self, array: np.ndarray, precision: str) -> np.ndarray:
        wide = array.astype(np.float64)
        return wide + self.amounts[precision] if self.shifts else wide * self.amounts[precision]

    def describe(self, precision: str) -> str:
        amount = self.amounts[precision]
        return f"input values around {amount:.0f}" if self.shifts else f"inputs {amount:g} times as large"


DRAWS = (
    # Past the corners of activations and clips.
    Draw("wide", dict.fromkeys(values.EPSILON, 8)),
    # Where exp overflows.
    Draw("huge", {"float64": 1000, "float32": 100, "bfloat16": 100}),
    # Where the mean of the squares no longer holds the variance.
    Draw("offset", {"float64": 2**27, "float32": 2**12}, shifts=True),
    # Where an epsilon matters.
    Draw("tiny", {"float64": 1e-3, "float32": 1e-3, "bfloat16": 1e-3, "float16": 1e-2}),
)


def disturbance(precision: str) -> float:
    return ROUNDINGS[precision] * values.EPSILON[precision]


def allowed(tolerance: float) -> float:
    return max(GROSS, TIMES_TOLERANCE * tolerance)


def against_reference(
    found: Evidence, right: Outputs, disturbed: Callable[[], Outputs | None], tolerance: float
) -> str | None:
    """What is wrong. `disturbed` gives the right outputs for inputs that differ by `disturbance`."""
    if any(name not in found for name in right.arrays):
        return None
    taken = {name: right.take(name, found[name]) for name in right.arrays}
    if not all(_can_hold(taken[name], array) for name, array in right.arrays.items()):
        return None
    if problem := _not_finite(taken, right.arrays) or _nan(found):
        return problem
    if problem := _gross(taken, right.arrays, tolerance):
        moved = disturbed()
        if moved and not _gross(moved.arrays, right.arrays, STABLE * tolerance):
            return problem.replace("its peer", "the reference")
    return None


def among_peers(
    sides: Sequence[tuple[peers.Peer, Evidence, Evidence]], tolerances: Sequence[float]
) -> list[str | None]:
    """What is wrong with each contender, given its results on the inputs and on the disturbed ones."""
    outputs = [_outputs(found) for _, found, _ in sides]
    problems = [
        _nan(found) or next(filter(None, (_not_finite(own, other) for other in outputs)), None)
        for (_, found, _), own in zip(sides, outputs, strict=True)
    ]
    finite = [index for index, problem in enumerate(problems) if not problem]

    @functools.cache
    def is_stable(i: int) -> bool:
        return not _gross(_outputs(sides[i][2]), outputs[i], STABLE * tolerances[i])

    def agree(first: int, second: int) -> Verdict:
        i, j = finite[first], finite[second]
        problem = _gross(outputs[i], outputs[j], max(tolerances[i], tolerances[j]))
        return Verdict("peers", problem=problem if problem and (is_stable(i) or is_stable(j)) else None)

    if len(finite) > 1:
        voters = [sides[i][0] for i in finite]
        for index, own, verdict in zip(finite, voters, peers.judge(voters, agree), strict=True):
            # A peer that only claims to be roughly right is no judge of a more exact one here.
            if sum(each.tolerance <= own.tolerance for each in voters) > 1:
                problems[index] = verdict.problem
    return problems


def _outputs(found: Evidence) -> Evidence:
    return {name: array for name, array in found.items() if name.startswith("out.")}


def _can_hold(found: np.ndarray, right: np.ndarray) -> bool:
    """If not, the mathematics itself rules these inputs out. An infinity that both have is a mask."""
    if found.shape != right.shape:
        return False
    limits = np.finfo(found.dtype) if found.dtype.kind == "f" else np.finfo(np.float64)
    return bool(((np.abs(right) <= limits.max) | (found == right)).all())


def _nan(found: Evidence) -> str | None:
    return closeness.unchecked(found, "").problem


def _not_finite(found: Evidence, expected: Evidence) -> str | None:
    for name, array in found.items():
        alike = name in expected and array.shape == expected[name].shape
        if alike and (lost := np.count_nonzero(~np.isfinite(array) & np.isfinite(expected[name]))):
            what = f"{lost} of {array.size} values of {for_users(name)}"
            return f"{what} are infinite or NaN, and should be finite"
    return None


def _gross(found: Evidence, expected: Evidence, tolerance: float) -> str | None:
    """Sizes that depend on the data may differ by rounding, so such arrays are passed over."""
    for name, array in expected.items():
        if name in found and found[name].shape == array.shape:
            verdict = closeness.between_peers({name: found[name]}, {name: array}, (), tolerance)
            if verdict.problem and (verdict.share or 1) > ISOLATED:
                return verdict.problem
    return None
