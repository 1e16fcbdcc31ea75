"""A recurrent layer, built from a framework's own calls in the same way on every backend.

The input's projection is one product, taken before the loop. No step is masked: every sequence runs to the
end, and then its padding is zeroed and its final state is picked out.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Callable, Sequence, Tuple

from mlbench.worker.entries import Table
from mlbench.worker.graph import Node
from mlbench.worker.runtime import Function

__all__ = [
    "OPERATORS",
    "Calls",
    "Kernel",
    "Layer",
    "Pair",
    "Scan",
    "by_direction",
    "directions",
    "operator",
    "reversible",
    "sequence_mean",
    "stepped",
    "table",
]

OPERATORS = ("recurrent", "masked_recurrent")
# In the order that cuDNN, PyTorch and Paddle share: input, forget, cell, output; reset, update, new.
GATES = {"rnn": 1, "rnn_relu": 1, "lstm": 4, "gru": 3}

Pair = Tuple[Any, Any]
# (step, state, sequence) -> (each step's state[0], stacked; the last state), where state = step(state, item).
Scan = Callable[[Function, Tuple[Any, ...], Any], Pair]
# (x, (w, r, input bias, hidden bias), h) -> (sequence, last h): one direction, forwards, with no lengths.
OneWay = Callable[[Any, Sequence[Any], Any], Pair]
# (x, w, r, b, h0, lengths or None) -> (sequence, final state): the whole operator.
Kernel = Callable[[Any, Any, Any, Any, Any, Any], Pair]


@dataclass(frozen=True)
class Layer:
    cell: str
    direction: str
    dtype: str
    steps: int
    batch: int
    width: int
    directions: int
    gates: int
    hidden: int
    # Whether it takes h0, and whether it takes lengths.
    initial: bool
    masked: bool
    # The job's `rnn_impl`. None in a graph that belongs to no job.
    impl: str | None

    @classmethod
    def of(cls, node: Node) -> Layer:
        steps, batch, width = node.inputs[0].shape
        directions, gates, hidden, _ = node.inputs[1].shape
        masked = node.op == "masked_recurrent"
        initial = len(node.inputs) > 4 + masked
        sizes = (steps, batch, width, directions, gates, hidden)
        kind = (node.args["cell"], node.args["direction"], node.inputs[0].dtype)
        return cls(*kind, *sizes, initial, masked, node.args.get("rnn_impl"))


@dataclass(frozen=True)
class Calls:
    """A framework's own functions. Its tensors must also have +, -, *, / and <."""

    sigmoid: Function
    tanh: Function
    relu: Function
    # (c, a, b) -> c + a @ b, for matrices
    addmm: Function
    # (matrix)
    transpose: Function
    # (x, shape)
    reshape: Function
    # (matrix, count) -> equal groups of columns
    split: Function
    # (tensors, axis)
    concat: Function
    # (tensors), (x), (x), (x) and (x, indices), all along the first axis
    stack: Function
    unstack: Function
    flip: Function
    sum: Function
    take: Function
    # (shape, like), (count, like) and (x, like), in the dtype and on the device of `like`
    zeros: Function
    arange: Function
    cast: Function


def table(calls: Calls, choose: Callable[[Layer], Kernel]) -> Table:
    """A runtime's entries for the recurrent operators. `choose` gives the kernel for a layer."""

    def recurrent(node: Node) -> Function:
        layer = Layer.of(node)
        return operator(layer, calls, choose(layer))

    return {**dict.fromkeys(OPERATORS, recurrent), "sequence_mean": lambda node: sequence_mean(node, calls)}


def operator(layer: Layer, calls: Calls, kernel: Kernel) -> Function:
    """The node's callable: `kernel`, with defaults for h0 and lengths."""
    initial, masked, shape = layer.initial, layer.masked, (layer.directions, layer.batch, layer.hidden)

    def recurrent(x: Any, w: Any, r: Any, b: Any, *rest: Any) -> Pair:
        h0 = rest[0] if initial else calls.zeros(shape, x)
        return kernel(x, w, r, b, h0, _at_least_one(calls, rest[-1]) if masked else None)

    return recurrent


def sequence_mean(node: Node, calls: Calls) -> Function:
    steps, batch, _ = node.inputs[0].shape

    def mean(x: Any, lengths: Any) -> Any:
        lengths = _at_least_one(calls, lengths)
        shares = calls.cast(_times(calls, steps, lengths) < lengths, x) / calls.cast(lengths, x)
        return calls.sum(x * calls.reshape(shares, (steps, batch, 1)))

    return mean


def _at_least_one(calls: Calls, lengths: Any) -> Any:
    """A length of 0 counts as 1: the fused kernels refuse an empty sequence, or disagree about it."""
    return lengths + calls.cast(lengths < 1, lengths)


def stepped(layer: Layer, calls: Calls, scan: Scan | None = None) -> Kernel:
    """The layer from the framework's plain operators: in its loop `scan`, or else unrolled."""
    cell, loop = _cell(layer, calls), scan or _unrolled(calls)
    steps, batch, gru, lstm = layer.steps, layer.batch, layer.cell == "gru", layer.cell == "lstm"

    def one_way(x: Any, weights: Sequence[Any], h: Any) -> Pair:
        w, r, input_bias, hidden_bias = weights
        # A GRU's reset gate scales the hidden bias too, so that one stays inside the loop.
        bias = input_bias if gru else input_bias + hidden_bias
        seen = calls.addmm(bias, calls.reshape(x, (steps * batch, layer.width)), calls.transpose(w))
        state = (h, calls.zeros((batch, layer.hidden), x)) if lstm else (h,)
        step = cell(calls.transpose(r), hidden_bias)
        y, state = loop(step, state, calls.reshape(seen, (steps, batch, layer.gates * layer.hidden)))
        return y, state[0]

    return by_direction(layer, calls, one_way)


