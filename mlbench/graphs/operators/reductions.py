"""Operators that combine the values along an axis."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlbench.graphs.operators.arguments import Argument, flag, whole, wholes
from mlbench.graphs.operators.record import Operator, always, lanes_except, per_input, remaining_lanes
from mlbench.graphs.operators.shapes import Fit, Shape, many_axes, need, need_rank, one_axis


def softmax(x: np.ndarray, *, axis: int) -> np.ndarray:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _fit_reduction(x: Shape, *, axis: tuple[int, ...] | None, keepdims: bool) -> Fit:
    need_rank("x", x, 1)
    need(axis != (), "[] would reduce nothing; leave it out to reduce every axis", "args.axis")
    axes = sorted(many_axes(axis or range(len(x)), len(x)))
    shape = tuple(1 if i in axes else n for i, n in enumerate(x) if keepdims or i not in axes)
    return [shape], {"axis": tuple(axes)}


def _reduction(name: str, reference: Callable[..., Any], result: str) -> Operator:
    arguments = {"axis": Argument(wholes(), None, "every axis"), "keepdims": Argument(flag, False)}
    return Operator(
        name,
        ("x",),
        _fit_reduction,
        reference,
        arguments,
        per_input(1),
        lanes=remaining_lanes,
        linear=always,
        summary=f"The {result} over one axis or a list of axes.",
    )


def _fit_cross_entropy(logits: Shape, labels: Shape) -> Fit:
    need_rank("logits", logits, 2)
    need(
        labels == logits[:-1],
        f"labels has the shape {list(labels)}, but logits {list(logits)} needs {list(logits[:-1])}",
    )
    return [labels], {}


def _cross_entropy(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(-1, keepdims=True)
    return np.log(np.exp(shifted).sum(-1)) - np.take_along_axis(shifted, labels[..., None], -1)[..., 0]


OPERATORS = (
    _reduction("reduce_sum", np.sum, "sum"),
    _reduction("reduce_mean", np.mean, "mean"),
    Operator(
        "softmax",
        ("x",),
        lambda x, axis: ([x], {"axis": one_axis(axis, len(x))}),
        softmax,
        {"axis": Argument(whole(), -1)},
        flops=per_input(5),
        lanes=lanes_except("axis"),
        summary="The softmax along one axis.",
    ),
    Operator(
        "softmax_with_cross_entropy",
        ("logits", "labels"),
        _fit_cross_entropy,
        _cross_entropy,
        flops=per_input(4),
        lanes=lanes_except([-1]),
        index_limit=lambda node: node.inputs[0].shape[-1],
        summary="The cross-entropy loss of each row. "
        "`labels` has the shape of `logits` without its last axis.",
    ),
)
