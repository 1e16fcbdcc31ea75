"""Operators that move values and compute nothing."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mlbench.graphs.operators.arguments import Argument, whole, wholes
from mlbench.graphs.operators.record import Lane, Lanes, Operator, always, lanes_except, remaining_lanes
from mlbench.graphs.operators.shapes import Fit, Shape, many_axes, need, one_axis
from mlbench.worker import Node

Numbers = tuple[int, ...]

# Each part of a split is a tensor of the graph.
MOST_PARTS = 10_000


def _with(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _fit_concat(*shapes: Shape, axis: int) -> Fit:
    first = shapes[0]
    axis = one_axis(axis, len(first))
    for shape in shapes:
        need(
            len(shape) == len(first) and _with(shape, axis, 0) == _with(first, axis, 0),
            f"the shapes {list(first)} and {list(shape)} may differ only along axis {axis}",
        )
    return [_with(first, axis, sum(shape[axis] for shape in shapes))], {"axis": axis}


def _fit_stack(*shapes: Shape, axis: int) -> Fit:
    first = shapes[0]
    for shape in shapes:
        need(shape == first, f"the shapes {list(first)} and {list(shape)} must be the same")
    axis = one_axis(axis, len(first) + 1)
    return [(*first[:axis], len(shapes), *first[axis:])], {"axis": axis}


def _stack_lanes(node: Node) -> list[Lane]:
    axes = range(len(node.inputs[0].shape))
    return [Lane((axis,) * len(node.inputs), axis + (axis >= node.args["axis"])) for axis in axes]


def _sizes(value: Any) -> int | Numbers:
    return wholes(1)(value) if isinstance(value, list | tuple) else whole(1)(value)


def _fit_split(x: Shape, *, sizes: int | Numbers, axis: int) -> Fit:
    axis = one_axis(axis, len(x))
    values = f"the {x[axis]} values along axis {axis} of x {list(x)}"
    if isinstance(sizes, int):
        need(
            sizes <= MOST_PARTS,
            f"{sizes:,} parts are over the limit of {MOST_PARTS:,}; use fewer",
            "args.sizes",
        )
        need(x[axis] % sizes == 0, f"{values} do not make {sizes} equal parts", "args.sizes")
        sizes = (x[axis] // sizes,) * sizes
    need(sum(sizes) == x[axis], f"{list(sizes)} does not add up to {values}", "args.sizes")
    return [_with(x, axis, length) for length in sizes], {"sizes": sizes, "axis": axis}


def _split(x: np.ndarray, *, sizes: Numbers, axis: int) -> list[np.ndarray]:
    return np.split(x, np.cumsum(sizes)[:-1], axis)


def _axes_for(x: Shape, axes: Numbers | None, **lists: Numbers) -> Numbers:
    """The axes that `lists` have one entry each for: by default the leading ones."""
    axes = tuple(range(max(map(len, lists.values())))) if axes is None else axes
    need(bool(axes), "name at least one axis", "args.axes")
    for key, numbers in lists.items():
        problem = f"{list(numbers)} needs one entry for each of the axes {list(axes)}"
        need(len(numbers) == len(axes), problem, f"args.{key}")
    return many_axes(axes, len(x), "axes")


def _fit_slice(x: Shape, *, axes: Numbers | None, starts: Numbers, ends: Numbers) -> Fit:
    axes = _axes_for(x, axes, starts=starts, ends=ends)
    shape, spans = x, []
    for axis, start, end in zip(axes, starts, ends, strict=True):
        span = range(x[axis])[start:end]
        need(
            len(span) > 0,
            f"{start}:{end} takes nothing from axis {axis} of x {list(x)}; a slice needs at least one value",
            "args.ends",
        )
        shape = _with(shape, axis, len(span))
        spans.append((span.start, span.stop))
    starts, ends = zip(*spans, strict=True)
    return [shape], {"axes": axes, "starts": starts, "ends": ends}


def _slice(x: np.ndarray, *, axes: Numbers, starts: Numbers, ends: Numbers) -> np.ndarray:
    spans = dict(zip(axes, map(slice, starts, ends), strict=True))
    return x[tuple(spans.get(axis, slice(None)) for axis in range(x.ndim))]


def _fit_pad(x: Shape, *, axes: Numbers | None, before: Numbers, after: Numbers) -> Fit:
    axes = _axes_for(x, axes, before=before, after=after)
    for axis, *added in zip(axes, before, after, strict=True):
        x = _with(x, axis, x[axis] + sum(added))
    return [x], {"axes": axes}


def _pad(x: np.ndarray, *, axes: Numbers, before: Numbers, after: Numbers) -> np.ndarray:
    widths = np.zeros((x.ndim, 2), int)
    widths[list(axes)] = np.transpose([before, after])
    return np.pad(x, widths)


def _fit_transpose(x: Shape, *, perm: Numbers | None) -> Fit:
    perm = tuple(reversed(range(len(x)))) if perm is None else perm
    need(len(perm) == len(x), f"{list(perm)} must name each axis of x {list(x)} once", "args.perm")
    perm = many_axes(perm, len(x), "perm")
    return [tuple(x[axis] for axis in perm)], {"perm": perm}


def _fit_reshape(x: Shape, *, shape: Numbers) -> Fit:
    need(
        0 not in shape and shape.count(-1) < 2,
        f"{list(shape)} is not a valid shape; sizes must be 1 or more, and at most one may be -1",
        "args.shape",
    )
    count = math.prod(x)
    found = tuple(count // -math.prod(shape) if length == -1 else length for length in shape)
    problem = f"{list(shape)} cannot hold the {count} values of x {list(x)}"
    need(math.prod(found) == count, problem, "args.shape")
    return [found], {"shape": found}


def _fit_squeeze(x: Shape, *, axis: Numbers | None) -> Fit:
    axes = many_axes(axis, len(x)) if axis else [i for i, length in enumerate(x) if length == 1]
    for i in axes:
        need(x[i] == 1, f"axis {i} of x {list(x)} is not of size 1, so it cannot be removed", "args.axis")
    return [tuple(length for i, length in enumerate(x) if i not in axes)], {"axis": tuple(sorted(axes))}


def _fit_expand(x: Shape, *, repeats: Numbers) -> Fit:
    problem = f"{list(repeats)} has more entries than x {list(x)} has axes"
    need(len(repeats) <= len(x), problem, "args.repeats")
    repeats = (1,) * (len(x) - len(repeats)) + repeats
    return [tuple(length * times for length, times in zip(x, repeats, strict=True))], {"repeats": repeats}


def _joining(
    name: str, fit: Callable[..., Fit], join: Callable[..., np.ndarray], lanes: Lanes, summary: str
) -> Operator:
    return Operator(
        name,
        ("x...",),
        fit,
        lambda *parts, axis: join(parts, axis),
        _AXIS,
        lanes=lanes,
        moves=True,
        views=lambda node: len(node.inputs) == 1,
        summary=summary,
    )


def _moving(name: str, fit: Callable[..., Fit], reference: Any, arguments: Any, **more: Any) -> Operator:
    return Operator(name, ("x",), fit, reference, arguments, moves=True, **more)


_view = functools.partial(_moving, views=always)
_AXIS = {"axis": Argument(whole(), 0)}
_AXES = Argument(wholes(), None, "the leading axes")
_SPANS = {"axes": _AXES, "starts": Argument(wholes()), "ends": Argument(wholes())}
_MARGINS = {"axes": _AXES, "before": Argument(wholes(0)), "after": Argument(wholes(0))}

OPERATORS = (
    _joining(
        "concat",
        _fit_concat,
        np.concatenate,
        lanes_except("axis"),
        "The inputs, joined along an axis that they have.",
    ),
    _joining("stack", _fit_stack, np.stack, _stack_lanes, "The inputs, joined along a new axis."),
    _view(
        "split",
        _fit_split,
        _split,
        {"sizes": Argument(_sizes), **_AXIS},
        lanes=lanes_except("axis"),
        summary="One output for each part of `x`. `sizes` is a list of sizes, or a count of equal parts.",
    ),
    _view(
        "slice",
        _fit_slice,
        _slice,
        _SPANS,
        lanes=lanes_except("axes"),
        picks=True,
        summary="Python's `start:end` on each axis in `axes`. The result may not be empty.",
    ),
    _moving(
        "pad",
        _fit_pad,
        _pad,
        _MARGINS,
        lanes=lanes_except("axes"),
        summary="`x`, padded with zeros. `before` and `after` have one count for each axis in `axes`.",
    ),
    _view(
        "transpose",
        _fit_transpose,
        lambda x, perm: x.transpose(perm),
        {"perm": Argument(wholes(), None, "the axes reversed")},
        lanes=lambda node: [Lane((axis,), place) for place, axis in enumerate(node.args["perm"])],
        summary="`x`, with its axes in the order `perm`.",
    ),
    _view(
        "reshape",
        _fit_reshape,
        lambda x, shape: x.reshape(-1, *shape[1:]) if shape else x.reshape(()),
        {"shape": Argument(wholes(-1))},
        lanes=lambda node: (
            [Lane((0,), 0)] if node.inputs[0].shape[:1] == node.args["shape"][:1] != () else []
        ),
        summary="`x` in a new shape, in which one size may be -1.",
    ),
    _view(
        "squeeze",
        _fit_squeeze,
        np.squeeze,
        {"axis": Argument(wholes(), None, "every axis of size 1")},
        lanes=remaining_lanes,
        summary="`x` without the given axes, which must be of size 1.",
    ),
    _moving(
        "expand",
        _fit_expand,
        lambda x, repeats: np.tile(x, repeats),
        {"repeats": Argument(wholes(1))},
        lanes=lambda node: [Lane((i,), i) for i, times in enumerate(node.args["repeats"]) if times == 1],
        views=lambda node: math.prod(node.args["repeats"]) == 1,
        summary="`x`, repeated along each axis, as `np.tile`.",
    ),
)
