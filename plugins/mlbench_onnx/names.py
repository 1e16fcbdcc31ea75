"""What an exported model calls things."""

from __future__ import annotations

from mlbench.worker import Node, Tensor

# The numbers of ONNX's TensorProto.DataType.
ELEMENT_TYPES = {"float32": 1, "int32": 6, "int64": 7, "float16": 10, "float64": 11, "bfloat16": 16}


def value_name(tensor: Tensor) -> str:
    """A graph's tensor in the model. No name that the exporter makes up has this prefix."""
    return f"tensor:{tensor.name}"


def node_name(node: Node, index: int, part: int) -> str:
    """One of the ONNX nodes that the graph's node number `index` became: "stage1/block0/conv2d#3.0"."""
    label = f"{node.op}#{index}.{part}"
    return f"{node.scope}/{label}" if node.scope else label
