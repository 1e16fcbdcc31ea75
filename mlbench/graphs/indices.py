"""The dtype and the valid range of inputs that are used as indices."""

import math
from collections.abc import Iterable, Mapping, Sequence

from mlbench.core.plan import Input
from mlbench.errors import Invalid
from mlbench.graphs.operators import OPERATORS
from mlbench.worker import Graph

# Every framework accepts indices of this dtype.
INDEX_DTYPE = "int64"


def typed(
    inputs: Mapping[str, Input], steps: Sequence[tuple[str, Sequence[str], Iterable[str]]]
) -> dict[str, Input]:
    """The inputs, with an integer dtype for those that the steps (operator, in, out) use as indices."""
    indices: set[str] = set()
    for op, taken, made in reversed(steps):
        record = OPERATORS[op]
        if record.moves and op != "cast" and indices.intersection(made):
            indices.update(taken)
        if record.index_limit and len(taken) >= sum(not name.endswith("?") for name in record.inputs):
            indices.add(taken[-1])
    return {
        name: spec.model_copy(update={"dtype": INDEX_DTYPE}) if name in indices and not spec.dtype else spec
        for name, spec in inputs.items()
    }


def bounded(inputs: Mapping[str, Input], graph: Graph) -> dict[str, Input]:
    """The inputs, with the valid range for indices that have none. One out of bounds is Invalid."""
    found = dict(inputs)
    for name, limit in _limits(graph).items():
        if name not in inputs:
            continue
        low, high = inputs[name].range or (0.0, float(limit))
        if not 0 <= math.ceil(low) < math.ceil(high) <= limit:
            raise Invalid(
                f"inputs.{name}.range",
                f"[{low:g}, {high:g}] does not index {limit} entries; give a range within [0, "
                f"{limit}] that holds a whole number",
            )
        found[name] = inputs[name].model_copy(update={"range": (low, high)})
    return found


def _limits(graph: Graph) -> dict[str, int]:
    """For each tensor that ends up as indices, the number that its values must stay below."""
    limits: dict[str, int] = {}

    def restrict(name: str, limit: int) -> None:
        limits[name] = min(limit, limits.get(name, limit))

    for node in reversed(graph.nodes):
        record = OPERATORS[node.op]
        data = node.inputs[:-1] if record.index_limit else node.inputs
        if record.index_limit:
            restrict(node.inputs[-1].name, record.index_limit(node))
        for name in limits.keys() & {tensor.name for tensor in node.outputs}:
            if record.moves and not data[0].is_float:
                for tensor in data:
                    restrict(tensor.name, limits[name])
            elif node.op != "topk" or data[0].shape[-1] > limits[name]:
                raise Invalid(
                    "graph",
                    f"{name}, from {node.op}, is used as indices but may leave [0, {limits[name]}), "
                    "their valid range; take the indices from an integer input",
                )
    return limits
