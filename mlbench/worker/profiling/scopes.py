"""Naming a graph's nodes, and finding those names in a framework's profile."""

from __future__ import annotations

import re

from mlbench.worker.graph import Graph, Node
from mlbench.worker.profiling import events

TAG = re.compile(r"mlbench_scope_(\d+)_")
# The most scopes to name for one fused kernel. More would not fit on a line.
MOST_NAMED = 3


class Scopes:
    """Frameworks restrict and rewrite names, so scopes are passed as tags that none of them alters."""

    def __init__(self, graph: Graph | None) -> None:
        nodes = graph.nodes if graph else ()
        self._numbers = {node.outputs[0].name: number for number, node in enumerate(nodes)}
        self._tags: dict[str, str] = {}
        self._names: list[str] = []

    def name(self, node: Node) -> str:
        """A node's scope. Without one it is its operator and its place in the graph as written."""
        number = self._numbers.get(node.outputs[0].name)
        return node.scope or (f"{node.op} (layout)" if number is None else f"{node.op}#{number}")

    def tag(self, name: str) -> str:
        if name not in self._tags:
            self._tags[name] = f"mlbench_scope_{len(self._names)}_"
            self._names.append(name)
        return self._tags[name]

    def find(self, text: str, backward: bool = False) -> str | None:
        """The scope that the tags in `text` stand for. A compiler's kernel may have those of several."""
        names = [self._names[number] for number in sorted(set(map(int, TAG.findall(text))))]
        if len(names) > MOST_NAMED:
            names[1:] = [f"{len(names) - 1} more"]
        found = " + ".join(names) or None
        return events.backward(found) if backward else found

    def readable(self, text: str) -> str:
        return TAG.sub(lambda match: self._names[int(match[1])], text)
