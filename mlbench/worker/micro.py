"""What the plugins' `micro` modules share, so that `eager_overhead` gives every backend the same data."""

from __future__ import annotations

from typing import Any, Callable, Sequence, TypeVar

import numpy as np

from mlbench.worker import values

__all__ = ["NAMES", "Call", "dispatching", "empty", "matrices", "one_value", "runs", "vector"]

Call = Callable[[], Any]
Setup = TypeVar("Setup", bound=Callable[..., Call])

# The parameters of `empty`.
NAMES = tuple("abcdefgh")


def runs(compile: str) -> Callable[[Setup], Setup]:
    """Mark the `compile` of a set-up function's callable, where it is not its module's UNMARKED_RUNS."""

    def mark(setup: Setup) -> Setup:
        vars(setup)["runs"] = compile
        return setup

    return mark


def one_value(source: str, element: str) -> Any:
    """The value to create a tensor from: a `list` or an `array`."""
    array = np.full((1, 1), 3, element)
    return array.tolist() if source == "list" else array


def vector() -> np.ndarray:
    return values.draw(0, "vector", (2,), "float32")


def matrices(shape: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """A matrix and its transpose. The second is a copy, or NumPy would compute only half of the product."""
    matrix = values.draw(0, "matrix", shape, "float32")
    return matrix, matrix.T.copy()


def empty(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any, h: Any) -> None:
    pass


def dispatching(function: Callable[..., Any], zero: Callable[[], Any], keywords: bool) -> Call:
    """A call of something like `empty` on scalars that `zero` makes."""
    a, b, c, d, e, f, g, h = (zero() for _ in NAMES)
    if keywords:
        return lambda: function(a=a, b=b, c=c, d=d, e=e, f=f, g=g, h=h)
    return lambda: function(a, b, c, d, e, f, g, h)
