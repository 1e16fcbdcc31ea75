"""Operators that select or rearrange values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mlbench.worker import Node
from mlbench.worker.entries import by_name
from mlbench.worker.geometry import pad_widths

if TYPE_CHECKING:
    from mlbench_onnx.builder import Builder


def assign(b: Builder, node: Node, x: str) -> str:
    # Inside a graph, Identity is removed or shares its input's memory. Concat always writes.
    return b.add("Concat", x, axis=0) if node.inputs[0].shape else b.add("Identity", x)


def squeeze(b: Builder, node: Node, x: str) -> str:
    if not node.args["axis"]:
        return b.add("Identity", x)
    return b.add_with_operand("Squeeze", x, "axes", sorted(node.args["axis"]), since=13)


def stack(b: Builder, node: Node, *inputs: str) -> str:
    axis = node.args["axis"]
    layers = [b.add_with_operand("Unsqueeze", x, "axes", (axis,), since=13) for x in inputs]
    return b.add("Concat", *layers, axis=axis)


def split(b: Builder, node: Node, x: str) -> list[str]:
    sizes, axis = node.args["sizes"], node.args["axis"]
    if b.opset >= 13:
        return b.add_many(len(sizes), "Split", x, b.constant(sizes), axis=axis)
    return b.add_many(len(sizes), "Split", x, split=sizes, axis=axis)


def slice_(b: Builder, node: Node, x: str) -> str:
    if not node.args["axes"]:
        return b.add("Identity", x)
    return b.add("Slice", x, *(b.constant(node.args[key]) for key in ("starts", "ends", "axes")))


def pad(b: Builder, node: Node, x: str) -> str:
    widths = pad_widths(node)
    return b.add("Pad", x, b.constant([pair[side] for side in (0, 1) for pair in widths]))


def transpose(b: Builder, node: Node, x: str) -> str:
    return b.add("Transpose", x, perm=node.args["perm"]) if node.args["perm"] else b.add("Identity", x)


def topk(b: Builder, node: Node, x: str) -> list[str]:
    last = len(node.inputs[0].shape) - 1
    values, indices = b.add_many(2, "TopK", x, b.constant((node.args["k"],)), axis=last)
    dtype = b.stored(node.outputs[1].dtype)
    return [values, indices if dtype == "int64" else b.cast(indices, dtype)]


OPERATORS: dict[str, Any] = {
    **by_name(assign, squeeze, stack, split, pad, transpose, topk),
    "concat": lambda b, node, *inputs: b.add("Concat", *inputs, axis=node.args["axis"]),
    "slice": slice_,
    "reshape": lambda b, node, x: b.reshape(x, node.args["shape"]),
    "expand": lambda b, node, x: b.add("Tile", x, b.constant(node.args["repeats"])),
    "cast": lambda b, node, x: b.cast(x, node.args["to"]),
    "gather": lambda b, node, x, index: b.add("Gather", x, index, axis=node.args["axis"]),
    "embedding": lambda b, node, table, index: b.add("Gather", table, index, axis=0),
}
