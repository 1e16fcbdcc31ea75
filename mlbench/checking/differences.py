"""How far two arrays lie apart, value by value and by norm."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import numpy as np

from mlbench.checking import tolerances
from mlbench.checking.arrays import pieces
from mlbench.checking.verdict import Verdict

# Two arrays whose cosine similarity exceeds this are not just rounding noise.
ALIKE = 0.9

# For an array that is a sample: where its entries lie in the whole, along each axis that was cut.
Positions = Mapping[int, np.ndarray]
Against = Literal["reference", "peers"]


def place(name: str, flat: int, shape: Sequence[int], positions: Positions | None = None) -> str:
    """Such as "out.0[3, 7]"."""
    index = np.unravel_index(flat, shape) if shape else ()
    whole = [
        int(positions[axis][i] if positions and axis in positions else i) for axis, i in enumerate(index)
    ]
    return f"{name}{whole or ''}"


def compare(
    name: str,
    found: np.ndarray,
    expected: np.ndarray,
    tolerance: float,
    scale: float,
    against: Against = "reference",
    positions: Positions | None = None,
) -> Verdict:
    """Compare elementwise: the error is the largest |found - expected| / (|expected| + scale).

    Where both arrays hold integers they must be equal. A NaN matches nothing.
    A tensor's deviation is no scale for all its values: follow this with `ordinary.compare`.
    """
    exact = found.dtype.kind in "iub" and expected.dtype.kind in "iub"
    parts = pieces(found, expected, dtype=np.int64 if exact else np.float64)
    errors = (errors_of(mine, theirs, max(scale, exact)) for mine, theirs in parts)
    return judge_errors(name, found, expected, errors, 0.0 if exact else tolerance, against, positions)


def farthest(found: np.ndarray, other: np.ndarray, scale: float) -> tuple[float, int]:
    """The largest error as `compare` measures it, and its flat index."""
    return _tally((errors_of(mine, theirs, scale) for mine, theirs in pieces(found, other)), math.inf)[:2]


def errors_of(mine: np.ndarray, theirs: np.ndarray, scale: float | np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        errors = np.where(mine != theirs, np.abs(mine - theirs) / (np.abs(theirs) + scale), 0.0)
    if not errors.max(initial=0.0) < 0.5:
        errors[np.isnan(errors)] = np.inf
        # A fill of the dtype's own minimum is another number in float64.
        for wide, narrow in ((theirs, mine), (mine, theirs)):
            limits = np.isin(np.abs(narrow), tolerances.LIMITS) & (np.sign(wide) == np.sign(narrow))
            errors[limits & (np.abs(wide) == np.finfo(np.float64).max)] = 0.0
    return errors


def _tally(errors: Iterable[np.ndarray], tolerance: float) -> tuple[float, int, int]:
    """The largest of the errors, its flat index, and how many exceed the tolerance."""
    largest, where, wrong, start = 0.0, 0, 0, 0
    for piece in errors:
        wrong += int(np.count_nonzero(piece > tolerance))
        if piece.max(initial=0.0) > largest:
            largest, where = float(piece.max()), start + int(piece.argmax())
        start += len(piece)
    return largest, where, wrong


def judge_errors(
    name: str,
    found: np.ndarray,
    expected: np.ndarray,
    errors: Iterable[np.ndarray],
    tolerance: float,
    against: Against,
    positions: Positions | None,
    spared: int = 0,
) -> Verdict:
    largest, where, wrong = _tally(errors, tolerance)
    error = largest if math.isfinite(largest) else None
    if wrong <= spared:
        return Verdict(against, error, tolerance)
    exact = found.dtype.kind in "iub" and expected.dtype.kind in "iub"
    digits = "" if exact else ".12g" if largest < 1e-5 else ".7g"
    problem = (
        f"{place(name, where, found.shape, positions)} is {found.flat[where]:{digits}}, but "
        f"{'the reference' if against == 'reference' else 'its peer'} has {expected.flat[where]:{digits}}; "
        f"{wrong} of {found.size} {'sampled ' if positions else ''}values are off"
        + ("" if exact else f" by more than a relative tolerance of {tolerance:g}")
    )
    return Verdict(against, error, tolerance, problem=problem, share=error and wrong / found.size)


def norms(found: np.ndarray, expected: np.ndarray, cut: float = math.inf) -> tuple[float, ...]:
    """Where `expected` is below `cut`: the norms of both and of their difference, their product and size."""
    sums = np.zeros(5)
    for a, b in pieces(found, expected):
        if cut < math.inf:
            a, b = a[np.abs(b) < cut], b[np.abs(b) < cut]
        sums += (np.square(a).sum(), np.square(b).sum(), np.square(a - b).sum(), (a * b).sum(), len(a))
    return (*np.sqrt(sums[:3]).tolist(), *sums[3:].tolist())
