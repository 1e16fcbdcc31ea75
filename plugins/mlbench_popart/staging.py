"""The model that the controller exports for the worker, which must not import `onnx` before `popart`."""

from __future__ import annotations

import os
import sys
from typing import Any

from mlbench.worker import Graph, Job, Unavailable, Unsupported
from mlbench.worker.kinds.graph import trained
from mlbench_onnx import value_name

OPSET = 11
IPU_NUMBER = "__ipu_number"
# Protobuf's limit for one message, less room for the nodes.
MOST_WEIGHT_BYTES = 2**31 - 2**24


def model_path(job: Job) -> str:
    return os.path.join(job.folder, "model.onnx")


def write_model(graph: Graph, job: Job) -> None:
    try:
        from onnx import helper

        from mlbench_onnx.export import export
    except ModuleNotFoundError as error:
        raise Unavailable(
            f"exporting the graph needs onnx ({error}). Install it with: {sys.executable} -m pip install onnx"
        ) from error
    if sum(os.path.getsize(job.arrays[name]) for name in graph.weights) > MOST_WEIGHT_BYTES:
        raise Unsupported("the weights do not fit in the 2 GiB of one ONNX file; use a smaller model")

    exported = export(graph, OPSET, job.array)
    if job.settings.shards > 1 and job.settings.ipu.sharding == "manual":
        for node in exported.model.graph.node:
            node.attribute.append(helper.make_attribute(IPU_NUMBER, exported.origins[node.name].shard))
    if job.settings.mode == "train":
        _freeze(exported.model.graph, {value_name(tensor) for tensor in trained(graph)})
    with open(model_path(job), "wb") as file:
        file.write(exported.model.SerializeToString())


def _freeze(graph: Any, trainable: set[str]) -> None:
    """PopART trains every initializer, so the other weights become Constant nodes."""
    from onnx import helper

    for weight in [weight for weight in graph.initializer if weight.name not in trainable]:
        constant = helper.make_node("Constant", [], [weight.name], f"frozen {weight.name}", value=weight)
        user = next(node for node in graph.node if weight.name in node.input)
        constant.attribute.extend(each for each in user.attribute if each.name == IPU_NUMBER)
        graph.node.insert(0, constant)
        graph.initializer.remove(weight)
