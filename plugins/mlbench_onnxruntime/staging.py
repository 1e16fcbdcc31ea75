"""The model that the controller exports for the worker."""

from __future__ import annotations

import os
import sys
from dataclasses import replace

from mlbench.worker import Graph, Job, Unavailable

# A newer opset shuts out older releases, and its CUDA kernels come late. So it is used only for the
# operators that it fuses.
OPSET = 20
NEWER_OPSETS = {"attention": 23, "rms_norm": 23}


def model_path(job: Job) -> str:
    return os.path.join(job.folder, "model.onnx")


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
    try:
        from mlbench_onnx.export import export
    except ModuleNotFoundError as error:
        raise Unavailable(
            f"exporting the graph needs onnx ({error}). Install it with: {sys.executable} -m pip install onnx"
        ) from error
    opset = max(NEWER_OPSETS.get(node.op, OPSET) for node in graph.nodes)
    export(replace(graph, weights=initializers(graph)), opset, job.array).save(model_path(job))
