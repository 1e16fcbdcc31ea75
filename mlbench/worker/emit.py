"""Turning a graph into one plain function, so that timing includes no graph interpreter."""

from __future__ import annotations

import itertools
import linecache
from typing import Any, Callable

from mlbench.worker.graph import Graph, Node

_serial = itertools.count()


def emit(graph: Graph, native: Callable[[Node], Callable[..., Any]]) -> Callable[..., Any]:
    """A function of the graph's inputs that returns its output, or a tuple if it has several."""
    calls = [native(node) for node in graph.nodes]
    first = graph.nodes[0]
    if len(calls) == 1 and (first.inputs, first.outputs) == (graph.inputs, graph.outputs):
        return calls[0]

    # Users' tensor names never enter the source.
    made = itertools.chain(graph.inputs, *(node.outputs for node in graph.nodes))
    variable = {tensor.name: f"t{index}" for index, tensor in enumerate(made)}
    last_use = {t.name: index for index, node in enumerate(graph.nodes) for t in node.inputs}
    kept = {tensor.name for tensor in (*graph.inputs, *graph.outputs)}

    def listed(tensors: Any) -> str:
        return ", ".join(variable[tensor.name] for tensor in tensors)

    lines = [f"def step({listed(graph.inputs)}):"]
    for index, node in enumerate(graph.nodes):
        lines.append(f"    {listed(node.outputs)} = call{index}({listed(node.inputs)})")
        # Hand-written code rebinds its names, which frees each intermediate once it has been used.
        spent = {variable[t.name] for t in node.inputs if last_use[t.name] == index and t.name not in kept}
        if spent:
            lines.append(f"    {' = '.join(sorted(spent))} = None")
    lines.append(f"    return {listed(graph.outputs)}")
    return define("step", lines, {f"call{index}": call for index, call in enumerate(calls)})


def define(name: str, lines: list[str], scope: dict[str, Any]) -> Callable[..., Any]:
    """Compile a function's source where tracebacks, and compilers that read source, can find it."""
    filename = f"<mlbench {name} {next(_serial)}>"
    source = [line + "\n" for line in lines]
    linecache.cache[filename] = (len(source), None, source, filename)
    scope = {"__name__": __name__, **scope}
    exec(compile("".join(source), filename, "exec"), scope)
    return scope[name]
