"""The set-up functions of `eager_overhead`. NumPy is the floor that the frameworks are held against."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any, Sequence

import numpy as np

from mlbench.worker import micro
from mlbench.worker.micro import Call, runs

MULTIPLY: dict[str, Any] = {"function": np.multiply, "operator": operator.mul}
MATMUL: dict[str, Any] = {"function": np.dot, "operator": operator.matmul}


@runs("eager")
def create(source: str, element: str) -> Call:
    return partial(np.array, micro.one_value(source, element), np.dtype(element))


@runs("eager")
def multiply(level: str) -> Call:
    x = micro.vector()
    return partial(MULTIPLY[level], x, x)


@runs("eager")
def identity() -> Call:
    return partial(np.copy, micro.vector())


@runs("eager")
def identity_of_int() -> Call:
    return partial(np.copy, 1)


@runs("eager")
def matmul(shape: Sequence[int], level: str) -> Call:
    return partial(MATMUL[level], *micro.matrices(shape))


@runs("eager")
def dispatch(keywords: bool = False) -> Call:
    """A plain Python call."""
    return micro.dispatching(micro.empty, np.float32, keywords)
