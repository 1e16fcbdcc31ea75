"""Comparing arrays with expected values, in pieces, since evidence may be larger than memory."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from mlbench.checking import tolerances
from mlbench.checking.verdict import Evidence, Verdict

# Values per piece: its temporaries stay in the cache.
PIECE = 1 << 15
# Two gradients whose cosine similarity exceeds this are not just rounding noise.
ALIKE = 0.9

# For an array that is a sample: where its entries lie in the whole, along each axis that was cut.
Positions = Mapping[int, np.ndarray]


def pieces(*arrays: np.ndarray, dtype: Any = np.float64) -> Iterator[Any]:
    """Matching flat pieces of same-shaped arrays, in row-major order. Each is valid until the next."""
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    dtypes = [dtype] * len(arrays)
    yield from np.nditer(arrays, flags, op_dtypes=dtypes, order="C", casting="unsafe", buffersize=PIECE)


def rms(array: np.ndarray, about: float = 0.0) -> float:
    """The root-mean-square distance of the finite values from `about`."""
    total = sum(np.square(_finite(piece) - about).sum() for piece in pieces(array))
    return math.sqrt(total / max(array.size, 1))


def spread(array: np.ndarray) -> float:
    """The standard deviation of the finite values."""
    return rms(array, about=sum(_finite(piece).sum() for piece in pieces(array)) / max(array.size, 1))


def _finite(piece: np.ndarray) -> np.ndarray:
    finite = np.isfinite(piece)
    return piece if finite.all() else piece[finite]


def place(name: str, flat: int, shape: Sequence[int], positions: Positions | None = None) -> str:
    """Such as "out.0[3, 7]"."""
    index = np.unravel_index(flat, shape) if shape else ()
    whole = [
        int(positions[axis][i] if positions and axis in positions else i) for axis, i in enumerate(index)
    ]
    return f"{name}{whole or ''}"


def misshapen(found: Evidence, shapes: Mapping[str, Sequence[int]]) -> str | None:
    """Why the evidence does not have these arrays in these shapes, if so."""
    for name, shape in shapes.items():
        if name not in found:
            return f"{name} is missing from the results"
        if found[name].shape != tuple(shape):
            return f"{name} has the shape {list(found[name].shape)}, but should have {list(shape)}"
    surplus = sorted(name for name in found if name.startswith("out.") and name not in shapes)
    return f"{surplus[0]} is one output too many" if surplus else None


def non_finite(name: str, array: np.ndarray) -> str | None:
    """Where the array holds a NaN or an infinity, if it does."""
    if array.dtype.kind != "f":
        return None
    # In memory order, which is many times faster for a transposed array.
    stored = array.transpose(np.argsort(array.strides)[::-1])
    if all(np.isfinite(piece).all() for piece in pieces(stored, dtype=array.dtype)):
        return None
    flat = int(np.argmin(np.isfinite(array)))
    hint = "; if float16 overflowed, give the inputs a narrower range" if array.dtype == np.float16 else ""
    return f"{place(name, flat, array.shape)} is {array.flat[flat]}{hint}"


def first_non_finite(arrays: Evidence, prefix: str = "") -> str | None:
    return next(filter(None, (non_finite(prefix + name, array) for name, array in arrays.items())), None)


def unchecked(found: Evidence, why: str) -> Verdict:
    """For results with nothing to compare with. A NaN is wrong; an infinity may be meant, as in a mask."""
    for name, array in found.items():
        if non_finite(name, array) and (nans := np.isnan(array)).any():
            return Verdict(
                "none", scope=why, problem=f"{place(name, int(nans.argmax()), array.shape)} is nan"
            )
    return Verdict("none", scope=why)


def compare(
    name: str,
    found: np.ndarray,
    expected: np.ndarray,
    tolerance: float,
    scale: float,
    against: Literal["reference", "peers"] = "reference",
    positions: Positions | None = None,
) -> Verdict:
    """Compare elementwise: the error is the largest |found - expected| / (|expected| + scale).

    Where both arrays hold integers they must be equal. A NaN matches nothing.
    """
    exact = found.dtype.kind in "iub" and expected.dtype.kind in "iub"
    tolerance = 0.0 if exact else tolerance
    largest, where, wrong, start = 0.0, 0, 0, 0
    for mine, theirs in pieces(found, expected, dtype=np.int64 if exact else np.float64):
        differs = mine != theirs
        if differs.any():
            with np.errstate(all="ignore"):
                errors = np.where(differs, np.abs(mine - theirs) / (np.abs(theirs) + max(scale, exact)), 0.0)
            errors[np.isnan(errors)] = np.inf
            wrong += int(np.count_nonzero(errors > tolerance))
            if errors.max() > largest:
                largest, where = float(errors.max()), start + int(errors.argmax())
        start += len(mine)
    error = largest if math.isfinite(largest) else None
    if not wrong:
        return Verdict(against, error, tolerance)
    digits = "" if exact else ".12g" if largest < 1e-5 else ".7g"
    problem = (
        f"{place(name, where, found.shape, positions)} is {found.flat[where]:{digits}}, but "
        f"{'the reference' if against == 'reference' else 'its peer'} has {expected.flat[where]:{digits}}; "
        f"{wrong} of {found.size} values are off" + ("" if exact else f" by more than {tolerance:g}")
    )
    return Verdict(against, error, tolerance, problem=problem, share=error and wrong / found.size)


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
    problem = misshapen(found, {name: array.shape for name, array in expected.items()})
    if not problem and found.keys() - expected.keys():
        problem = f"its peer has no {min(found.keys() - expected.keys())}"
    if problem:
        return Verdict("peers", problem=problem)
    if not any(array.size for array in found.values()):
        return Verdict("none", scope="it gave no values to compare")

    stored = (array.dtype.name for array in (*found.values(), *expected.values()))
    dtype = tolerances.coarsest((*dtypes, *stored))

    def one(name: str) -> Verdict:
        if name.startswith(("grad.", "update.")):
            return _gradients_agree(name, found, expected, dtype, tolerance)
        scale = max(spread(expected[name]), tolerances.SMALLEST_NORMAL[dtype])
        allowed = tolerances.VALUES[dtype] if tolerance is None else tolerance
        return compare(name, found[name], expected[name], allowed, scale, "peers")

    verdicts = list(map(one, expected))
    verdict = worst(verdicts)
    if verdict.problem:
        return verdict
    if infinite := first_non_finite(found):
        return Verdict("none", scope=f"it agrees with its peer, which proves nothing where {infinite}")
    return replace(verdict, scope=max((v.scope for v in verdicts if v.scope), default=None))


def _gradients_agree(
    name: str, found: Evidence, expected: Evidence, dtype: str, tolerance: float | None
) -> Verdict:
    """Compare by norm, with the tolerance for kinks, since the differentiated function is unknown."""
    allowed = tolerances.for_gradients(dtype, kinked=True, own=tolerance)
    problem = non_finite(name, found[name]) or non_finite(f"its peer's {name}", expected[name])
    if problem:
        return Verdict("peers", tolerance=allowed, problem=problem)
    sums = np.zeros(4)
    for a, b in pieces(found[name], expected[name]):
        sums += (np.square(a).sum(), np.square(b).sum(), np.square(a - b).sum(), (a * b).sum())
    mine, theirs, apart = np.sqrt(sums[:3]).tolist()
    scale = min(mine, theirs)
    if apart > allowed * scale and sums[3] <= ALIKE * mine * theirs:
        # A gradient that vanishes, like that of a bias before a batch norm, is rounding noise on both sides.
        family = name.partition(".")[0]
        largest = max(rms(array) for key, array in expected.items() if key.startswith(family))
        scale = max(scale, largest * math.sqrt(found[name].size) * tolerances.VALUES[dtype] / allowed)
    error = apart / scale if scale else math.inf if apart else 0.0
    verdict = Verdict("peers", error if math.isfinite(error) else None, allowed)
    if error <= allowed:
        return verdict
    if error <= tolerances.UNDECIDED_GRADIENTS.get(dtype, 0) and abs(mine - theirs) <= allowed * scale:
        return Verdict("peers", abs(mine - theirs) / scale, allowed, scope=tolerances.undecided(error))
    problem = f"{name} has the norm {mine:.4g} and its peer's {theirs:.4g}, and they lie {apart:.4g} apart"
    return replace(verdict, problem=problem)
