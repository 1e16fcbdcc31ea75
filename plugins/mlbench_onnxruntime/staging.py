"""The model that the controller exports for the worker."""

from __future__ import annotations

from dataclasses import replace

from mlbench.worker import Graph, Job
from mlbench_onnx.staging import exported, model_path

# Older releases reject a newer opset, and its CUDA kernels lag behind. So it is used only for the
# operators that it fuses.
OPSET = 20
NEWER_OPSETS = {"attention": 23, "rms_norm": 23}


def initializers(graph: Graph) -> tuple[str, ...]:
    """The weights that the model holds. The others are fed like any input.

    A node that took only initializers would be computed once, as the model loads, and never be timed.
    """
    weights = set(graph.weights)
    for node in graph.nodes:
        taken = {tensor.name for tensor in node.inputs}
        if taken <= weights:
            weights -= taken
    return tuple(name for name in graph.weights if name in weights)


def write_model(graph: Graph, job: Job) -> None:
    opset = max(NEWER_OPSETS.get(node.op, OPSET) for node in graph.nodes)
    exported(replace(graph, weights=initializers(graph)), opset, job).save(model_path(job))
