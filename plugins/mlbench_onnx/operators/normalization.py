"""Normalisations: one fused node where the opset has it, and otherwise spelt out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Sequence

import numpy as np

from mlbench.worker import Node
from mlbench.worker.entries import by_name

if TYPE_CHECKING:
    from mlbench_onnx.builder import Builder

# The fused nodes hold epsilon as a float32. Rounding it by more than this shows in a float64 result.
MOST_EPSILON_ERROR = 1e-12


def _fuses(b: Builder, node: Node, since: int) -> bool:
    epsilon = node.args["epsilon"]
    exact = abs(float(np.float32(epsilon)) - epsilon) <= MOST_EPSILON_ERROR
    return b.opset >= since and (exact or node.outputs[0].dtype != "float64")


def _over_rms(b: Builder, node: Node, x: str, axes: Sequence[int]) -> str:
    mean_square = b.reduce("ReduceMean", b.add("Mul", x, x), axes)
    epsilon = b.constant(node.args["epsilon"], node.outputs[0].dtype)
    return b.add("Div", x, b.add("Sqrt", b.add("Add", mean_square, epsilon)))


def _standardised(b: Builder, node: Node, x: str, axes: Sequence[int]) -> str:
    return _over_rms(b, node, b.add("Sub", x, b.reduce("ReduceMean", x, axes)), axes)


def _per_channel(b: Builder, node: Node, x: str, scale: str, bias: str) -> str:
    _, channels, *rest = node.inputs[0].shape
    shape = (channels,) + (1,) * len(rest)
    return b.add("Add", b.add("Mul", x, b.reshape(scale, shape)), b.reshape(bias, shape))


def _trailing_axes(node: Node) -> range:
    rank = len(node.inputs[0].shape)
    return range(rank - len(node.inputs[1].shape), rank)


def batch_norm(b: Builder, node: Node, x: str, scale: str, bias: str) -> str:
    shape, dtype = node.inputs[0].shape, node.inputs[0].dtype
    if not _fuses(b, node, since=11):
        axes = (0, *range(2, len(shape)))
        return _per_channel(b, node, _standardised(b, node, x, axes), scale, bias)
    # Only training mode uses the batch's statistics. A momentum of 1 leaves the running ones alone.
    operands = (scale, bias, b.constant(np.zeros(shape[1]), dtype), b.constant(np.ones(shape[1]), dtype))
    attributes = {"epsilon": float(node.args["epsilon"]), "momentum": 1.0}
    if b.opset >= 15:
        return b.add_many(3, "BatchNormalization", x, *operands, training_mode=1, **attributes)[0]
    # In the old one, having five outputs is what means training mode. PopART's needs a third axis.
    if len(shape) > 2:
        return b.add_many(5, "BatchNormalization", x, *operands, **attributes)[0]
    columns = b.reshape(x, (*shape, 1))
    return b.reshape(b.add_many(5, "BatchNormalization", columns, *operands, **attributes)[0], shape)


def group_norm(b: Builder, node: Node, x: str, scale: str, bias: str) -> str:
    # ONNX Runtime has no kernel for GroupNormalization.
    shape, dtype, groups = node.inputs[0].shape, node.inputs[0].dtype, node.args["groups"]
    size = int(np.prod(shape[1:])) // groups
    grouped = b.reshape(x, (shape[0], groups, size))
    if _fuses(b, node, since=17):
        ones = b.constant(np.ones(size), dtype)
        grouped = b.add("LayerNormalization", grouped, ones, axis=2, epsilon=float(node.args["epsilon"]))
    else:
        grouped = _standardised(b, node, grouped, (2,))
    return _per_channel(b, node, b.reshape(grouped, shape), scale, bias)


def layer_norm(b: Builder, node: Node, x: str, scale: str, bias: str) -> str:
    axes = _trailing_axes(node)
    if _fuses(b, node, since=17):
        return b.add("LayerNormalization", x, scale, bias, axis=axes[0], epsilon=float(node.args["epsilon"]))
    return b.add("Add", b.add("Mul", _standardised(b, node, x, axes), scale), bias)


def rms_norm(b: Builder, node: Node, x: str, scale: str) -> str:
    axes = _trailing_axes(node)
    if _fuses(b, node, since=23):
        return b.add("RMSNormalization", x, scale, axis=axes[0], epsilon=float(node.args["epsilon"]))
    return b.add("Mul", _over_rms(b, node, x, axes), scale)


OPERATORS = by_name(batch_norm, group_norm, layer_norm, rms_norm)