def _cell(layer: Layer, calls: Calls) -> Function:
    """A function that takes the recurrent weights and bias, and returns the step function."""
    sigmoid, tanh, addmm, split = calls.sigmoid, calls.tanh, calls.addmm, calls.split
    activation = calls.relu if layer.cell == "rnn_relu" else tanh

    def rnn(r: Any, bias: Any) -> Function:
        return lambda state, seen: (activation(addmm(seen, state[0], r)),)

    def lstm(r: Any, bias: Any) -> Function:
        def step(state: Pair, seen: Any) -> Pair:
            i, f, g, o = split(addmm(seen, state[0], r), 4)
            c = sigmoid(f) * state[1] + sigmoid(i) * tanh(g)
            return sigmoid(o) * tanh(c), c

        return step

    def gru(r: Any, bias: Any) -> Function:
        def step(state: tuple[Any], seen: Any) -> tuple[Any]:
            seen_reset, seen_update, seen_new = split(seen, 3)
            held_reset, held_update, held_new = split(addmm(bias, state[0], r), 3)
            new = tanh(seen_new + sigmoid(seen_reset + held_reset) * held_new)
            return (new + sigmoid(seen_update + held_update) * (state[0] - new),)

        return step

    return {"lstm": lstm, "gru": gru}.get(layer.cell, rnn)


def _unrolled(calls: Calls) -> Scan:
    def scan(step: Function, state: tuple[Any, ...], sequence: Any) -> Pair:
        outputs = []
        for item in calls.unstack(sequence):
            state = step(state, item)
            outputs.append(state[0])
        return calls.stack(outputs), state

    return scan


def by_direction(layer: Layer, calls: Calls, one_way: OneWay) -> Kernel:
    """The whole operator from a forward-only kernel that takes no lengths."""
    backwards = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}[layer.direction]

    def kernel(x: Any, w: Any, r: Any, b: Any, h0: Any, lengths: Any) -> Pair:
        flip = flipping(layer, calls, lengths) if backwards[-1] else None
        starts = _parts(calls, h0, layer.directions, (layer.batch, layer.hidden))
        sequences, finals = [], []
        for backward, weights, h in zip(backwards, directions(layer, calls, w, r, b), starts):
            y, h = one_way(flip(x) if flip and backward else x, weights, h)
            if lengths is not None:
                last = (lengths - 1) * layer.batch + calls.arange(layer.batch, lengths)
                h = calls.take(calls.reshape(y, (layer.steps * layer.batch, layer.hidden)), last)
            sequences.append(flip(y) if flip and backward else y)
            finals.append(h)
        y = calls.concat(sequences, 2) if len(sequences) > 1 else sequences[0]
        if lengths is not None:
            live = calls.cast(_times(calls, layer.steps, lengths) < lengths, y)
            y = y * calls.reshape(live, (layer.steps, layer.batch, 1))
        return y, calls.stack(finals)

    return kernel


def reversible(layer: Layer, calls: Calls, kernel: Kernel) -> Kernel:
    """The whole operator from a kernel that runs forwards or both ways, but not backwards alone."""

    def reverse(x: Any, w: Any, r: Any, b: Any, h0: Any, lengths: Any) -> Pair:
        flip = flipping(layer, calls, lengths)
        y, final = kernel(flip(x), w, r, b, h0, lengths)
        return flip(y), final

    return reverse if layer.direction == "reverse" else kernel


def directions(layer: Layer, calls: Calls, w: Any, r: Any, b: Any) -> list[tuple[Any, ...]]:
    """For each direction: w and r as matrices with a row for each gate's unit, and the two biases."""
    count, units = layer.directions, layer.gates * layer.hidden
    ws, rs = _parts(calls, w, count, (units, layer.width)), _parts(calls, r, count, (units, layer.hidden))
    biases = _parts(calls, b, 2 * count, (units,))
    return [(ws[d], rs[d], biases[2 * d], biases[2 * d + 1]) for d in range(count)]


def _parts(calls: Calls, x: Any, count: int, shape: tuple[int, ...]) -> Sequence[Any]:
    # Unstacking one part would copy it, or its gradient, where a reshape does not.
    return [calls.reshape(x, shape)] if count == 1 else calls.unstack(calls.reshape(x, (count, *shape)))


def flipping(layer: Layer, calls: Calls, lengths: Any) -> Function:
    """A function that reverses each sequence within its length. Padding stays padding."""
    if lengths is None:
        return calls.flip
    steps, batch = layer.steps, layer.batch
    source = lengths - 1 - _times(calls, steps, lengths)
    source = source + calls.cast(source < 0, lengths) * steps
    rows = calls.reshape(source * batch + calls.arange(batch, lengths), (steps * batch,))
    return lambda x: calls.reshape(
        calls.take(calls.reshape(x, (steps * batch, -1)), rows), (steps, batch, -1)
    )


def _times(calls: Calls, steps: int, like: Any) -> Any:
    return calls.reshape(calls.arange(steps, like), (steps, 1))
