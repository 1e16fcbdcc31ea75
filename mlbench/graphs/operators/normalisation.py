"""Normalisations. They use the statistics of their input, with the biased variance."""

import functools
from typing import Any

import numpy as np

from mlbench.graphs.operators.arguments import Argument, count, positive
from mlbench.graphs.operators.record import Lane, Operator, per_input
from mlbench.graphs.operators.shapes import Fit, Shape, need, need_divisor, need_rank, need_shape
from mlbench.worker import Node

_EPSILON = {"epsilon": Argument(positive, 1e-5)}
_AFFINE = ("x", "scale", "bias")


def _standardised(x: np.ndarray, axes: tuple[int, ...], epsilon: float) -> np.ndarray:
    return _unit(x - x.mean(axes, keepdims=True), axes, epsilon)


def _unit(x: np.ndarray, axes: tuple[int, ...], epsilon: float) -> np.ndarray:
    return x / np.sqrt(np.square(x).mean(axes, keepdims=True) + epsilon)


def _per_channel(x: np.ndarray, scale: np.ndarray, bias: np.ndarray) -> np.ndarray:
    shape = (-1,) + (1,) * (x.ndim - 2)
    return x * scale.reshape(shape) + bias.reshape(shape)


def _fit_batch(x: Shape, scale: Shape, bias: Shape, **_: Any) -> Fit:
    need_rank("x", x, 2)
    need(
        scale == bias == (x[1],),
        f"scale {list(scale)} and bias {list(bias)} must both be [{x[1]}]: "
        f"the channels of x {list(x)} are its axis 1",
    )
    return [x], {}


def _batch_norm(x: np.ndarray, scale: np.ndarray, bias: np.ndarray, *, epsilon: float) -> np.ndarray:
    return _per_channel(_standardised(x, (0, *range(2, x.ndim)), epsilon), scale, bias)


def _fit_group(x: Shape, scale: Shape, bias: Shape, *, groups: int, **_: Any) -> Fit:
    need_rank("x", x, 3)
    need_divisor(groups, x[1], "channels of x", "args.groups")
    return _fit_batch(x, scale, bias)


def _group_norm(
    x: np.ndarray, scale: np.ndarray, bias: np.ndarray, *, groups: int, epsilon: float
) -> np.ndarray:
    grouped = _standardised(x.reshape(len(x), groups, -1), (2,), epsilon)
    return _per_channel(grouped.reshape(x.shape), scale, bias)


def _fit_trailing(x: Shape, scale: Shape, bias: Shape | None = None, **_: Any) -> Fit:
    need(
        bool(scale) and x[-len(scale) :] == scale,
        f"scale has the shape {list(scale)}, but needs that of the last axes of x {list(x)}",
    )
    need_shape("bias", bias, scale)
    return [x], {}


def _layer_norm(x: np.ndarray, scale: np.ndarray, bias: np.ndarray, *, epsilon: float) -> np.ndarray:
    return _standardised(x, tuple(range(-scale.ndim, 0)), epsilon) * scale + bias


def _rms_norm(x: np.ndarray, scale: np.ndarray, *, epsilon: float) -> np.ndarray:
    return _unit(x, tuple(range(-scale.ndim, 0)), epsilon) * scale


def _leading_lanes(node: Node) -> list[Lane]:
    x, *weights = (len(tensor.shape) for tensor in node.inputs)
    return [Lane((axis, *[None] * len(weights)), axis) for axis in range(x - weights[0])]


_norm = functools.partial(
    Operator, arguments=_EPSILON, flops=per_input(7), backward=2, weights=("scale", "bias")
)

OPERATORS = (
    _norm(
        "batch_norm",
        _AFFINE,
        _fit_batch,
        _batch_norm,
        lanes=lambda node: [Lane((1, 0, 0), 1)],
        summary="Normalises each channel (axis 1) with the batch's own statistics. It keeps no running ones.",
    ),
    _norm(
        "group_norm",
        _AFFINE,
        _fit_group,
        _group_norm,
        arguments={"groups": count(), **_EPSILON},
        lanes=lambda node: [Lane((0, None, None), 0)],
        summary="Normalises each sample within groups of channels (axis 1).",
    ),
    _norm(
        "layer_norm",
        _AFFINE,
        _fit_trailing,
        _layer_norm,
        lanes=_leading_lanes,
        summary="Normalises over the last axes of `x`, as many as `scale` has.",
    ),
    _norm(
        "rms_norm",
        ("x", "scale"),
        _fit_trailing,
        _rms_norm,
        flops=per_input(4),
        lanes=_leading_lanes,
        summary="Divides by the root mean square over the last axes of `x`, as many as `scale` has.",
    ),
)
