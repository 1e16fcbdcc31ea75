"""Turning a graph into an ONNX model. This runs in the controller, where `onnx` is installed."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Callable, Collection

import numpy as np
import onnx

from mlbench.worker import Graph, Node, Tensor, Unsupported
from mlbench_onnx.builder import Builder, numpy_dtype, stored_dtype
from mlbench_onnx.names import ELEMENT_TYPES, value_name
from mlbench_onnx.operators import OPERATORS

# The opsets that the operators are written for, each with the oldest IR version that has it.
IR_VERSIONS = {11: 6, 20: 9, 23: 11}
# Weights beyond this go to a file of their own, well before protobuf's limit of 2 GiB a message.
MOST_INLINE_BYTES = 64 << 20


@dataclass(frozen=True)
class Exported:
    model: onnx.ModelProto
    # The graph's node that each ONNX node came from, by the ONNX node's name.
    origins: dict[str, Node]

    def save(self, path: str) -> None:
        """Write the model, and large weights to `<path>.data`. Those then leave `self.model`."""
        weights = self.model.graph.initializer
        if sum(len(weight.raw_data) for weight in weights) > MOST_INLINE_BYTES:
            with open(f"{path}.data", "wb") as file:
                for weight in weights:
                    location, offset = os.path.basename(file.name), file.tell()
                    length = file.write(weight.raw_data)
                    onnx.external_data_helper.set_external_data(weight, location, offset, length)
                    weight.ClearField("raw_data")
        with open(path, "wb") as file:
            file.write(self.model.SerializeToString())

    def with_nodes_of(self, other: Exported) -> Exported:
        """The same graph at the other's opset. If this one has been saved, both share its file of weights."""
        model = onnx.ModelProto()
        model.CopyFrom(other.model)
        model.graph.ClearField("input")
        model.graph.input.extend(self.model.graph.input)
        model.graph.initializer.extend(self.model.graph.initializer)
        return Exported(model, other.origins)


def export(
    graph: Graph, opset: int, weight: Callable[[str], np.ndarray], gates_ordered: Collection[str] = ()
) -> Exported:
    """The graph, which must be in the written layout, with static shapes.

    `weight` gives the values of each of `graph.weights`, which become initializers. The inputs in
    `gates_ordered` will be fed with their gates in ONNX's order.
    """
    ordered = {value_name(tensor) for tensor in graph.inputs if tensor.name in gates_ordered}
    nodes: list[onnx.NodeProto] = []
    origins: dict[str, Node] = {}
    for index, node in enumerate(graph.nodes):
        parts = _convert(node, index, opset, ordered)
        nodes.extend(parts)
        origins.update((part.name, node) for part in parts)

    def declared(tensor: Tensor) -> onnx.ValueInfoProto:
        element = ELEMENT_TYPES[stored_dtype(tensor.dtype, opset)]
        return onnx.helper.make_tensor_value_info(value_name(tensor), element, tensor.shape)

    inputs = [declared(tensor) for tensor in graph.inputs if tensor.name not in graph.weights]
    outputs = [declared(tensor) for tensor in dict.fromkeys(graph.outputs)]
    model = onnx.helper.make_model(
        onnx.helper.make_graph(nodes, "mlbench", inputs, outputs),
        opset_imports=[onnx.helper.make_opsetid("", opset)],
        ir_version=IR_VERSIONS[opset],
        producer_name="mlbench",
    )
    for tensor in graph.inputs:
        if tensor.name in graph.weights:
            array = weight(tensor.name).astype(numpy_dtype(stored_dtype(tensor.dtype, opset)), copy=False)
            model.graph.initializer.add().CopyFrom(onnx.numpy_helper.from_array(array, value_name(tensor)))
    return Exported(model, origins)


def _convert(node: Node, index: int, opset: int, ordered: Collection[str]) -> list[onnx.NodeProto]:
    if node.op not in OPERATORS:
        raise Unsupported(
            f"the operator {node.op} cannot be exported to ONNX; use a backend that does not need ONNX, "
            "such as torch"
        )
    builder = Builder(node, index, opset, ordered)
    result = OPERATORS[node.op](builder, node, *map(value_name, node.inputs))
    return builder.finish([result] if isinstance(result, str) else result)
