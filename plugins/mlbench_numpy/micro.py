"""The set-up functions of `eager_overhead`. NumPy is the baseline for the frameworks."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any, Sequence

import numpy as np

from mlbench.worker import micro
from mlbench.worker.micro import Call

UNMARKED_RUNS = "eager"
MULTIPLY: dict[str, Any] = {"function": np.multiply, "operator": operator.mul}
MATMUL: dict[str, Any] = {"function": np.dot, "operator": operator.matmul}


def create(source: str, element: str) -> Call:
    return partial(np.array, micro.one_value(source, element), np.dtype(element))


def multiply(level: str) -> Call:
    x = micro.vector()
    return partial(MULTIPLY[level], x, x)


def identity() -> Call:
    return partial(np.copy, micro.vector())


def identity_of_int() -> Call:
    return partial(np.copy, 1)


def matmul(shape: Sequence[int], level: str) -> Call:
    return partial(MATMUL[level], *micro.matrices(shape))


def dispatch(keywords: bool = False) -> Call:
    """A plain Python call."""
    return micro.dispatching(micro.empty, np.float32, keywords)
