"""What mlbench knows about one operator."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mlbench.errors import Invalid
from mlbench.graphs.operators.arguments import Argument, read_all, spelt
from mlbench.worker import Node, Tensor

Shape = tuple[int, ...]
# The outputs' shapes, and those arguments whose final form depends on the inputs' shapes.
Fit = tuple[list[Shape], dict[str, Any]]

ITEM_BYTES = {"float16": 2, "bfloat16": 2, "float32": 4, "float64": 8, "int32": 4, "int64": 8}


@dataclass(frozen=True)
class Lane:
    """An axis along which an operator's work falls into independent parts, so that a check can sample it."""

    # The axis in each input; None for an input that every part needs whole.
    inputs: tuple[int | None, ...]
    # The axis in the outputs; None where the parts are added up.
    output: int | None


@dataclass(frozen=True)
class Operator:
    name: str
    # "b?" may be left out, and "x..." stands for one or more.
    inputs: tuple[str, ...]
    # fit(*shapes, **arguments) raises Invalid where they do not go together.
    fit: Callable[..., Fit]
    # reference(*arrays, **node.args) in float64. It takes sizes from the arrays, which may be samples.
    reference: Callable[..., Any]
    arguments: Mapping[str, Argument] = field(default_factory=dict)
    # A multiply-add counts as two.
    flops: Callable[[Node], int] = lambda node: 0
    # The backward pass's FLOPs, as a multiple of the forward pass's.
    backward: int = 1
    lanes: Callable[[Node], Iterable[Lane]] = lambda node: ()
    # Set where the last input holds indices: how many things they choose from.
    index_limit: Callable[[Node], int] | None = None
    # The outputs' dtypes, from that of the data and the arguments.
    dtypes: Callable[[str, Mapping[str, Any]], tuple[str, ...]] | None = None
    # It only moves values about, so it takes integers too.
    moves: bool = False
    # It reads no more of its first input than it writes.
    picks: bool = False
    # Whether a framework may answer with a view of the input.
    views: Callable[[Node], bool] = lambda node: False
    # Whether its slope jumps at zero or at a tie.
    kinked: Callable[[Node], bool] = lambda node: False

    @property
    def variadic(self) -> bool:
        return self.inputs[0].endswith("...")

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(name.rstrip("?.") for name in self.inputs)

    @property
    def required_inputs(self) -> int:
        """How many come before the first optional one. `fit` asks for any that follow it."""
        return next((i for i, name in enumerate(self.inputs) if name.endswith("?")), len(self.inputs))

    @functools.cached_property
    def signature(self) -> str:
        parts = (", ".join(self.inputs), spelt(self.arguments))
        return f"{self.name}({'; '.join(filter(None, parts))})"

    def read(self, written: Mapping[str, Any]) -> dict[str, Any]:
        return read_all(self.arguments, written, self.name, self.signature)

    def reads(self, node: Node) -> list[int]:
        """The bytes that it must read of each input."""
        sizes = [nbytes(tensor) for tensor in node.inputs]
        if self.picks:
            sizes[0] = min(sizes[0], nbytes(node.outputs[0]))
        return sizes


def size(tensor: Tensor) -> int:
    return math.prod(tensor.shape)


def nbytes(tensor: Tensor) -> int:
    return size(tensor) * ITEM_BYTES[tensor.dtype]


def per_input(flops: int) -> Callable[[Node], int]:
    """So many FLOPs for each value of the first input."""
    return lambda node: flops * size(node.inputs[0])


def same_shape(x: Shape, **_: Any) -> Fit:
    return [x], {}


def need(condition: bool, problem: str, key: str = "inputs") -> None:
    if not condition:
        raise Invalid(key, problem)


def need_rank(name: str, shape: Shape, least: int) -> None:
    need(len(shape) >= least, f"{name} has the shape {list(shape)}, but needs {least} or more axes")


def broadcast(x: Shape, y: Shape, what: str) -> Shape:
    rank = max(len(x), len(y))
    pairs = list(zip((1,) * (rank - len(x)) + x, (1,) * (rank - len(y)) + y, strict=True))
    need(all(a == b or 1 in (a, b) for a, b in pairs), f"{what} {list(x)} and {list(y)} do not broadcast")
    return tuple(map(max, pairs))


def broadcast_lanes(node: Node, but_last: int = 0) -> list[Lane]:
    """The output's axes, each with the inputs that are not broadcast along it."""
    shape = node.outputs[0].shape

    def own(tensor: Tensor, axis: int) -> int | None:
        mine = axis - len(shape) + len(tensor.shape)
        return mine if mine >= 0 and tensor.shape[mine] == shape[axis] else None

    return [Lane(tuple(own(t, axis) for t in node.inputs), axis) for axis in range(len(shape) - but_last)]


def lanes_except(node: Node, busy: int | Sequence[int]) -> list[Lane]:
    """Every axis but the busy ones, for an operator whose inputs and outputs all have the same axes."""
    free = np.delete(np.arange(len(node.inputs[0].shape)), np.array(busy, int)).tolist()
    return [Lane((axis,) * len(node.inputs), axis) for axis in free]
