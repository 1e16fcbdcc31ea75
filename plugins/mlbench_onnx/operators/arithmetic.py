"""Convolutions, products, activations and reductions."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Callable

import numpy as np

from mlbench.worker import Node, geometry
from mlbench.worker.entries import by_name
from mlbench_onnx.names import ELEMENT_TYPES

if TYPE_CHECKING:
    from mlbench_onnx.builder import Builder


def plain(op_type: str) -> Callable[..., str]:
    return lambda b, node, *inputs: b.add(op_type, *inputs)


def reduction(op_type: str) -> Callable[..., str]:
    return lambda b, node, x: b.reduce(op_type, x, node.args["axis"], node.args["keepdims"])


def swap(b: Builder, x: str, rank: int, axis: int = -2) -> str:
    """Exchange `axis` with the last one."""
    perm = list(range(rank))
    perm[axis], perm[-1] = perm[-1], perm[axis]
    return b.add("Transpose", x, perm=perm)


def _window(node: Node) -> dict[str, Any]:
    (top, bottom), (left, right) = node.args["padding"]
    return {"strides": node.args["stride"], "pads": (top, left, bottom, right)}


def _filter(node: Node) -> dict[str, Any]:
    kernel = node.inputs[1].shape[2:]
    return {"kernel_shape": kernel, "dilations": node.args["dilation"], "group": node.args["groups"]}


def conv2d_transpose(b: Builder, node: Node, x: str, *weights: str) -> str:
    ((top, bottom), (left, right)), added, zeros = geometry.output_padding(node)
    if any(zeros):
        x = b.add("Pad", x, b.constant([0] * 6 + list(zeros)))
    window = {**_window(node), "pads": (top, left, bottom, right), "output_padding": added}
    return b.add("ConvTranspose", x, *weights, **window, **_filter(node))


def pool2d(b: Builder, node: Node, x: str) -> str:
    op_type = {"max": "MaxPool", "avg": "AveragePool"}[node.args["type"]]
    window, even = _window(node), geometry.ceil_padding(node)
    # PopART keeps the explicit padding, since its `ceil_mode` has not been tried on an IPU.
    if even and b.opset > 11:
        window.update(pads=(*even, *even), ceil_mode=1)
    return b.add(op_type, x, kernel_shape=node.args["kernel"], **window)


def matmul(b: Builder, node: Node, x: str, y: str) -> str:
    x_rank, y_rank = (len(tensor.shape) for tensor in node.inputs)
    transpose_x, transpose_y = node.args["transpose_x"], node.args["transpose_y"]
    if x_rank == y_rank == 2 and (transpose_x or transpose_y) and node.outputs[0].is_float:
        return b.add("Gemm", x, y, transA=int(transpose_x), transB=int(transpose_y))
    # ONNX Runtime folds these transposes into the product.
    x = swap(b, x, x_rank) if transpose_x else x
    y = swap(b, y, y_rank) if transpose_y else y
    return b.add("MatMul", x, y)


def fc(b: Builder, node: Node, x: str, w: str, bias: str) -> str:
    if len(node.inputs[0].shape) == 2:
        return b.add("Gemm", x, w, bias)
    return b.add("Add", b.add("MatMul", x, w), bias)


def silu(b: Builder, node: Node, x: str) -> str:
    # ONNX Runtime has no kernel for Swish, and fuses this pair.
    return b.add("Mul", x, b.add("Sigmoid", x))


def gelu(b: Builder, node: Node, x: str) -> str:
    dtype, approximate = node.outputs[0].dtype, node.args["approximate"]
    # The definition of Gelu has float32 constants, which would spoil a float64 result.
    if b.opset >= 20 and dtype != "float64":
        return b.add("Gelu", x, approximate="tanh" if approximate else "none")

    def times(value: str, factor: float) -> str:
        return b.add("Mul", value, b.constant(factor, dtype))

    if approximate:
        cube = b.add("Mul", b.add("Mul", x, x), x)
        curve = b.add("Tanh", times(b.add("Add", x, times(cube, 0.044715)), math.sqrt(2 / math.pi)))
    else:
        curve = b.add("Erf", times(x, math.sqrt(0.5)))
    return b.add("Mul", times(x, 0.5), b.add("Add", curve, b.constant(1, dtype)))


def softmax(b: Builder, node: Node, x: str) -> str:
    axis, rank = node.args["axis"], len(node.inputs[0].shape)
    if b.opset >= 13 or axis == rank - 1:
        return b.add("Softmax", x, axis=axis)
    # The old Softmax takes every axis from `axis` on as one.
    return swap(b, b.add("Softmax", swap(b, x, rank, axis), axis=rank - 1), rank, axis)


def dropout(b: Builder, node: Node, x: str) -> str:
    rate, dtype = node.args["rate"], node.outputs[0].dtype
    # ONNX Runtime's Dropout works out its scale in float32.
    if b.opset >= 12 and dtype != "float64":
        return b.add("Dropout", x, b.constant(rate, "float32"), b.constant(True, "bool"))
    # The old Dropout does nothing outside a training session.
    noise = b.add("RandomUniformLike", x, dtype=ELEMENT_TYPES["float32"])
    kept = b.add("Not", b.add("Less", noise, b.constant(rate, "float32")))
    return b.add("Mul", b.add("Mul", x, b.cast(kept, dtype)), b.constant(1 / (1 - rate), dtype))


def _one_hot(b: Builder, index: str, node: Node, position: int, depth: int) -> str:
    """The node's input number `position`, named `index`, as rows of the node's output dtype."""
    tensor, dtype = node.inputs[position], node.outputs[0].dtype
    index_dtype = b.stored(tensor.dtype)
    if dtype == "float32":
        return b.add("OneHot", index, b.constant(depth, index_dtype), b.constant((0, 1), dtype), axis=-1)
    # ONNX Runtime's OneHot gives no other float.
    column = b.reshape(index, (*tensor.shape, 1))
    return b.cast(b.add("Equal", column, b.constant(range(depth), index_dtype)), dtype)


def softmax_with_cross_entropy(b: Builder, node: Node, logits: str, labels: str) -> str:
    # ONNX Runtime has no kernel for SoftmaxCrossEntropyLoss, and expands it into more nodes than these.
    *rows, classes = node.inputs[0].shape
    last = len(rows)
    logs = b.add("LogSoftmax", logits, axis=last)
    if b.opset == 11:
        # GatherElements is not among the operators that PopART is known to have.
        masked = b.add("Mul", logs, _one_hot(b, labels, node, 1, classes))
        return b.add("Neg", b.reduce("ReduceSum", masked, (last,), keepdims=False))
    picked = b.add("GatherElements", logs, b.reshape(labels, (*rows, 1)), axis=last)
    return b.add("Neg", b.reshape(picked, rows))


def attention(b: Builder, node: Node, q: str, k: str, v: str) -> str:
    dtype, scale, causal = node.outputs[0].dtype, node.args["scale"], node.args["causal"]
    # Attention holds its scale in float32 and takes its square root.
    if b.opset >= 23 and dtype != "float64" and scale > 0:
        return b.add("Attention", q, k, v, scale=float(scale), is_causal=int(causal))
    scores = b.add("MatMul", b.add("Mul", q, b.constant(scale, dtype)), swap(b, k, 4))
    if causal:
        steps = node.inputs[0].shape[2]
        scores = b.add("Add", scores, b.constant(np.triu(np.full((steps, steps), -np.inf), 1), dtype))
    return b.add("MatMul", b.add("Softmax", scores, axis=3), v)


OPERATORS: dict[str, Any] = {
    "conv2d": lambda b, node, *inputs: b.add("Conv", *inputs, **_window(node), **_filter(node)),
    **by_name(conv2d_transpose, pool2d, matmul, fc, attention),
    "elementwise_add": plain("Add"),
    "elementwise_sub": plain("Sub"),
    "elementwise_mul": plain("Mul"),
    "abs": plain("Abs"),
    "relu": plain("Relu"),
    "sigmoid": plain("Sigmoid"),
    "tanh": plain("Tanh"),
    **by_name(silu, gelu, softmax, dropout, softmax_with_cross_entropy),
    "reduce_sum": reduction("ReduceSum"),
    "reduce_mean": reduction("ReduceMean"),
    "one_hot": lambda b, node, index: _one_hot(b, index, node, 0, node.args["depth"]),
}
