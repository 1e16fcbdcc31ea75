"""Building the entries of a backend's table of operators."""

from __future__ import annotations

from typing import Any, Callable, Dict

from mlbench.worker.graph import Node
from mlbench.worker.runtime import Function

__all__ = ["Table", "by_name", "fixed", "joining", "with_argument"]

# See `Runtime.operators`.
Table = Dict[str, Callable[[Node], Function]]


def by_name(*entries: Function) -> dict[str, Function]:
    """The entries that are named after their operators."""
    return {entry.__name__: entry for entry in entries}


def fixed(**calls: Function) -> Table:
    """The entries of operators whose callable is the same for every node."""
    return dict.fromkeys(calls, lambda node: calls[node.op])


def with_argument(call: Function, argument: Any) -> Function:
    return lambda x: call(x, argument)


def joining(join: Function, node: Node) -> Function:
    """A `concat` or `stack`, from the framework's function of (tensors, axis)."""
    axis = node.args["axis"]
    return lambda *parts: join(parts, axis)
