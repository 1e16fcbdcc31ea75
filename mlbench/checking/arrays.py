"""Reading arrays in pieces, since evidence may be larger than memory."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

# Values per piece: its temporaries stay in the cache.
PIECE = 1 << 15
# Sums and squares of larger values, such as a fill of float64's minimum, would overflow.
LARGEST = 1e140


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
    if (np.abs(piece) <= LARGEST).all():
        return piece
    return piece[np.isfinite(piece)].clip(-LARGEST, LARGEST)
