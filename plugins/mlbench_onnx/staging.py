"""Shared by the backends whose controller exports a graph for the worker to run."""

from __future__ import annotations

import os
import re
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Callable, Collection

from mlbench.worker import Graph, Job, Program, Runtime, Settings, Tensor, Unavailable, Unsupported
from mlbench_onnx import gates
from mlbench_onnx.names import value_name

if TYPE_CHECKING:
    from mlbench_onnx.export import Exported

# A runtime's older releases reject a newer opset, and ONNX Runtime's CUDA kernels lag behind. So it is used
# only for the operators that runtimes fuse.
OPSET = 20
NEWER_OPSETS = {"attention": 23, "rms_norm": 23}
# The operators whose weights a runtime packs on a CPU, if they are initializers.
PACKING = ("conv2d", "conv2d_transpose", "matmul", "fc", "recurrent", "masked_recurrent")
SPELT_OUT = (
    "this release cannot load the fused {} of opset {}, so it runs the same computation as several simpler "
    "operators. A newer release may be faster"
)


def model_path(job: Job) -> str:
    return os.path.join(job.folder, "model.onnx")


def older_model_path(job: Job) -> str:
    """The same model at `OPSET`, if the first has a newer one."""
    return os.path.join(job.folder, "older.onnx")


def exported(graph: Graph, opset: int, job: Job, gates_ordered: Collection[str] = ()) -> Exported:
    """The graph with the job's weights. Only now is `onnx` imported."""
    try:
        from mlbench_onnx.export import export
    except ModuleNotFoundError as error:
        raise Unavailable(
            f"exporting the graph needs onnx ({error}). Install it with: {sys.executable} -m pip install onnx"
        ) from error
    return export(graph, opset, job.array, gates_ordered)


def initializers(graph: Graph) -> tuple[str, ...]:
    """The weights that the ONNX model holds. A shipped model's are among them whatever `weights` is."""
    return graph.constants or graph.holdable(graph.weights)


def reordered(graph: Graph) -> dict[str, gates.Reordering]:
    """The inputs that are fed with their gates in ONNX's order. Initializers are reordered as it loads."""
    held = initializers(graph)
    return {name: each for name, each in gates.reorderings(graph).items() if name not in held}


def write_model(graph: Graph, job: Job) -> None:
    """Export the graph for inference, to `model_path`."""
    opset = max(NEWER_OPSETS.get(node.op, OPSET) for node in graph.nodes)
    model = exported(replace(graph, weights=initializers(graph)), opset, job, reordered(graph))
    model.save(model_path(job))
    if opset > OPSET:
        # Only the worker knows its runtime's release, and it may have no `onnx` to export with.
        older = exported(replace(graph, weights=()), OPSET, job, reordered(graph))
        model.with_nodes_of(older).save(older_model_path(job))


def load(job: Job, graph: Graph, program: Callable[[str], Program], too_new: re.Pattern[str]) -> Program:
    """The `program` of the model's file, or of the older one if that fails with a message like `too_new`."""
    newer = {node.op: NEWER_OPSETS[node.op] for node in graph.nodes if node.op in NEWER_OPSETS}
    try:
        return program(model_path(job))
    except Exception as error:
        if not (newer and too_new.search(str(error))):
            raise
    older = program(older_model_path(job))
    older.notes.append(SPELT_OUT.format(" and ".join(sorted(newer)), max(newer.values())))
    return older


def require_runnable(graph: Graph, settings: Settings) -> None:
    """Refuse the settings that such a model cannot be run with."""
    for key in ("shards", "batches_per_step"):
        if getattr(settings, key) != 1:
            raise Unsupported(f"{settings.backend} runs one batch on one device; use {key}=1")
    if initializers(graph) and settings.cache == "cold":
        raise Unsupported(
            "the weights are built into the ONNX model, so cache=cold cannot swap them for copies; use "
            "cache=warm"
        )


def fed(graph: Graph) -> list[Tensor]:
    """The inputs that such a model takes on every call."""
    held = initializers(graph)
    return [tensor for tensor in graph.inputs if tensor.name not in held]


def feed(runtime: Runtime, graph: Graph) -> dict[str, Any]:
    """New tensors for those inputs, by their names in the model."""
    orders, tensors = reordered(graph), {}
    for tensor in fed(graph):
        array = runtime.job.array(tensor.name)
        ordered = orders[tensor.name].of(array) if tensor.name in orders else array
        tensors[value_name(tensor)] = runtime.place(ordered, tensor)
    return tensors


def packable(graph: Graph) -> set[Tensor]:
    """The inputs that `weights=constant` would let a runtime pack. A batch of matrices never is."""
    packing = [node for node in graph.nodes if node.op in PACKING]
    weights = {n.inputs[1] for n in packing if n.op != "matmul" or len(n.inputs[1].shape) == 2}
    data = {tensor for node in graph.nodes for tensor in node.inputs[: 1 if node.op in PACKING else None]}
    return weights.intersection(fed(graph)) - data
