"""Counting a graph's FLOPs and bytes."""

from mlbench.worker import Graph, Tensor
from mlbench.worker.kinds.graph import trained
from mlbench.workloads.operators import OPERATORS
from mlbench.workloads.operators.record import nbytes

PRODUCTS = ("conv2d", "conv2d_transpose", "matmul", "fc")
SLOTS = {"sgd": 0, "momentum": 1, "adam": 2, "rmsprop": 1, "adadelta": 2}


def differentiated(graph: Graph) -> list[Tensor]:
    """The inputs that have a gradient: floats, not frozen, from which floats lead to an output."""
    reaches = {tensor.name for tensor in graph.outputs if tensor.is_float}
    for node in reversed(graph.nodes):
        if any(tensor.name in reaches for tensor in node.outputs):
            reaches.update(tensor.name for tensor in node.inputs if tensor.is_float)
    return [tensor for tensor in graph.inputs if tensor.name in reaches and tensor.name not in graph.frozen]


def flops(graph: Graph, backward: bool) -> int:
    records = ((OPERATORS[node.op], node) for node in graph.nodes)
    return sum(record.flops(node) * (1 + backward * record.backward) for record, node in records)


def training_flops(graph: Graph) -> int:
    """Forward, and backward as far as the weights need it. The optimizer's few are left out."""
    active, total = {tensor.name for tensor in trained(graph)}, 0
    for node in graph.nodes:
        record, needed = OPERATORS[node.op], [tensor.name in active for tensor in node.inputs]
        # A product's backward pass is one more product for each factor that needs a gradient.
        passes = sum(needed[:2]) if node.op in PRODUCTS else any(needed) * record.backward
        total += record.flops(node) * (1 + passes)
        if any(needed):
            active.update(tensor.name for tensor in node.outputs)
    return total


def state_bytes(graph: Graph, optimizer: str) -> int:
    """What a step writes: the weights, and what the optimizer keeps beside each."""
    return (1 + SLOTS[optimizer]) * sum(map(nbytes, trained(graph)))


def traffic(graph: Graph, backward: bool) -> int:
    """The bytes that even a perfectly fused graph moves: its inputs in and its outputs out."""
    read = dict.fromkeys((tensor.name for tensor in graph.inputs), 0)
    for node in graph.nodes:
        for tensor, count in zip(node.inputs, OPERATORS[node.op].reads(node), strict=True):
            if tensor.name in read:
                read[tensor.name] = max(read[tensor.name], count)
    return sum(read.values()) + sum(map(nbytes, graph.outputs)) + backward * _gradient_bytes(graph)


def memory(graph: Graph, backward: bool) -> int:
    """The bytes of all its tensors."""
    made = (tensor for node in graph.nodes for tensor in node.outputs)
    return sum(map(nbytes, (*graph.inputs, *made))) + backward * _gradient_bytes(graph)


def _gradient_bytes(graph: Graph) -> int:
    cotangents = (tensor for tensor in graph.outputs if tensor.is_float)
    return sum(map(nbytes, (*cotangents, *differentiated(graph))))
