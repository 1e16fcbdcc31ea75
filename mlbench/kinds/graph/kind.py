"""Planning a graph that the user wrote out."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NotRequired, TypedDict, cast

from mlbench.core.plan import Definition
from mlbench.errors import Invalid, mapping, only_known, unknown
from mlbench.graphs import indices
from mlbench.graphs.builder import Builder
from mlbench.graphs.operators import operator
from mlbench.graphs.operators.arguments import one_spelling
from mlbench.kinds.shared.graph_kind import GraphKind
from mlbench.worker import Graph, Settings

EXAMPLE = "{op: relu, in: [x], out: y}"


# As a resolved definition's target holds it.
WrittenNode = TypedDict(
    "WrittenNode",
    {"op": str, "in": list[str], "out": list[str], "args": dict[str, Any], "shard": NotRequired[int]},
)


class WrittenGraph(GraphKind):
    key = "graph"
    help = "A list of operators over named tensors."

    def resolve(self, written: Definition, settings: Settings) -> Definition:
        if not isinstance(written.target, list | tuple) or not written.target:
            raise Invalid("graph", f"expected a list of nodes, such as [{EXAMPLE}], not {written.target!r}")
        if written.args:
            raise Invalid("args", "a graph takes no arguments of its own; put them in a node's args")
        nodes = []
        for number, node in enumerate(written.target):
            with _at(number):
                nodes.append(_read(node))
        inputs = indices.typed(written.inputs, [(node["op"], node["in"], node["out"]) for node in nodes])
        definition = written.model_copy(update={"target": nodes, "inputs": inputs})
        inputs = indices.bounded(inputs, self.outline(definition, settings))
        return definition.model_copy(update={"inputs": inputs})

    def graph(self, definition: Definition, settings: Settings, dtype: str) -> Graph:
        builder = Builder(dtype)
        for name, spec in definition.inputs.items():
            builder.input(name, spec.shape, spec.dtype)
        for number, node in enumerate(cast(list[WrittenNode], definition.target)):
            with _at(number), builder.scope(shard=node.get("shard")):
                for name in node["in"]:
                    if name not in builder.tensors:
                        problem = unknown("tensor", name, builder.tensors)
                        raise Invalid(
                            "in",
                            f"{problem} A node can take only the benchmark's inputs and the outputs of "
                            "earlier nodes.",
                        )
                builder.add(
                    node["op"], [builder.tensors[name] for name in node["in"]], node["args"], node["out"]
                )
        return builder.finish(view=settings.view)


@contextmanager
def _at(number: int) -> Iterator[None]:
    """Put the node's place before the key of what is wrong in it."""
    try:
        yield
    except Invalid as error:
        key = "in" if error.key == "inputs" else error.key
        raise type(error)(f"graph[{number}].{key}".rstrip("."), error.problem) from None


def _read(node: object) -> WrittenNode:
    if not isinstance(node, dict):
        raise Invalid("", f"expected a node, such as {EXAMPLE}, not {node!r}")
    only_known(node, WrittenNode.__annotations__)
    for key in ("op", "in", "out"):
        if key not in node:
            raise Invalid(key, f"is missing; a node looks like {EXAMPLE}")
    args = {} if node.get("args") is None else mapping(node["args"], "args")
    found: WrittenNode = {
        "op": operator(node["op"]).name,
        "in": _names(node, "in"),
        "out": _names(node, "out"),
        "args": one_spelling(args),
    }
    if node.get("shard") is not None:
        if type(node["shard"]) is not int or node["shard"] < 0:
            raise Invalid("shard", f"expected a whole number of 0 or more, not {node['shard']!r}")
        found["shard"] = node["shard"]
    return found


def _names(node: dict[str, Any], key: str) -> list[str]:
    names = list(node[key]) if isinstance(node[key], list | tuple) else [node[key]]
    if not all(isinstance(name, str) and name for name in names):
        raise Invalid(key, f"expected a tensor's name or a list of names, not {node[key]!r}")
    return names


KIND = WrittenGraph()
