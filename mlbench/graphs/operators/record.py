"""What mlbench knows about one operator."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mlbench.graphs.operators.arguments import Argument, WithArguments
from mlbench.graphs.operators.shapes import Fit
from mlbench.worker import Node, Tensor

ITEM_BYTES = {"float16": 2, "bfloat16": 2, "float32": 4, "float64": 8, "int32": 4, "int64": 8}


@dataclass(frozen=True)
class Lane:
    """An axis along which an operator's work is independent, so that a check can sample it."""

    # The axis in each input; None for an input that every part needs whole.
    inputs: tuple[int | None, ...]
    # The axis in the outputs; None where the parts are added up.
    output: int | None


Lanes = Callable[[Node], Iterable[Lane]]


@dataclass(frozen=True)
class Operator(WithArguments):
    name: str
    # "b?" may be left out, and "x..." stands for one or more.
    inputs: tuple[str, ...]
    # fit(*shapes, **arguments) raises Invalid if they are incompatible.
    fit: Callable[..., Fit]
    # reference(*arrays, **node.args) in float64. It takes sizes from the arrays, which may be samples.
    reference: Callable[..., Any]
    arguments: Mapping[str, Argument] = field(default_factory=dict)
    # A multiply-add counts as two.
    flops: Callable[[Node], int] = lambda node: 0
    # The backward pass's FLOPs, as a multiple of the forward pass's. `work` has rules for products.
    backward: int = 1
    lanes: Lanes = lambda node: ()
    # Set where the last input holds indices: their exclusive upper bound.
    index_limit: Callable[[Node], int] | None = None
    # The outputs' dtypes, from that of the data and the arguments.
    dtypes: Callable[[str, Mapping[str, Any]], tuple[str, ...]] | None = None
    # It only moves values, so it accepts integers too.
    moves: bool = False
    # It reads no more of its first input than it writes.
    picks: bool = False
    # Whether a framework may return a view of the input.
    views: Callable[[Node], bool] = lambda node: False
    # Whether it has a kink: its derivative jumps at zero or at a tie.
    kinked: Callable[[Node], bool] = lambda node: False
    # Whether it is linear in its floats, but for a bias, as all that `moves` are. Checks then project it.
    linear: Callable[[Node], bool] = lambda node: False
    # It multiplies its first two inputs, so it is linear in either but not in both at once.
    multiplies: bool = False
    # The inputs that a saved model would hold: see `weights=constant`.
    weights: tuple[str, ...] = ()
    # Arguments that `fit` works into the others, so that a backend that does not know them is right anyway.
    # A node has one only if `fit` gives it back, for a framework that has it too.
    folded: tuple[str, ...] = ()
    # What it computes, and its conventions. `make docs` puts this Markdown in the manual's table.
    summary: str = field(kw_only=True)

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


def size(tensor: Tensor) -> int:
    return math.prod(tensor.shape)


def nbytes(tensor: Tensor) -> int:
    return size(tensor) * ITEM_BYTES[tensor.dtype]


def per_input(flops: int) -> Callable[[Node], int]:
    """`flops` for each value of the first input."""
    return lambda node: flops * size(node.inputs[0])


def always(node: Node) -> bool:
    return True


def broadcast_lanes(node: Node, but_last: int = 0) -> list[Lane]:
    """The output's axes, each with the inputs that are not broadcast along it."""
    shape = node.outputs[0].shape

    def own(tensor: Tensor, axis: int) -> int | None:
        mine = axis - len(shape) + len(tensor.shape)
        return mine if mine >= 0 and tensor.shape[mine] == shape[axis] else None

    return [Lane(tuple(own(t, axis) for t in node.inputs), axis) for axis in range(len(shape) - but_last)]


def lanes_except(busy: Sequence[int] | str) -> Lanes:
    """Every axis but `busy`, which may name an argument. Inputs and outputs must have the same axes."""

    def lanes(node: Node) -> list[Lane]:
        axes = np.array(node.args[busy] if isinstance(busy, str) else busy, int)
        free = np.delete(np.arange(len(node.inputs[0].shape)), axes).tolist()
        return [Lane((axis,) * len(node.inputs), axis) for axis in free]

    return lanes


def remaining_lanes(node: Node) -> list[Lane]:
    """The axes that remain when those in the `axis` argument are removed."""
    free = [axis for axis in range(len(node.inputs[0].shape)) if axis not in node.args["axis"]]
    return [Lane((axis,), axis if node.args.get("keepdims") else place) for place, axis in enumerate(free)]
