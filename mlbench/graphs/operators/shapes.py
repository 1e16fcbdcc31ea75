"""Checking an operator's input shapes. Every function raises Invalid where they do not fit."""

from collections.abc import Sequence
from typing import Any

from mlbench.errors import Invalid

Shape = tuple[int, ...]
# The outputs' shapes, and those arguments whose final form depends on the inputs' shapes.
Fit = tuple[list[Shape], dict[str, Any]]


def same_shape(x: Shape, **_: Any) -> Fit:
    return [x], {}


def need(condition: bool, problem: str, key: str = "inputs") -> None:
    if not condition:
        raise Invalid(key, problem)


def need_rank(name: str, shape: Shape, least: int) -> None:
    need(len(shape) >= least, f"{name} has the shape {list(shape)}, but needs {least} or more axes")


def need_axes(name: str, shape: Shape, axes: str) -> None:
    """`axes` names them, such as "rows, width"."""
    rank = len(axes.split(","))
    count = {2: "two", 3: "three", 4: "four"}.get(rank, rank)
    need(len(shape) == rank, f"{name} has the shape {list(shape)}, but needs {count} axes: {axes}")


def need_shape(name: str, shape: Shape | None, wanted: Shape) -> None:
    need(shape in (None, wanted), f"{name} has the shape {list(shape or ())}, but needs {list(wanted)}")


def need_divisor(divisor: int, count: int, things: str, key: str) -> None:
    need(
        count % divisor == 0,
        f"{divisor} does not divide the {count} {things}; choose a number that does",
        key,
    )


def broadcast(x: Shape, y: Shape, what: str) -> Shape:
    rank = max(len(x), len(y))
    pairs = list(zip((1,) * (rank - len(x)) + x, (1,) * (rank - len(y)) + y, strict=True))
    need(
        all(a == b or 1 in (a, b) for a, b in pairs),
        f"{what} {list(x)} and {list(y)} do not broadcast; "
        "from the last axis backwards, the two sizes must be equal or one of them 1",
    )
    return tuple(map(max, pairs))


def one_axis(axis: int, rank: int, key: str = "axis") -> int:
    choice = f"; use {-rank} to {rank - 1}" if rank else ""
    need(-rank <= axis < rank, f"there is no axis {axis} in a tensor of {rank} axes{choice}", f"args.{key}")
    return axis % rank


def many_axes(axes: Sequence[int], rank: int, key: str = "axis") -> tuple[int, ...]:
    found = tuple(one_axis(axis, rank, key) for axis in axes)
    need(
        len(set(found)) == len(found), f"{list(axes)} names an axis twice; give each axis once", f"args.{key}"
    )
    return found
