"""Rewriting a graph for a framework that takes images, filters or attention heads in another axis order."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Optional, Tuple

import numpy as np

from mlbench.worker.graph import Graph, Node, Tensor

__all__ = ["BTHD", "CONVOLUTIONS", "HWIO", "IMAGE_OPERATORS", "ORDER_FREE", "arrange", "images"]

Order = Optional[Tuple[int, ...]]

AS_WRITTEN = (0, 1, 2, 3)
NHWC = (0, 2, 3, 1)
# OIHW filters become HWIO, and the IOHW filters of a transposed convolution HWOI.
HWIO = (2, 3, 1, 0)
# Attention is written (batch, heads, time, depth).
BTHD = (0, 2, 1, 3)

CONVOLUTIONS = {"conv2d", "conv2d_transpose"}
IMAGE_OPERATORS = CONVOLUTIONS | {"pool2d", "batch_norm", "group_norm"}
# These give the same result in any axis order, once their `axis` or `axes` is renumbered.
ORDER_FREE = {
    *("abs", "relu", "sigmoid", "tanh", "gelu", "silu", "cast", "assign", "dropout"),
    *("elementwise_add", "elementwise_sub", "elementwise_mul", "softmax", "concat", "split", "slice", "pad"),
}
REDUCTIONS = {"reduce_sum", "reduce_mean"}


def stored(array: np.ndarray, tensor: Tensor) -> np.ndarray:
    """Convert values from the written layout to the tensor's axis order."""
    return array if tensor.order is None else np.ascontiguousarray(array.transpose(tensor.order))


def written(array: np.ndarray, tensor: Tensor) -> np.ndarray:
    """The inverse of `stored`."""
    return array if tensor.order is None else array.transpose(np.argsort(tensor.order))


def _takes_image(node: Node) -> bool:
    return node.op in IMAGE_OPERATORS and len(node.inputs[0].shape) == 4


def _passes_images(node: Node) -> bool:
    return node.op in ORDER_FREE and len(node.outputs[0].shape) == 4


def images(graph: Graph) -> set[str]:
    """The tensors that image operators take or give, and those linked to them by ORDER_FREE operators."""
    found = {t.name for node in graph.nodes if _takes_image(node) for t in (node.inputs[0], *node.outputs)}
    ties = [
        {tensor.name for tensor in (*node.inputs, *node.outputs) if len(tensor.shape) == 4}
        for node in graph.nodes
        if _passes_images(node)
    ]
    while True:
        reached = {name for tie in ties if tie & found for name in tie}
        if reached <= found:
            return found
        found |= reached


def arrange(graph: Graph, nhwc: bool, filters: Order = None, heads: Order = None) -> Graph:
    """The same mathematics with images NHWC if `nhwc`, and filters and attention in the given orders.

    Inputs and outputs change their order, which costs nothing while timing. A transpose is added only
    where an operator inside the graph needs another order than it is given.
    """
    pictures = images(graph) if nhwc else set()
    unplaced = {tensor.name for tensor in graph.inputs}
    homes = {tensor.name: tensor for tensor in graph.inputs}
    copies: dict[tuple[str, Order], Tensor] = {}
    nodes: list[Node] = []

    def fetch(tensor: Tensor, order: Order, user: Node) -> Tensor:
        if tensor.name in unplaced:
            unplaced.remove(tensor.name)
            homes[tensor.name] = _ordered(tensor, order if len(tensor.shape) == 4 else None)
        home = homes[tensor.name]
        if home.order == order or not home.shape:
            return home
        if (tensor.name, order) not in copies:
            nodes.extend(_moves(tensor, home, order, user))
            copies[tensor.name, order] = nodes[-1].outputs[0]
        return copies[tensor.name, order]

    for node in graph.nodes:
        wanted, result, args = _needs(node, pictures, filters, heads)
        inputs = tuple(fetch(tensor, order, node) for tensor, order in zip(node.inputs, wanted))
        outputs = tuple(_ordered(tensor, result) for tensor in node.outputs)
        homes.update((tensor.name, tensor) for tensor in outputs)
        nodes.append(replace(node, inputs=inputs, outputs=outputs, args=args))
    return replace(
        graph,
        inputs=tuple(homes[tensor.name] for tensor in graph.inputs),
        nodes=_merged(nodes, {tensor.name for tensor in copies.values()}, graph),
        outputs=tuple(homes[tensor.name] for tensor in graph.outputs),
    )


