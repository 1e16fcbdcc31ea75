"""Preparing an operator, a graph or a model."""

from __future__ import annotations

from typing import Any

import numpy as np

from mlbench.worker import layout, values
from mlbench.worker.graph import Graph, Tensor
from mlbench.worker.outcomes import Unsupported
from mlbench.worker.program import Program, leaves
from mlbench.worker.runtime import Runtime


def prepare(runtime: Runtime) -> Program:
    assert runtime.job.graph is not None
    graph = runtime.arrange(runtime.job.graph)
    program = runtime.session(graph) or MODES[runtime.settings.mode](runtime, graph)
    program.settings["layout"] = runtime.layout
    return program


def _infer(runtime: Runtime, graph: Graph) -> Program:
    return Program(
        runtime.forward(runtime.function(graph)),
        place_inputs(runtime, graph),
        evidence=lambda result: fetch_outputs(runtime, graph, result),
        fresh_args=lambda: place_inputs(runtime, graph),
    )


def _grad(runtime: Runtime, graph: Graph) -> Program:
    wrt = [i for i, tensor in enumerate(graph.inputs) if tensor.is_float and tensor.name not in graph.frozen]
    floats = [i for i, tensor in enumerate(graph.outputs) if tensor.is_float]

    def cotangent(index: int) -> Any:
        assert runtime.job.graph is not None
        tensor = runtime.job.graph.outputs[index]
        drawn = values.cotangent(runtime.settings.seed, index, tensor.shape, tensor.dtype)
        return runtime.place(drawn, graph.outputs[index])

    def evidence(result: Any) -> dict[str, np.ndarray]:
        outputs, gradients = result
        found = fetch_outputs(runtime, graph, outputs)
        for index, gradient in zip(wrt, gradients):
            if gradient is not None:
                found[f"grad.{graph.inputs[index].name}"] = fetch(runtime, gradient, graph.inputs[index])
        return found

    function = runtime.function(graph)

    def build() -> tuple[Any, tuple[Any, ...]]:
        inputs = place_inputs(runtime, graph)
        return runtime.backward(function, inputs, wrt, floats), (*inputs, *map(cotangent, floats))

    # New arguments go through `backward` too, since it may have to mark them.
    return Program(*build(), evidence=evidence, fresh_args=lambda: build()[1])


MODES = {"infer": _infer, "grad": _grad}


def place_inputs(runtime: Runtime, graph: Graph) -> tuple[Any, ...]:
    return tuple(runtime.place(runtime.job.array(tensor.name), tensor) for tensor in graph.inputs)


def fetch_outputs(runtime: Runtime, graph: Graph, result: Any) -> dict[str, np.ndarray]:
    pairs = enumerate(zip(leaves(result), graph.outputs))
    return {f"out.{index}": fetch(runtime, native, tensor) for index, (native, tensor) in pairs}


def fetch(runtime: Runtime, native: Any, tensor: Tensor) -> np.ndarray:
    """A result's values in the written layout, if it was computed in the dtype that was asked for."""
    if tensor.is_float and runtime.dtype(native) != tensor.dtype:
        raise Unsupported(
            f"{runtime.backend.name} gave {runtime.dtype(native)} where {tensor.dtype} was asked for"
        )
    return layout.written(runtime.get(native), tensor)
