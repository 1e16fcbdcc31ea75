"""Holding a contender's evidence against what it should be, or against a peer's."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mlbench.checking import ordinary, tolerances
from mlbench.checking.arrays import pieces, rms, spread
from mlbench.checking.differences import ALIKE, compare, norms, place
from mlbench.checking.verdict import Evidence, Verdict

# Evidence with this prefix says how smooth a gradient is. It is no result.
ROUGHNESS = "roughness."
# A gradient is rounding noise if it is this rough; that of pure noise is 2.4.
NOISE_ROUGHNESS = 1.0
# Peers that share a kernel have much the same noise. So a gradient within this many roundings of the largest
# one is noise even if it resembles its peer's,
NOISE_SPACINGS = 16
# unless their cosine is above this, which makes one a multiple of the other.
PROPORTIONAL = 0.9999


def results(evidence: Evidence) -> Evidence:
    return {name: array for name, array in evidence.items() if not name.startswith(ROUGHNESS)}


def roughness(gradient: str, *sides: Evidence) -> float:
    """The largest that any side gives for `grad.<name>`; infinite where none could."""
    key = ROUGHNESS + gradient.removeprefix("grad.")
    given = [float(side[key]) for side in sides if key in side and gradient.startswith("grad.")]
    return max(given) if given and np.isfinite(given).all() else math.inf


def misshapen(found: Evidence, shapes: Mapping[str, Sequence[int]]) -> str | None:
    """Why the evidence does not have these arrays in these shapes, if so."""
    for name, shape in shapes.items():
        if name.startswith(ROUGHNESS):
            continue
        if name not in found:
            return f"{name} is missing from the results"
        if found[name].shape != tuple(shape):
            return f"{name} has the shape {list(found[name].shape)}, but should have {list(shape)}"
    surplus = sorted(name for name in found if name.startswith("out.") and name not in shapes)
    return f"it returns too many outputs: {surplus[0]} was not expected" if surplus else None


def non_finite(name: str, array: np.ndarray) -> str | None:
    """Where the array holds a NaN or an infinity, if it does."""
    if array.dtype.kind != "f" or name.startswith(ROUGHNESS):
        return None
    # In memory order, which is many times faster for a transposed array.
    stored = array.transpose(np.argsort(array.strides)[::-1])
    if all(np.isfinite(piece).all() for piece in pieces(stored, dtype=array.dtype)):
        return None
    flat = int(np.argmin(np.isfinite(array)))
    hint = "; if float16 overflowed, give the inputs a narrower `range`" if array.dtype == np.float16 else ""
    return f"{place(name, flat, array.shape)} is {array.flat[flat]}{hint}"


def first_non_finite(arrays: Evidence, prefix: str = "") -> str | None:
    flaws = (non_finite(prefix + name, array) for name, array in results(arrays).items())
    return next(filter(None, flaws), None)


def unchecked(found: Evidence, why: str) -> Verdict:
    """For results with nothing to compare with. A NaN is wrong; an infinity may be meant, as in a mask."""
    for name, array in found.items():
        if non_finite(name, array) and (nans := np.isnan(array)).any():
            return Verdict(
                "none", scope=why, problem=f"{place(name, int(nans.argmax()), array.shape)} is nan"
            )
    return Verdict("none", scope=why)


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """The first verdict with a problem, or else the one whose error came nearest to its tolerance."""
    passed = []
    for verdict in verdicts:
        if verdict.problem:
            return verdict
        passed.append(verdict)
    return max(passed, key=lambda v: (v.error or 0.0) / v.tolerance if v.tolerance else -1.0)


def between_peers(
    found: Evidence, expected: Evidence, dtypes: Iterable[str], tolerance: float | None = None
) -> Verdict:
    """Compare two contenders' evidence. `tolerance` is the benchmark's own, if it has one."""
    sides, dtypes = (found, expected), set(dtypes)
    found, expected = results(found), results(expected)
    problem = misshapen(found, {name: array.shape for name, array in expected.items()})
    if not problem and found.keys() - expected.keys():
        problem = f"it returns {min(found.keys() - expected.keys())}, but its peer does not"
    if problem:
        return Verdict("peers", problem=problem)
    if not any(array.size for array in found.values()):
        return Verdict("none", scope="not checked: its results are empty")

    stored = (array.dtype.name for array in (*found.values(), *expected.values()))
    dtype = tolerances.coarsest((*dtypes, *stored))

    def one(name: str) -> Verdict:
        if name.startswith(("grad.", "update.")):
            # One side's roughness says nothing of the kinks that a coarser dtype's rounding crosses.
            known = len(dtypes) == 1 or all(roughness(name, side) < math.inf for side in sides)
            rough = roughness(name, *sides) if known else math.inf
            allowed = tolerances.for_roughness(dtype, rough, tolerance)
            verdict = _gradients_agree(name, found, expected, dtype, allowed, rough)
            return (
                verdict
                if verdict.problem
                else ordinary.hidden_gradient(name, *sides, dtype, allowed) or verdict
            )
        scale = max(spread(expected[name]), tolerances.SMALLEST_NORMAL[dtype])
        allowed = tolerances.VALUES[dtype] if tolerance is None else tolerance
        both = (name, found[name], expected[name], allowed, scale)
        verdict = compare(*both, "peers")
        return verdict if verdict.problem else next(ordinary.compare(*both, dtype, "peers"), verdict)

    verdicts = list(map(one, expected))
    verdict = worst(verdicts)
    if verdict.problem:
        return verdict
    if infinite := first_non_finite(found):
        return Verdict(
            "none",
            scope=f"not checked: it agrees with its peer, which proves nothing about infinities: {infinite}",
        )
    return replace(verdict, scope=max((v.scope for v in verdicts if v.scope), default=None))


def _gradients_agree(
    name: str, found: Evidence, expected: Evidence, dtype: str, allowed: float, rough: float
) -> Verdict:
    """Compare by norm, since rounding may put single values on either side of a kink."""
    problem = non_finite(name, found[name]) or non_finite(f"its peer's {name}", expected[name])
    if problem:
        return Verdict("peers", tolerance=allowed, problem=problem)
    mine, theirs, apart, product, _ = norms(found[name], expected[name])
    scale = min(mine, theirs)
    if apart > allowed * scale:
        # A gradient that vanishes, like that of a bias before a batch norm, is rounding noise on both sides.
        family = name.partition(".")[0]
        largest = max(rms(array) for key, array in expected.items() if key.startswith(family))
        largest *= math.sqrt(found[name].size)
        spacing = min(tolerances.SPACING[dtype], tolerances.SPACING["float32"])
        alike = PROPORTIONAL if scale < NOISE_SPACINGS * spacing * largest else ALIKE
        if NOISE_ROUGHNESS < rough < math.inf or product <= alike * mine * theirs:
            scale = max(scale, largest * tolerances.VALUES[dtype] / allowed)
    error = apart / scale if scale else math.inf if apart else 0.0
    verdict = Verdict("peers", error if math.isfinite(error) else None, allowed)
    if error <= allowed:
        return verdict
    if error <= tolerances.UNDECIDED_GRADIENTS.get(dtype, 0) and abs(mine - theirs) <= allowed * scale:
        return Verdict("peers", abs(mine - theirs) / scale, allowed, scope=tolerances.undecided(error))
    problem = (
        f"{name} has the norm {mine:.4g} here and {theirs:.4g} in its peer; their difference has the norm "
        f"{apart:.4g}, which is beyond the tolerance"
    )
    return replace(verdict, problem=problem)
