"""Counting a graph's FLOPs and bytes."""

from collections.abc import Iterable

from mlbench.graphs.operators import OPERATORS
from mlbench.graphs.operators.record import nbytes
from mlbench.worker import Graph, Node, Tensor, recurrence, trained

PRODUCTS = ("conv2d", "conv2d_transpose", "matmul", "fc", "elementwise_mul")
TIME_FIRST = (*recurrence.OPERATORS, "sequence_mean")
# How many values an optimizer keeps beside each weight.
SLOTS = {"sgd": 0, "momentum": 1, "adam": 2, "adamw": 2, "rmsprop": 1, "adadelta": 2}


def differentiated(graph: Graph) -> list[Tensor]:
    """The float inputs that are not frozen and reach an output through float tensors."""
    reaches = {tensor.name for tensor in graph.outputs if tensor.is_float}
    for node in reversed(graph.nodes):
        if any(tensor.name in reaches for tensor in node.outputs):
            reaches.update(tensor.name for tensor in node.inputs if tensor.is_float)
    return [tensor for tensor in graph.inputs if tensor.name in reaches and tensor.name not in graph.frozen]


def flops(graph: Graph, wrt: Iterable[Tensor] = ()) -> int:
    """The forward pass, and the backward pass for `wrt`. The optimizer's FLOPs are not counted."""
    active, total = {tensor.name for tensor in wrt}, 0
    for node in graph.nodes:
        total += OPERATORS[node.op].flops(node)
        needed = [tensor.name in active for tensor in node.inputs]
        if any(needed):
            total += _backward_flops(node, needed)
            active.update(tensor.name for tensor in node.outputs if tensor.is_float)
    return total


def _backward_flops(node: Node, needed: list[bool]) -> int:
    """A product's backward pass is one more product for each factor that needs a gradient."""
    record = OPERATORS[node.op]
    forward = record.flops(node)
    if node.op in PRODUCTS:
        return forward * sum(needed[:2])
    if node.op in recurrence.OPERATORS:
        layer, (x, w, r) = recurrence.Layer.of(node), needed[:3]
        projection = forward * layer.width // (layer.width + layer.hidden)
        # Every gradient passes through the state.
        return projection * (x + w) + (forward - projection) * (1 + r)
    return forward * record.backward


def state_bytes(graph: Graph, optimizer: str) -> int:
    """What a step writes: the weights, and what the optimizer keeps beside each."""
    return (1 + SLOTS[optimizer]) * sum(map(nbytes, trained(graph)))


def training_traffic(graph: Graph, optimizer: str) -> int:
    """The forward traffic, plus writing the weights and reading and writing the optimizer's state."""
    return traffic(graph, backward=False) + (1 + 2 * SLOTS[optimizer]) * sum(map(nbytes, trained(graph)))


def items(graph: Graph) -> int | None:
    """The batch size: axis 0 of the first data input, or axis 1 if that is a time-major sequence."""
    tables = {node.inputs[0].name for node in graph.nodes if node.op == "embedding"}
    sequences = {node.inputs[0].name for node in graph.nodes if node.op in TIME_FIRST}
    data = (t for t in graph.inputs if t.name not in tables and t.name not in graph.weights)
    return next((t.shape[1 if t.name in sequences else 0] for t in data if t.shape), None)


def traffic(graph: Graph, backward: bool) -> int:
    """The bytes that even a perfectly fused graph moves: its inputs in and its outputs out."""
    read = dict.fromkeys((tensor.name for tensor in graph.inputs), 0)
    for node in graph.nodes:
        for position, tensor in enumerate(node.inputs):
            if tensor.name in read:
                count = nbytes(tensor)
                if position == 0 and OPERATORS[node.op].picks:
                    count = min(count, nbytes(node.outputs[0]))
                read[tensor.name] = max(read[tensor.name], count)
    return sum(read.values()) + sum(map(nbytes, graph.outputs)) + backward * _gradient_bytes(graph)


def memory(graph: Graph, backward: bool) -> int:
    """The bytes of all its tensors."""
    made = (tensor for node in graph.nodes for tensor in node.outputs)
    return sum(map(nbytes, (*graph.inputs, *made))) + backward * _gradient_bytes(graph)


def _gradient_bytes(graph: Graph) -> int:
    cotangents = (tensor for tensor in graph.outputs if tensor.is_float)
    return sum(map(nbytes, (*cotangents, *differentiated(graph))))
