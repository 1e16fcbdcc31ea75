"""The names and element types in an exported model."""

from __future__ import annotations

import re

from mlbench.worker import Graph, Node, Tensor

# The numbers of ONNX's TensorProto.DataType.
ELEMENT_TYPES = {"float32": 1, "int32": 6, "int64": 7, "float16": 10, "float64": 11, "bfloat16": 16}
# The number of our node, in the exporter's names for ONNX nodes and for the values between them.
NUMBER = re.compile(r"#(\d+)\.\d+|\bpart:(\d+)\.")


def value_name(tensor: Tensor) -> str:
    """A tensor's name in the model. No generated name has this prefix."""
    return f"tensor:{tensor.name}"


def origin(graph: Graph, name: str) -> Node | None:
    """Our node for a runtime's, which is named after an ONNX node that it replaces, or after its output."""
    if number := NUMBER.search(name):
        return graph.nodes[int(number[1] or number[2])]
    makers = {value_name(tensor): node for node in graph.nodes for tensor in node.outputs}
    named = [value for value in makers if value in name]
    return makers[max(named, key=len)] if named else None
