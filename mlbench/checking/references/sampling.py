"""Choosing a part of a graph's work that the reference can afford, such as some rows of a product."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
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
class Axis:
    thread: Thread
    length: int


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
            first, last = kept[axis][[0, -1]]
            index = slice(first, last + 1) if last - first < len(kept[axis]) else kept[axis]
            array = array[(slice(None),) * axis + (index,)]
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
    found = axes(graph, gradient)
    counts = _counts(graph, found, [axis.length for axis in found], budget)
    random = values.generator(seed, f"sample.{gradient}")
    kept = []
    for axis, count in zip(found, counts, strict=True):
        if count < axis.length:
            inner = 1 + np.sort(random.choice(axis.length - 2, count - 2, replace=False))
            kept.append((axis, np.concatenate([[0], inner, [axis.length - 1]])))
    return _sample(graph, kept)


def blocks(
    graph: Graph, budget: float, name: str = "", at: Mapping[int, int] = {}, gradient: bool = False
) -> Iterator[Sample]:
    """All the work, in samples that fit the budget; or what gives tensor `name` at an index of some axes."""
    found = axes(graph, name if gradient else None)
    fixed = [at.get(axis.thread.get(name, -1)) for axis in found]
    counts = _counts(
        graph, found, [a.length if i is None else 1 for a, i in zip(found, fixed, strict=True)], budget
    )
    starts = [
        range(0, a.length, n) if i is None else [i] for a, n, i in zip(found, counts, fixed, strict=True)
    ]
    for corner in itertools.product(*starts):
        spans = zip(found, corner, counts, strict=True)
        yield _sample(graph, [(a, np.arange(i, min(i + n, a.length))) for a, i, n in spans if n < a.length])


def runs(graph: Graph, axis: Axis, budget: float) -> Iterator[Sample]:
    """All the work, cut along one axis only."""
    (count,) = _counts(graph, [axis], [axis.length], budget)
    for start in range(0, axis.length, count):
        yield _sample(graph, [(axis, np.arange(start, min(start + count, axis.length)))])


def cost_in_blocks(graph: Graph, budget: float) -> float:
    found = axes(graph)
    counts = _counts(graph, found, [axis.length for axis in found], budget)
    number = math.prod(axis.length / count for axis, count in zip(found, counts, strict=True))
    return number * _total(graph, found, counts)


def cost_at(graph: Graph, axis: Axis, count: int) -> float:
    """That of so many positions along one axis, with all of the others."""
    return _total(graph, [axis], [count])


def shape_at_one(tensor: Tensor, axis: Axis) -> tuple[int, ...]:
    return tuple(1 if own == axis.thread[tensor.name] else n for own, n in enumerate(tensor.shape))


def axes(graph: Graph, gradient: str | None = None) -> list[Axis]:
    shapes = {tensor.name: tensor.shape for node in graph.nodes for tensor in node.inputs}
    return [
        Axis(thread, next(shapes[name][axis] for name, axis in thread.items() if name in shapes))
        for thread in _threads(graph, gradient)
    ]


def _counts(graph: Graph, found: Sequence[Axis], most: Sequence[int], budget: float) -> list[int]:
    """How many positions of each axis fit the budget."""
    counts = list(most)
    while _total(graph, found, counts) > budget and max(counts, default=0) > FEWEST:
        longest = counts.index(max(counts))
        counts[longest] = max(FEWEST, counts[longest] // 2)
    # Cutting an axis that only the last layer has, such as a classifier's classes, saves next to nothing.
    limit = SPARED * _total(graph, found, counts)
    for number, count in enumerate(list(counts)):
        counts[number] = most[number]
        if _total(graph, found, counts) > limit:
            counts[number] = count
    return counts


def _sample(graph: Graph, cut: Sequence[tuple[Axis, np.ndarray]]) -> Sample:
    kept: dict[str, dict[int, np.ndarray]] = {}
    for axis, positions in cut:
        for name, own in axis.thread.items():
            kept.setdefault(name, {})[own] = positions
    return Sample(kept, _total(graph, [axis for axis, _ in cut], [len(positions) for _, positions in cut]))


def _total(graph: Graph, found: Sequence[Axis], counts: Sequence[int]) -> float:
    shares = [(axis.thread, count / axis.length) for axis, count in zip(found, counts, strict=True)]
    return sum(_cost(node, shares) for node in graph.nodes)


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
