"""Seeded values that are the same in every process, interpreter and release."""

from __future__ import annotations

import hashlib
import math
from typing import Sequence

import numpy as np

from mlbench.worker.graph import FLOATS

__all__ = ["generator"]

# Larger tensors repeat this many values. It is prime, so that no two rows or planes line up.
PERIOD = 1_048_573
# The largest relative error of rounding to each dtype.
EPSILON = {"float64": 2.0**-53, "float32": 2.0**-24, "float16": 2.0**-11, "bfloat16": 2.0**-8}


def generator(seed: int, name: str) -> np.random.RandomState:
    """RandomState, because NumPy promises never to change its streams."""
    digest = hashlib.sha256(f"{seed}/{name}".encode()).digest()
    return np.random.RandomState(np.frombuffer(digest, "<u4"))


def draw(
    seed: int,
    name: str,
    shape: Sequence[int],
    dtype: str,
    bounds: Sequence[float] | None = None,
    scale: float = 1.0,
) -> np.ndarray:
    """Values rounded to `dtype`: normal with deviation `scale`, or uniform in [low, high).

    Integers without bounds lie in [0, 2).
    """
    size = math.prod(shape)
    count, random = min(size, PERIOD), generator(seed, name)
    values: np.ndarray
    if dtype not in FLOATS:
        low, high = bounds or (0, 2)
        values = random.randint(math.ceil(low), math.ceil(high), count, dtype=np.int64)
    elif bounds is None:
        values = random.standard_normal(count) * scale
    else:
        values = random.uniform(bounds[0], bounds[1], count)
    values = rounded(values, dtype)
    return (values if count == size else np.resize(values, size)).reshape(shape)


def cotangent(seed: int, index: int, shape: Sequence[int], dtype: str) -> np.ndarray:
    """What `mode=grad` multiplies output number `index` by."""
    return draw(seed, f"cotangent.{index}", shape, dtype)


def target(seed: int, index: int, shape: Sequence[int], dtype: str) -> np.ndarray:
    """What the mean squared error holds output number `index` against."""
    return draw(seed, f"target.{index}", shape, dtype)


def disturbed(array: np.ndarray, name: str, dtype: str, step: float) -> np.ndarray:
    """Each value moved by about this share of itself, so that zeros and signs stay."""
    return rounded(array * (1 + step * draw(0, f"disturbance.{name}", array.shape, "float64")), dtype)


def rounded(values: np.ndarray, dtype: str) -> np.ndarray:
    """The nearest values of `dtype`. NumPy has no bfloat16, so those come as float32."""
    if dtype != "bfloat16":
        return np.asarray(values).astype(dtype)
    bits = np.array(values, np.float32, ndmin=1).view(np.uint32)
    nearest_even = (bits + np.uint32(0x7FFF) + ((bits >> 16) & 1)) & np.uint32(0xFFFF0000)
    return nearest_even.view(np.float32).reshape(np.shape(values))
