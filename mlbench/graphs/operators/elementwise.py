"""Operators that treat each value by itself."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mlbench.graphs.operators import arguments as read
from mlbench.graphs.operators.arguments import Argument
from mlbench.graphs.operators.record import (
    ITEM_BYTES,
    Operator,
    broadcast,
    broadcast_lanes,
    per_input,
    same_shape,
    size,
)


def _binary(name: str, reference: np.ufunc, backward: int = 1) -> Operator:
    return Operator(
        name,
        ("x", "y"),
        lambda x, y: ([broadcast(x, y, "the shapes")], {}),
        reference,
        flops=lambda node: size(node.outputs[0]),
        backward=backward,
        lanes=broadcast_lanes,
    )


def _unary(name: str, reference: Callable[..., Any], flops: int, **more: Any) -> Operator:
    return Operator(
        name, ("x",), same_shape, reference, flops=per_input(flops), lanes=broadcast_lanes, **more
    )


def _sigmoid(x: np.ndarray) -> np.ndarray:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def _gelu(x: np.ndarray, *, approximate: bool) -> np.ndarray:
    if approximate:
        return x * _sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
    from scipy.special import ndtr

    return x * ndtr(x)


def _cast(x: np.ndarray, *, to: str) -> np.ndarray:
    """Between floats it is the identity, which gives it its gradient. The tolerance covers the rounding."""
    return x.astype(np.int64 if to.startswith("int") else np.float64)


def _dropout(x: np.ndarray, *, rate: float, kept: np.ndarray | None = None) -> np.ndarray:
    """The mask is the contender's own. Without one, this is the mean over all masks."""
    return x if kept is None else x * kept / (1 - rate)


OPERATORS = (
    _binary("elementwise_add", np.add),
    _binary("elementwise_sub", np.subtract),
    _binary("elementwise_mul", np.multiply, backward=2),
    _unary("abs", np.abs, 1, kinked=lambda node: True),
    _unary("relu", lambda x: np.maximum(x, 0), 1, kinked=lambda node: True),
    _unary("sigmoid", _sigmoid, 3),
    _unary("tanh", np.tanh, 1),
    _unary("silu", lambda x: x * _sigmoid(x), 4),
    _unary("gelu", _gelu, 5, arguments={"approximate": Argument(read.flag, False)}),
    _unary("assign", lambda x: x, 0, moves=True),
    _unary(
        "cast",
        _cast,
        0,
        arguments={"to": Argument(read.word(*ITEM_BYTES))},
        dtypes=lambda data, args: (args["to"],),
        moves=True,
        views=lambda node: node.inputs[0].dtype == node.args["to"],
    ),
    # An input of zero hides whether it was dropped, which leaves the slope there as open as at a kink.
    _unary("dropout", _dropout, 1, arguments={"rate": Argument(read.share, 0.5)}, kinked=lambda node: True),
)
