"""Judging the ordinary values beside huge ones at their own scale, so that no value hides another."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from mlbench.checking import magnitudes, tolerances
from mlbench.checking.arrays import pieces, rms
from mlbench.checking.differences import ALIKE, Against, Positions, errors_of, judge_errors, norms
from mlbench.checking.verdict import Evidence, Verdict

# Rounding noise lies within this factor of the spacing of the values that left it.
NOISE = 4
# Ordinary values are judged at this quantile of their responses, which a few strays cannot inflate.
RESPONSIVE = 0.9
# So many responses are enough to find it.
MOST_RESPONSES = 1 << 20
# A stray shows in its own response too. That is one draw, so it counts this many times,
OWN_RESPONSE = 4
# and it is still too small for up to this share of the strays.
UNSEEN_STRAYS = 0.05
# Kinks spoil less than this share of a gradient's values.
AT_KINKS = 0.25


def compare(
    name: str,
    found: np.ndarray,
    expected: np.ndarray,
    tolerance: float,
    scale: float,
    dtype: str,
    against: Against = "reference",
    positions: Positions | None = None,
    response: Callable[[], np.ndarray] | None = None,
) -> Iterator[Verdict]:
    """The faults of values far below `scale`, which `differences.compare` cannot see at it.

    `response` gives how far each value moves per unit of relative error in the inputs. Without it, nothing
    shows whether the huge values went into the ordinary ones, so the tolerance is wider.
    """
    allowed = tolerance if response else max(tolerance, tolerances.BESIDE_HUGE[dtype])

    def check(tier: magnitudes.Tier, moves: np.ndarray | None = None) -> Verdict:
        least = tier.scale if moves is None else max(tier.scale, _typical(moves, expected, tier.cut))

        def errors() -> Iterator[np.ndarray]:
            for mine, theirs, *own in pieces(found, expected, *([] if moves is None else [moves])):
                scales = np.fmax(least, OWN_RESPONSE * own[0]) if own else least
                yield np.where(np.abs(theirs) < tier.cut, errors_of(mine, theirs, scales), 0.0)

        spared = magnitudes.most(tier.strays * (UNSEEN_STRAYS if response else 1))
        return judge_errors(name, found, expected, errors(), allowed, against, positions, spared)

    for tier in magnitudes.tiers(expected, scale):
        verdict = check(tier)
        # The response is paid for only where it could change the verdict.
        if verdict.problem and response:
            verdict = check(tier, response())
        if verdict.problem and (response or not _both_noise(found, expected, tier, dtype)):
            yield verdict


def hidden_gradient(
    name: str, found: Evidence, expected: Evidence, dtype: str, allowed: float
) -> Verdict | None:
    """A fault in the ordinary values of a gradient whose norm is that of a few huge ones."""
    tiers = list(magnitudes.tiers(expected[name], rms(expected[name])))
    if not tiers:
        return None
    allowed, pair = tolerances.for_single_gradients(dtype, allowed), (found[name], expected[name])
    _, _, all_apart, _, size = norms(*pair)
    for tier in tiers:
        _, theirs, apart, _, count = norms(*pair, tier.cut)
        # Each stray has the error of the larger values, and it and one value at a kink may be wholly wrong.
        rounding = math.sqrt(max(all_apart**2 - apart**2, 0.0) / (size - count))
        strays = magnitudes.most(tier.strays)
        spared = 1 + strays
        excused = tier.cut * math.sqrt(spared) + NOISE * rounding * math.sqrt(strays)
        error = (apart - excused) / max(theirs, tier.scale * math.sqrt(count))
        errors = (np.where(np.abs(b) < tier.cut, errors_of(a, b, tier.scale), 0.0) for a, b in pieces(*pair))
        verdict = judge_errors(name, *pair, errors, allowed, "peers", None, spared + int(AT_KINKS * count))
        if error > allowed:
            problem = (
                f"the small values of {name} (below {tier.cut:g}) are off: they have the norm {theirs:.4g} "
                f"in its peer, and the difference has the norm {apart:.4g}"
            )
            verdict = Verdict("peers", error, allowed, problem=problem)
        if verdict.problem and not _both_noise(*pair, tier, dtype):
            return verdict
    return None


def _typical(moves: np.ndarray, expected: np.ndarray, cut: float) -> float:
    """The response of the values below `cut`, of those that have one."""
    stride = 1 + expected.size // MOST_RESPONSES
    parts = (move[(np.abs(value) < cut) & (move > 0)][::stride] for move, value in pieces(moves, expected))
    own = np.concatenate(list(parts))
    return float(np.quantile(own, RESPONSIVE, method="lower")) if own.size else 0.0


def _both_noise(found: np.ndarray, expected: np.ndarray, tier: magnitudes.Tier, dtype: str) -> bool:
    """Whether the tier is, on both sides, only what rounding left of larger values that cancelled."""
    if tier.above is None:
        return False
    mine, theirs, _, product, count = norms(found, expected, tier.cut)
    noise = tolerances.SPACING[dtype] * tier.above * math.sqrt(count)
    return product <= ALIKE * mine * theirs and all(1 / NOISE**2 < n / noise < NOISE for n in (mine, theirs))
