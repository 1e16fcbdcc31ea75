"""The scalar that `eval` gives and `train` minimises, as further nodes of a graph."""

import functools
from dataclasses import replace

from mlbench.graphs.builder import Builder
from mlbench.worker import Graph, Tensor


def appended(graph: Graph) -> Graph:
    """A graph that has no loss, extended so that the mean squared error is its only output."""
    builder = Builder(graph.outputs[0].dtype)
    for tensor in graph.outputs:
        if tensor.is_float:
            builder.input(tensor.name, tensor.shape, tensor.dtype)
    with builder.scope("loss", shard=graph.nodes[-1].shard):
        tail = builder.finish([mean_squared_error(builder, *graph.outputs)])
    targets = tuple(tensor for tensor in tail.inputs if tensor not in graph.outputs)
    return replace(graph, inputs=graph.inputs + targets, nodes=graph.nodes + tail.nodes, outputs=tail.outputs)


def mean_squared_error(builder: Builder, *outputs: Tensor) -> Tensor:
    """Against seeded targets, and summed over the outputs that are floats."""
    means: list[Tensor] = []
    for index, output in enumerate(outputs):
        if output.is_float:
            # This name gives it the same values as `values.target`.
            target = builder.input(f"target.{index}", output.shape, output.dtype)
            error = builder.apply("elementwise_sub", output, target)
            mean = builder.apply("elementwise_mul", error, error)
            if mean.shape:
                mean = builder.apply("reduce_mean", mean)
            if means and mean.dtype != means[0].dtype:
                mean = builder.apply("cast", mean, to=means[0].dtype)
            means.append(mean)
    return functools.reduce(functools.partial(builder.apply, "elementwise_add"), means)
