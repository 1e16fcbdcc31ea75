"""Evaluating a graph in float64 NumPy."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mlbench.graphs.operators import OPERATORS
from mlbench.worker import Graph


def widened(array: np.ndarray) -> np.ndarray:
    return np.asarray(array, np.float64 if array.dtype.kind == "f" else np.int64)


def evaluate(
    graph: Graph,
    arrays: Mapping[str, np.ndarray],
    wanted: Sequence[str] | None = None,
    choices: Mapping[int, Mapping[str, Any]] | None = None,
    disturb: Callable[[np.ndarray], np.ndarray] | None = None,
) -> list[np.ndarray]:
    """The graph's outputs, or the `wanted` tensors. Every other tensor is freed after its last use.

    `choices` holds further arguments by node number, such as a dropout's mask. `disturb` is applied to
    each float that an operator takes.
    """
    wanted = [tensor.name for tensor in graph.outputs] if wanted is None else wanted
    last_use = {tensor.name: index for index, node in enumerate(graph.nodes) for tensor in node.inputs}
    live: dict[str, np.ndarray] = {}

    def fetch(name: str) -> np.ndarray:
        return live[name] if name in live else widened(arrays[name])

    for index, node in enumerate(graph.nodes):
        taken = [disturb(fetch(t.name)) if disturb and t.is_float else fetch(t.name) for t in node.inputs]
        result = OPERATORS[node.op].reference(*taken, **node.args, **(choices or {}).get(index, {}))
        results = result if isinstance(result, list | tuple) else [result]
        live.update((t.name, np.asarray(array)) for t, array in zip(node.outputs, results, strict=True))
        for tensor in node.inputs:
            if last_use[tensor.name] == index and tensor.name not in wanted:
                live.pop(tensor.name, None)
    return [fetch(name) for name in wanted]
