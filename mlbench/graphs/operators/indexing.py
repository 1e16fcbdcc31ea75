"""Operators that take or give indices."""

from collections.abc import Iterator

import numpy as np

from mlbench.graphs.operators.arguments import Argument, count, whole
from mlbench.graphs.operators.record import Lane, Operator, always, lanes_except, per_input
from mlbench.graphs.operators.shapes import Fit, Shape, need, need_axes, need_rank, one_axis
from mlbench.worker import Node


def _fit_gather(x: Shape, index: Shape, *, axis: int) -> Fit:
    need_rank("index", index, 1)
    axis = one_axis(axis, len(x))
    return [(*x[:axis], *index, *x[axis + 1 :])], {"axis": axis}


def _gather_lanes(node: Node) -> Iterator[Lane]:
    x, index = (len(tensor.shape) for tensor in node.inputs)
    chosen = node.args.get("axis", 0)
    yield from (Lane((axis, None), axis) for axis in range(chosen))
    yield from (Lane((None, axis), chosen + axis) for axis in range(index))
    yield from (Lane((axis, None), axis + index - 1) for axis in range(chosen + 1, x))


def _fit_embedding(table: Shape, index: Shape) -> Fit:
    need_axes("table", table, "rows, width")
    need_rank("index", index, 1)
    return [(*index, table[1])], {}


def _fit_one_hot(index: Shape, *, depth: int) -> Fit:
    need_rank("index", index, 1)
    return [(*index, depth)], {}


def _fit_topk(x: Shape, *, k: int) -> Fit:
    need_rank("x", x, 1)
    need(k <= x[-1], f"{k} is more than the {x[-1]} values along the last axis of x {list(x)}", "args.k")
    return [(*x[:-1], k)] * 2, {}


def _topk(x: np.ndarray, *, k: int, indices: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """`indices` is a contender's own choice among ties."""
    if indices is None:
        indices = np.argsort(-x, axis=-1, kind="stable")[..., :k]
    return np.take_along_axis(x, indices, -1), indices


OPERATORS = (
    Operator(
        "gather",
        ("x", "index"),
        _fit_gather,
        np.take,
        {"axis": Argument(whole(), 0)},
        lanes=_gather_lanes,
        index_limit=lambda node: node.inputs[0].shape[node.args["axis"]],
        moves=True,
        picks=True,
        summary="The slices of `x` along `axis` that `index` names, as `np.take`.",
    ),
    Operator(
        "embedding",
        ("table", "index"),
        _fit_embedding,
        lambda table, index: table[index],
        lanes=_gather_lanes,
        index_limit=lambda node: node.inputs[0].shape[0],
        picks=True,
        linear=always,
        weights=("table",),
        summary="The rows of `table` that `index` names. `table` is [rows, width].",
    ),
    Operator(
        "one_hot",
        ("index",),
        _fit_one_hot,
        lambda index, depth: (index[..., None] == np.arange(depth)).astype(np.float64),
        {"depth": count()},
        lanes=lanes_except([]),
        index_limit=lambda node: node.args["depth"],
        summary="One-hot vectors along a new last axis of size `depth`, in the case's `dtype`.",
    ),
    Operator(
        "topk",
        ("x",),
        _fit_topk,
        _topk,
        {"k": count()},
        flops=per_input(1),
        lanes=lanes_except([-1]),
        dtypes=lambda data, args: (data, "int32"),
        kinked=always,
        summary="Two outputs: the `k` largest values along the last axis, largest first, and their indices.",
    ),
)
