"""Matrix products."""

from collections.abc import Iterator

import numpy as np

from mlbench.graphs.operators.arguments import Argument, flag, positive
from mlbench.graphs.operators.record import Lane, Operator, always, broadcast_lanes, size
from mlbench.graphs.operators.reductions import softmax
from mlbench.graphs.operators.shapes import Fit, Shape, broadcast, need, need_rank, need_shape
from mlbench.worker import Node


def _fit_matmul(x: Shape, y: Shape, *, transpose_x: bool, transpose_y: bool) -> Fit:
    need_rank("x", x, 2)
    need_rank("y", y, 2)
    rows, inner = (x[-1], x[-2]) if transpose_x else x[-2:]
    other, columns = (y[-1], y[-2]) if transpose_y else y[-2:]
    need(
        inner == other,
        f"x {list(x)} and y {list(y)} do not fit: a {rows} x {inner} matrix cannot multiply "
        f"a {other} x {columns} one",
    )
    return [(*broadcast(x[:-2], y[:-2], "the batch axes"), rows, columns)], {}


def _matmul(x: np.ndarray, y: np.ndarray, *, transpose_x: bool, transpose_y: bool) -> np.ndarray:
    return (x.swapaxes(-1, -2) if transpose_x else x) @ (y.swapaxes(-1, -2) if transpose_y else y)


def _matmul_lanes(node: Node) -> Iterator[Lane]:
    x, y, out = (len(tensor.shape) for tensor in (*node.inputs, *node.outputs))
    rows, x_inner = (x - 1, x - 2) if node.args["transpose_x"] else (x - 2, x - 1)
    y_inner, columns = (y - 1, y - 2) if node.args["transpose_y"] else (y - 2, y - 1)
    yield from broadcast_lanes(node, but_last=2)
    yield Lane((rows, None), out - 2)
    yield Lane((None, columns), out - 1)
    yield Lane((x_inner, y_inner), None)


def _matmul_flops(node: Node) -> int:
    return 2 * size(node.outputs[0]) * node.inputs[0].shape[-2 if node.args["transpose_x"] else -1]


def _fit_fc(x: Shape, w: Shape, b: Shape) -> Fit:
    need_rank("x", x, 2)
    need(len(w) == 2 and w[0] == x[-1], f"w has the shape {list(w)}, but x {list(x)} needs [{x[-1]}, out]")
    need_shape("b", b, w[1:])
    return [(*x[:-1], w[1])], {}


def _fc_lanes(node: Node) -> Iterator[Lane]:
    last = len(node.inputs[0].shape) - 1
    yield from (Lane((axis, None, None), axis) for axis in range(last))
    yield Lane((None, 1, 0), last)
    yield Lane((last, 0, None), None)


def _fit_attention(q: Shape, k: Shape, v: Shape, *, causal: bool, scale: float | None) -> Fit:
    need(
        len(q) == len(k) == 4 and k == v and (q[:2], q[3]) == (k[:2], k[3]),
        f"q {list(q)}, k {list(k)} and v {list(v)} do not fit: q is [batch, heads, queries, depth], "
        "and k and v are [batch, heads, keys, depth]",
    )
    need(
        not causal or q[2] == k[2],
        f"causal attention needs as many queries as keys, but q has {q[2]} and k has {k[2]}",
        "args.causal",
    )
    return [q], {"scale": scale or q[3] ** -0.5}


def _attention(q: np.ndarray, k: np.ndarray, v: np.ndarray, *, causal: bool, scale: float) -> np.ndarray:
    out = np.empty(q.shape)
    # One head at a time, which bounds the memory of the scores.
    for head in np.ndindex(q.shape[:2]):
        scores = q[head] @ k[head].T * scale
        if causal:
            scores[~np.tri(len(scores), dtype=bool)] = -np.inf
        out[head] = softmax(scores, axis=1) @ v[head]
    return out


def _attention_flops(node: Node) -> int:
    """The two products, over the unmasked query-key pairs."""
    batch, heads, queries, depth = node.inputs[0].shape
    pairs = queries * (queries + 1) // 2 if node.args["causal"] else queries * node.inputs[1].shape[2]
    return 4 * batch * heads * pairs * depth


OPERATORS = (
    Operator(
        "matmul",
        ("x", "y"),
        _fit_matmul,
        _matmul,
        {"transpose_x": Argument(flag, False), "transpose_y": Argument(flag, False)},
        flops=_matmul_flops,
        lanes=_matmul_lanes,
        linear=always,
        multiplies=True,
        weights=("y",),
        summary="The matrix product over the last two axes. Any axes before them broadcast.",
    ),
    Operator(
        "fc",
        ("x", "w", "b"),
        _fit_fc,
        lambda x, w, b: x @ w + b,
        flops=lambda node: size(node.outputs[0]) * (2 * node.inputs[1].shape[0] + 1),
        lanes=_fc_lanes,
        linear=always,
        multiplies=True,
        weights=("w", "b"),
        summary="A dense layer, `x @ w + b`. `w` is [in, out].",
    ),
    Operator(
        "attention",
        ("q", "k", "v"),
        _fit_attention,
        _attention,
        {"causal": Argument(flag, False), "scale": Argument(positive, None, "1 / sqrt(depth)")},
        flops=_attention_flops,
        backward=2,
        lanes=lambda node: [Lane((axis, axis, axis), axis) for axis in (0, 1)],
        summary="Scaled dot-product attention. Each input is [batch, heads, time, depth]. "
        "`causal` needs as many queries as keys.",
    ),
)
