"""Counting a graph's FLOPs and bytes."""

from mlbench.worker import Graph, Tensor
from mlbench.workloads.operators import OPERATORS
from mlbench.workloads.operators.record import nbytes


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
