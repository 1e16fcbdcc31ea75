"""One recurrent layer over whole sequences, and their pooling."""

import functools

import numpy as np

from mlbench.graphs.operators.arguments import choice, required_choice
from mlbench.graphs.operators.record import Lane, Operator, per_input
from mlbench.graphs.operators.shapes import Fit, Shape, need, need_axes, need_shape
from mlbench.worker import Node
from mlbench.worker.recurrence import GATES, Layer

State = tuple[np.ndarray, np.ndarray]


def _fit(
    x: Shape, w: Shape, r: Shape, b: Shape, h0: Shape | None = None, *, cell: str, direction: str
) -> Fit:
    need_axes("x", x, "steps, batch, width")
    need_axes("w", w, "directions, gates, hidden, width")
    (steps, batch, width), hidden = x, w[2]
    directions, gates = 2 if direction == "bidirectional" else 1, GATES[cell]
    wanted = (
        ("w", w, (directions, gates, hidden, width), "directions, gates, hidden, width"),
        ("r", r, (directions, gates, hidden, hidden), "directions, gates, hidden, hidden"),
        ("b", b, (directions, 2, gates, hidden), "directions, 2, gates, hidden"),
        ("h0", h0, (directions, batch, hidden), "directions, batch, hidden"),
    )
    for name, shape, right, axes in wanted:
        wish = f"a {direction} {cell} needs {list(right)}: {axes}"
        need(shape in (None, right), f"{name} has the shape {list(shape or ())}, but {wish}")
    return [(steps, batch, directions * hidden), (directions, batch, hidden)], {}


def _fit_masked(*shapes: Shape, cell: str, direction: str) -> Fit:
    *others, lengths = shapes
    need(len(others) >= 4, "is missing; without lengths, use the operator recurrent", "inputs.lengths")
    fit = _fit(*others, cell=cell, direction=direction)
    batch = others[0][1]
    need(lengths == (batch,), f"lengths, the last input, must have the shape [{batch}], not {list(lengths)}")
    return fit


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(x / 2)) / 2


def _step(cell: str, seen: np.ndarray, held: np.ndarray, h: np.ndarray, c: np.ndarray) -> State:
    """`seen` is W x + b[0] and `held` is R h + b[1], each with the gates on its first axis."""
    if cell == "lstm":
        i, f, g, o = seen + held
        c = _sigmoid(f) * c + _sigmoid(i) * np.tanh(g)
        return _sigmoid(o) * np.tanh(c), c
    if cell == "gru":
        reset, keep = _sigmoid(seen[:2] + held[:2])
        return (1 - keep) * np.tanh(seen[2] + reset * held[2]) + keep * h, c
    (total,) = seen + held
    return np.tanh(total) if cell == "rnn" else np.maximum(total, 0), c


def _affine(x: np.ndarray, w: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.moveaxis(np.tensordot(x, w, (-1, -1)) + b, -2, 0)


def _masked(*arrays: np.ndarray, cell: str, direction: str) -> State:
    """Steps beyond a sequence's length leave its state unchanged, in either direction."""
    x, w, r, b, *h0, lengths = arrays
    steps, batch, _ = x.shape
    directions, _, hidden, _ = w.shape
    y = np.zeros((steps, batch, directions, hidden))
    final = np.array(h0[0]) if h0 else np.zeros((directions, batch, hidden))
    for d in range(directions):
        seen = _affine(x, w[d], b[d, 0])
        h, c = final[d], np.zeros((batch, hidden))
        for t in reversed(range(steps)) if d or direction == "reverse" else range(steps):
            live = (t < np.maximum(lengths, 1))[:, None]
            h, c = np.where(live, _step(cell, seen[:, t], _affine(h, r[d], b[d, 1]), h, c), (h, c))
            y[t, :, d] = np.where(live, h, 0)
        final[d] = h
    return y.reshape(steps, batch, -1), final


def _unmasked(x: np.ndarray, *others: np.ndarray, cell: str, direction: str) -> State:
    return _masked(x, *others, np.full(x.shape[1], len(x)), cell=cell, direction=direction)


def _flops(node: Node) -> int:
    """The two products, over every step: padding counts, since most kernels compute it."""
    layer = Layer.of(node)
    weights = layer.directions * layer.gates * layer.hidden * (layer.width + layer.hidden)
    return 2 * layer.steps * layer.batch * weights


def _lanes(node: Node) -> list[Lane]:
    layer = Layer.of(node)
    return [Lane((1, None, None, None, *[1] * layer.initial, *[0] * layer.masked), 1)]


def _fit_mean(x: Shape, lengths: Shape) -> Fit:
    need_axes("x", x, "steps, batch, width")
    need_shape("lengths", lengths, x[1:2])
    return [x[1:]], {}


def _mean(x: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.array([x[: max(length, 1), row].mean(0) for row, length in enumerate(lengths)])


def _length_limit(node: Node) -> int:
    return node.inputs[0].shape[0] + 1


_layer = functools.partial(
    Operator,
    arguments={"cell": required_choice(*GATES), "direction": choice("forward", "reverse", "bidirectional")},
    flops=_flops,
    lanes=_lanes,
    kinked=lambda node: node.args["cell"] == "rnn_relu",
    weights=("w", "r", "b"),
)
_INPUTS = ("x", "w", "r", "b", "h0?")

OPERATORS = (
    _layer(
        "recurrent",
        _INPUTS,
        _fit,
        _unmasked,
        summary="One [recurrent layer](recurrent.md#the-operators). "
        "It has two outputs: the sequence and the final state.",
    ),
    _layer(
        "masked_recurrent",
        (*_INPUTS, "lengths"),
        _fit_masked,
        _masked,
        index_limit=_length_limit,
        summary="`recurrent`, for sequences of different lengths.",
    ),
    Operator(
        "sequence_mean",
        ("x", "lengths"),
        _fit_mean,
        _mean,
        flops=per_input(1),
        lanes=lambda node: [Lane((1, 0), 0), Lane((2, None), 1)],
        index_limit=_length_limit,
        summary="Each sequence's mean over its own length. `x` is [steps, batch, width].",
    ),
)
