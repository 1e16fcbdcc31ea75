"""Elementwise operators."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mlbench.graphs.operators.arguments import Argument, flag, required_choice, share
from mlbench.graphs.operators.record import ITEM_BYTES, Operator, always, broadcast_lanes, per_input, size
from mlbench.graphs.operators.shapes import broadcast, same_shape


def _binary(name: str, reference: np.ufunc, sign: str) -> Operator:
    return Operator(
        name,
        ("x", "y"),
        lambda x, y: ([broadcast(x, y, "the shapes")], {}),
        reference,
        flops=lambda node: size(node.outputs[0]),
        lanes=broadcast_lanes,
        linear=always,
        multiplies=reference is np.multiply,
        summary=f"`x {sign} y`. The shapes broadcast.",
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
    """Between floats it is the identity, so it is differentiable. The tolerance covers the rounding."""
    return x.astype(np.int64 if to.startswith("int") else np.float64)


def _dropout(x: np.ndarray, *, rate: float, kept: np.ndarray | None = None) -> np.ndarray:
    """`kept` is the contender's mask. Without one, this is the expected value."""
    return x if kept is None else x * kept / (1 - rate)


OPERATORS = (
    _binary("elementwise_add", np.add, "+"),
    _binary("elementwise_sub", np.subtract, "-"),
    _binary("elementwise_mul", np.multiply, "*"),
    _unary("abs", np.abs, 1, kinked=always, summary="The absolute value."),
    _unary("relu", lambda x: np.maximum(x, 0), 1, kinked=always, summary="`max(x, 0)`."),
    _unary("sigmoid", _sigmoid, 3, summary="`1 / (1 + exp(-x))`."),
    _unary("tanh", np.tanh, 1, summary="The hyperbolic tangent."),
    _unary("silu", lambda x: x * _sigmoid(x), 4, summary="`x * sigmoid(x)`."),
    _unary(
        "gelu",
        _gelu,
        5,
        arguments={"approximate": Argument(flag, False)},
        summary="The exact GELU, or its tanh form with `approximate=true`.",
    ),
    _unary("assign", lambda x: x, 0, moves=True, summary="A copy of `x`."),
    _unary(
        "cast",
        _cast,
        0,
        arguments={"to": required_choice(*ITEM_BYTES)},
        dtypes=lambda data, args: (args["to"],),
        moves=True,
        views=lambda node: node.inputs[0].dtype == node.args["to"],
        summary="`x`, converted to the dtype `to`.",
    ),
    # The output does not show whether a zero was dropped, so its derivative is ambiguous, as at a kink.
    _unary(
        "dropout",
        _dropout,
        1,
        arguments={"rate": Argument(share, 0.5)},
        kinked=always,
        summary="Dropout as in training. Each call draws a new mask, "
        "and scales the values that it keeps by `1 / (1 - rate)`.",
    ),
)
