"""Operators that only move data, and when TensorFlow returns a view of their input."""

import math
from functools import partial
from typing import Any

import tensorflow as tf

from mlbench.worker import Function, Graph, Node, Unsupported, viewing
from mlbench.worker.entries import Table, joining
from mlbench.worker.geometry import pad_widths
from mlbench_tf.kernels import Kernels

# TensorFlow shares a run of rows only if it starts and ends on a multiple of this many bytes.
ALIGNMENT = 64


def copy(x: Any) -> Any:
    """`tf.identity` shares its input's memory, and XLA has no `DeepCopy`."""
    return tf.raw_ops.Snapshot(input=x)


@tf.RegisterGradient("Snapshot")
def _copy_gradient(operation: Any, cotangent: Any) -> Any:
    return cotangent


def moving(node: Node, kernels: Kernels) -> Function:
    """The native call, followed by a copy if the node needs one and the call may return a view."""
    call = CALLS[node.op](node)
    # The graph optimiser can turn any of these into a view, but in a graph a needless copy is free.
    if not node.copy or kernels.xla or (kernels.compile == "eager" and not is_view(node)):
        return call
    if len(node.outputs) > 1:
        return lambda x: [copy(part) for part in call(x)]
    return lambda *inputs: copy(call(*inputs))


def is_view(node: Node) -> bool:
    """Whether TensorFlow's own kernel shares its input's memory. XLA's results never do."""
    source, result = node.inputs[0], node.outputs[0]
    if node.op == "transpose":
        moved = [axis for axis in node.args["perm"] if source.shape[axis] > 1]
        return moved == sorted(moved)
    if node.op in ("reshape", "squeeze", "stack"):
        return len(node.inputs) == 1
    if (source.shape, source.dtype) == (result.shape, result.dtype):
        return True
    if node.op not in ("slice", "split") or any(t.shape[1:] != source.shape[1:] for t in node.outputs):
        return False
    row = math.prod(source.shape[1:]) * tf.as_dtype(source.dtype).size
    if len(source.shape) > 1 or (node.op == "split" and len(set(node.args["sizes"])) == 1):
        return row % ALIGNMENT == 0
    cuts = node.args["sizes"] if node.op == "split" else (*node.args["starts"], *node.args["ends"])
    return all(cut * row % ALIGNMENT == 0 for cut in cuts)


def require_views(graph: Graph, kernels: Kernels) -> None:
    for node in viewing(graph):
        if kernels.xla:
            raise Unsupported(f"XLA has no views, so its {node.op} always copies; use view=false")
        if not is_view(node):
            raise Unsupported(f"TensorFlow has no strided views, so this {node.op} copies; use view=false")


def _slice(node: Node) -> Function:
    begin = [0] * len(node.inputs[0].shape)
    for axis, start in zip(node.args["axes"], node.args["starts"]):
        begin[axis] = start
    return partial(tf.slice, begin=_ints(begin), size=_ints(node.outputs[0].shape))


def _split(node: Node) -> Function:
    sizes = node.args["sizes"]
    if len(sizes) == 1:
        return tf.identity
    parts = len(sizes) if len(set(sizes)) == 1 else list(sizes)
    return partial(tf.split, num_or_size_splits=parts, axis=node.args["axis"])


def _squeeze(node: Node) -> Function:
    # To TensorFlow an empty list means every axis of size 1.
    return partial(tf.squeeze, axis=node.args["axis"]) if node.args["axis"] else tf.identity


def _ints(values: Any) -> Any:
    return tf.constant(values, tf.int32)


CALLS: Table = {
    "cast": lambda node: partial(tf.cast, dtype=tf.as_dtype(node.args["to"])),
    "reshape": lambda node: partial(tf.reshape, shape=_ints(node.args["shape"])),
    "squeeze": _squeeze,
    "transpose": lambda node: partial(tf.transpose, perm=_ints(node.args["perm"])),
    "expand": lambda node: partial(tf.tile, multiples=_ints(node.args["repeats"])),
    "slice": _slice,
    "split": _split,
    "concat": partial(joining, tf.concat),
    "stack": partial(joining, tf.stack),
    "pad": lambda node: partial(tf.pad, paddings=_ints(pad_widths(node))),
}
