"""Cheap looks at every value of a large result. They only name suspects, which the reference then judges."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mlbench.checking import differences
from mlbench.checking.references import sampling
from mlbench.checking.references.sampling import Axis
from mlbench.graphs.operators import OPERATORS
from mlbench.graphs.reference import evaluate, widened
from mlbench.worker import Graph, values

# A value this many times as large as any in the sample is a suspect.
BEYOND = 2
# Shorter lines are all zero by chance after any ReLU.
SHORTEST_LINE = 8
# Values that are widened at a time.
CHUNK = 1 << 20

Arrays = Mapping[str, np.ndarray]
# An index along some axes of an array. It stands for all positions along the others.
Suspect = dict[int, int]


def at(flat: int, shape: Sequence[int]) -> Suspect:
    return dict(enumerate(map(int, np.unravel_index(flat, shape)))) if shape else {}


def standing_out(array: np.ndarray, sample: np.ndarray) -> Iterator[Suspect]:
    """The largest value if it is far beyond the sample's, and a line of zeros along each axis."""
    low, high = float(array.min()), float(array.max())
    if max(-low, high) > BEYOND * np.abs(widened(sample)).max():
        yield at(int(array.argmax() if high > -low else array.argmin()), array.shape)
    held = array != 0
    for axis in range(0 if held.all() else array.ndim):
        empty = ~held.any(axis, keepdims=True)
        if array.shape[axis] >= SHORTEST_LINE and empty.any():
            # Not the first: padding is at the borders.
            lines = np.flatnonzero(empty)
            yield {a: i for a, i in at(lines[len(lines) // 2], empty.shape).items() if a != axis}


def disputed(array: np.ndarray, other: np.ndarray | None, scale: float, least: float) -> Iterator[Suspect]:
    """Where another contender's array differs most, if by more than `least`."""
    if other is not None and other.shape == array.shape:
        error, flat = differences.farthest(array, other, scale)
        if error > least:
            yield at(flat, array.shape)


def is_linear(graph: Graph, axis: Axis) -> bool:
    """Whether one linear map, with a bias, gives the outputs at every position along the axis."""
    for node in graph.nodes:
        record, cut = OPERATORS[node.op], [tensor.name in axis.thread for tensor in node.inputs]
        floats = all(t.is_float for t in (*node.inputs, *node.outputs) if t.name in axis.thread)
        linear = (record.moves or record.linear(node)) and not (record.multiplies and all(cut[:2]))
        if any(cut) and not (floats and linear):
            return False
    return True


def mapped(graph: Graph, arrays: Arrays, axis: Axis, given: Arrays) -> list[tuple[np.ndarray, np.ndarray]]:
    """For a linear axis: what each output gains from one position's `given` inputs, and its bias."""
    inputs = {}
    for tensor in graph.inputs:
        along = axis.thread.get(tensor.name)
        if along is None:
            inputs[tensor.name] = arrays[tensor.name]
        else:
            zero = np.zeros(sampling.shape_at_one(tensor, axis))
            inputs[tensor.name] = np.concatenate([given.get(tensor.name, zero), zero], along)
    outputs = zip(graph.outputs, evaluate(graph, inputs), strict=True)
    halves = (np.split(array, 2, axis.thread[tensor.name]) for tensor, array in outputs)
    return [(both - bias, bias) for both, bias in halves]


def weights(seed: int, shape: Sequence[int]) -> np.ndarray:
    """None is near zero, so every value counts, and they differ, so equal faults do not cancel."""
    drawn = values.draw(seed, "projection", shape, "float32", (-0.5, 0.5))
    return drawn + np.copysign(np.float32(0.75), drawn)


class Projection:
    """The outputs' weighted sums along a linear axis, which cost the reference two positions of it."""

    def __init__(self, graph: Graph, arrays: Arrays, axis: Axis, seed: int) -> None:
        self.weights = widened(weights(seed, (axis.length,)))
        self.along = [axis.thread[tensor.name] for tensor in graph.outputs]
        cut = (tensor.name for tensor in graph.inputs if tensor.name in axis.thread)
        sums = {name: self._summed(arrays[name], axis.thread[name]) for name in cut}
        self.expected = [gain + self.weights.sum() * bias for gain, bias in mapped(graph, arrays, axis, sums)]

    def suspects(self, index: int, array: np.ndarray, least: float) -> Iterator[Suspect]:
        """The line of output `index` whose sum is furthest off, if by more than `least`."""
        misses = np.abs(self._summed(array, self.along[index]) - self.expected[index])
        if misses.max() > least:
            yield {a: i for a, i in at(int(misses.argmax()), misses.shape).items() if a != self.along[index]}

    def _summed(self, array: np.ndarray, axis: int) -> np.ndarray:
        total = sum(np.tensordot(self.weights[span], part, 1) for span, part in _chunks(array, axis))
        return np.expand_dims(total, axis)


def slopes_along(array: np.ndarray, direction: np.ndarray, axis: int) -> np.ndarray:
    """For each position along the axis, its product with a direction that has one such position."""
    flat = widened(direction).ravel()
    return np.concatenate([part.reshape(len(part), -1) @ flat for _, part in _chunks(array, axis)])


def _chunks(array: np.ndarray, axis: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Runs of positions along the axis, in float64 and with that axis first."""
    turned = np.moveaxis(array, axis, 0)
    step = math.ceil(CHUNK * len(turned) / array.size)
    for start in range(0, len(turned), step):
        yield slice(start, start + step), widened(turned[start : start + step])
