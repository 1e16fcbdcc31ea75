"""Choosing a part of a graph's work that the reference can afford, such as some rows of a product."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mlbench.graphs.operators import OPERATORS
from mlbench.graphs.operators.record import size
from mlbench.worker import Graph, Node, Tensor, values

# The reference's cost is counted in values touched. BLAS does about this many FLOPs in the time of one.
FLOPS_PER_VALUE = 150
# The first and the last, which is where blocked kernels go wrong.
FEWEST = 2
# An axis is left whole if that raises the cost by no more than this factor.
SPARED = 1.1

# One axis traced through the graph: its position in each tensor that has it.
Thread = dict[str, int]


@dataclass(frozen=True)
class Sample:
    # For each tensor that is cut down: the positions kept along each axis that is.
    kept: Mapping[str, Mapping[int, np.ndarray]]
    cost: float

    def take(self, name: str, array: np.ndarray) -> np.ndarray:
        """The sampled part of tensor `name`, or of its gradient or cotangent."""
        kept = self.positions(name)
        # Indexing, unlike np.take, does not first copy an array that is not contiguous.
        for axis in sorted(kept, key=lambda axis: len(kept[axis]) / array.shape[axis]):
            array = array[(slice(None),) * axis + (kept[axis],)]
        return array

    def positions(self, name: str) -> Mapping[int, np.ndarray]:
        return self.kept.get(name, {})

    def describe(self, tensor: Tensor) -> str | None:
        kept = self.positions(tensor.name)
        if not kept:
            return None
        part = [len(kept[axis]) if axis in kept else length for axis, length in enumerate(tensor.shape)]
        return f"{'x'.join(map(str, part))} of {'x'.join(map(str, tensor.shape))}"


def choose(graph: Graph, budget: float, seed: int, gradient: str | None = None) -> Sample:
    """As much of the outputs, or of one input's gradient, as fits the budget; or else the least there is."""
    threads = _threads(graph, gradient)
    shapes = {tensor.name: tensor.shape for node in graph.nodes for tensor in node.inputs}
    lengths = [next(shapes[name][axis] for name, axis in t.items() if name in shapes) for t in threads]
    counts = list(lengths)

    def cost() -> float:
        shares = [(thread, count / n) for thread, count, n in zip(threads, counts, lengths, strict=True)]
        return sum(_cost(node, shares) for node in graph.nodes)

    while cost() > budget and max(counts, default=0) > FEWEST:
        longest = counts.index(max(counts))
        counts[longest] = max(FEWEST, counts[longest] // 2)
    # Cutting an axis that only the last layer has, such as a classifier's classes, saves next to nothing.
    limit = SPARED * cost()
    for number, count in enumerate(list(counts)):
        counts[number] = lengths[number]
        if cost() > limit:
            counts[number] = count

    kept: dict[str, dict[int, np.ndarray]] = {}
    random = values.generator(seed, f"sample.{gradient}")
    for thread, count, length in zip(threads, counts, lengths, strict=True):
        if count < length:
            inner = 1 + random.choice(length - 2, count - 2, replace=False)
            for name, axis in thread.items():
                kept.setdefault(name, {})[axis] = np.sort([0, *inner, length - 1])
    return Sample(kept, cost())


def _cost(node: Node, shares: list[tuple[Thread, float]]) -> float:
    def share(*tensors: Tensor) -> float:
        return math.prod(part for thread, part in shares if any(t.name in thread for t in tensors))

    touched = sum(size(tensor) * share(tensor) for tensor in (*node.inputs, *node.outputs))
    return touched + OPERATORS[node.op].flops(node) * share(*node.inputs) / FLOPS_PER_VALUE


def _threads(graph: Graph, gradient: str | None) -> list[Thread]:
    """The axes along which the whole graph's work is independent."""
    starts = [tensor for tensor in graph.inputs if gradient in (None, tensor.name)]
    # The terms of a sum have independent gradients, as long as no node follows the sum.
    sums = gradient is not None and len(graph.nodes) == 1
    found: list[Thread] = []
    for tensor in starts:
        for axis, length in enumerate(tensor.shape):
            if length > FEWEST and not any(thread.get(tensor.name) == axis for thread in found):
                thread = _follow(graph, {tensor.name: axis}, sums)
                if thread:
                    found.append(thread)
    return found


def _follow(graph: Graph, thread: Thread, sums: bool) -> Thread | None:
    """Extend an axis through every node that it meets. None if one of them mixes along it."""
    waiting = list(graph.nodes)
    while node := next((n for n in waiting if any(t.name in thread for t in (*n.inputs, *n.outputs))), None):
        waiting.remove(node)
        names = [tensor.name for tensor in (*node.inputs, *node.outputs)]
        for lane in OPERATORS[node.op].lanes(node):
            axes = [*lane.inputs, *[lane.output] * len(node.outputs)]
            known = all(thread.get(name, axis) == axis for name, axis in zip(names, axes, strict=True))
            if known and (sums or lane.output is not None):
                thread.update((n, axis) for n, axis in zip(names, axes, strict=True) if axis is not None)
                break
        else:
            return None
    # Check again: a tensor that one node needs whole may have been added through another node or input.
    for node in graph.nodes:
        met = tuple(thread.get(tensor.name) for tensor in node.inputs)
        outputs = {thread.get(tensor.name) for tensor in node.outputs}
        lanes = [(lane.inputs, {lane.output}) for lane in OPERATORS[node.op].lanes(node)]
        if (met, outputs) not in [*lanes, ((None,) * len(met), {None})]:
            return None
    return thread
