"""Recurrent layers in NumPy, which has only Python's loop."""

from typing import Any

import numpy as np

from mlbench.worker import recurrence
from mlbench_numpy import arithmetic


def _addmm(c: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    product = a @ b
    product += c
    return product


def _split(x: np.ndarray, count: int) -> Any:
    """Views, at a fraction of np.split's cost."""
    return x.reshape(len(x), count, -1).swapaxes(0, 1)


CALLS = recurrence.Calls(
    sigmoid=arithmetic.sigmoid,
    tanh=np.tanh,
    relu=lambda x: np.maximum(x, 0),
    addmm=_addmm,
    transpose=np.ndarray.transpose,
    reshape=np.ndarray.reshape,
    split=_split,
    concat=np.concatenate,
    stack=np.stack,
    unstack=list,
    flip=lambda x: x[::-1].copy(),
    sum=lambda x: x.sum(0, np.promote_types(x.dtype, np.float32)).astype(x.dtype, copy=False),
    take=lambda x, indices: x.take(indices, 0),
    zeros=lambda shape, like: np.zeros(shape, like.dtype),
    arange=lambda count, like: np.arange(count, dtype=like.dtype),
    cast=lambda x, like: x.astype(like.dtype),
)


OPERATORS = recurrence.table(CALLS, lambda layer: recurrence.stepped(layer, CALLS))