def _ordered(tensor: Tensor, order: Order) -> Tensor:
    if order is None:
        return tensor
    return replace(tensor, shape=tuple(tensor.shape[axis] for axis in order), order=order)


def _moves(tensor: Tensor, home: Tensor, order: Order, user: Node) -> list[Node]:
    """The nodes that turn `home` into the same tensor in another order."""

    def node(op: str, source: Tensor, result: Tensor, **args: Any) -> Node:
        return Node(op, (source,), (result,), args, user.scope, user.shard)

    # An operand that is broadcast against an image may have fewer axes.
    full = replace(tensor, name=f"{tensor.name}@4", shape=(1,) * (4 - len(tensor.shape)) + tensor.shape)
    moved = replace(_ordered(full, order), name=f"{tensor.name}@{order}")
    perm = tuple((home.order or AS_WRITTEN).index(axis) for axis in order or AS_WRITTEN)
    if len(tensor.shape) == 4:
        return [node("transpose", home, moved, perm=perm)]
    if sum(size > 1 for size in tensor.shape) <= 1:
        return [node("reshape", home, moved, shape=moved.shape)]
    return [node("reshape", home, full, shape=full.shape), node("transpose", full, moved, perm=perm)]


def _merged(nodes: list[Node], added: set[str], graph: Graph) -> tuple[Node, ...]:
    """The nodes with each `added` transpose merged with any adjacent transpose."""
    transposes: dict[str, Node] = {}
    merged, bypassed = [], set()
    for node in nodes:
        if node.op == "transpose":
            source, result = node.inputs[0].name, node.outputs[0].name
            if source in transposes and added & {source, result}:
                first = transposes[source]
                perm = tuple(first.args["perm"][axis] for axis in node.args["perm"])
                node = replace(node, inputs=first.inputs, args={"perm": perm})
                bypassed.add(source)
            transposes[result] = node
        merged.append(node)
    used = {tensor.name for node in merged for tensor in node.inputs} | {t.name for t in graph.outputs}
    return tuple(node for node in merged if node.outputs[0].name not in bypassed - used)


def _needs(
    node: Node, pictures: set[str], filters: Order, heads: Order
) -> tuple[list[Order], Order, dict[str, Any]]:
    """The order that the node takes each input in, the order of its outputs, and its arguments."""
    as_written: list[Order] = [None] * len(node.inputs)
    if _takes_image(node):
        image = NHWC if pictures else None
        return [image, filters if node.op in CONVOLUTIONS else None, *as_written], image, node.args
    if node.op == "attention":
        return [heads] * len(node.inputs), heads, node.args
    if _passes_images(node) and node.outputs[0].name in pictures:
        return [NHWC] * len(node.inputs), NHWC, _renumbered(node.args)
    if node.op in REDUCTIONS and node.inputs[0].name in pictures:
        if node.args["keepdims"]:
            return [NHWC], NHWC, _renumbered(node.args)
        left = [axis for axis in NHWC if axis not in node.args["axis"]]
        if left == sorted(left):
            return [NHWC], None, _renumbered(node.args)
    return as_written, None, node.args


def _renumbered(args: dict[str, Any]) -> dict[str, Any]:
    args = dict(args)
    for key in args.keys() & {"axis", "axes"}:
        axes = args[key]
        args[key] = NHWC.index(axes) if isinstance(axes, int) else tuple(map(NHWC.index, axes))
    return args
