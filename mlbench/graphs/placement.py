"""Deciding which of the `shards` devices runs each node of a graph."""

import itertools
from dataclasses import replace

import numpy as np

from mlbench.graphs.operators import OPERATORS
from mlbench.graphs.operators.record import size
from mlbench.worker import Graph


def refusal(graph: Graph, shards: int) -> str | None:
    """Why the graph cannot be cut into so many parts, if so."""
    if shards == 1:
        return None
    written = [node.shard for node in graph.nodes]
    if not any(written):
        few = f"{len(written)} operator(s) cannot fill {shards} devices; use fewer shards"
        return few if len(written) < shards else None
    runs = [shard for shard, _ in itertools.groupby(written)]
    if runs != list(range(len(runs))):
        return (
            f"the nodes have the shards {', '.join(map(str, runs))}, in that order, but must count up from "
            "0 with no gap. A node without `shard` is on shard 0"
        )
    if len(runs) != shards:
        return f"the graph's nodes name {len(runs)} shards; use shards={len(runs)} or 1"
    return None


def placed(graph: Graph, shards: int) -> Graph:
    """The graph in consecutive parts: as its nodes say, or else balanced by work. Call `refusal` first."""
    if shards > 1 and any(node.shard for node in graph.nodes):
        return graph
    # An operator that only moves values has no FLOPs, but is not free.
    costs = [max(OPERATORS[node.op].flops(node), size(node.outputs[0])) for node in graph.nodes]
    parts = zip(graph.nodes, balanced(costs, shards), strict=True)
    return replace(graph, nodes=tuple(replace(node, shard=shard) for node, shard in parts))


def balanced(costs: list[int], count: int) -> list[int]:
    """Cut the costs into `count` runs, minimising the sum of squared totals. Returns each cost's run."""
    if count == 1:
        return [0] * len(costs)
    totals = np.cumsum([0, *costs], dtype=np.float64)
    # best[j] is the minimum for the first j costs, with the number of runs so far.
    best, starts = np.array([np.inf, *totals[1:] ** 2]), []
    for _ in range(count - 1):
        # One end at a time, since a table of all starts and ends takes gigabytes for a deep model.
        ends = range(1, len(totals))
        start = np.array([0, *(np.argmin(best[:j] + (totals[j] - totals[:j]) ** 2) for j in ends)])
        best = best[start] + (totals - totals[start]) ** 2
        starts.append(start)
    cuts = [len(costs)]
    for start in reversed(starts):
        cuts.insert(0, int(start[cuts[0]]))
    return np.searchsorted(cuts, np.arange(len(costs)), side="right").tolist()
