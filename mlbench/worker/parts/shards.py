"""The part `shards`: a graph in consecutive parts on several devices."""

from __future__ import annotations

import itertools
from typing import Any, Protocol, Sequence

import numpy as np

from mlbench.worker.emit import emit
from mlbench.worker.graph import Graph, Node, Tensor
from mlbench.worker.outcomes import Failure
from mlbench.worker.parts.placement import Placement
from mlbench.worker.program import Program, leaves
from mlbench.worker.runtime import Function, Runtime

__all__ = ["Schedule", "Shards", "ShardsPart", "names", "parts"]

SHARED_CORES = (
    "its shards are logical CPU devices, which share the same cores and memory, so the time says little "
    "about separate devices"
)


class Schedule:
    """Calls on named values, which become one straight-line function."""

    def __init__(self) -> None:
        self._nodes: list[Node] = []

    def add(self, call: Function, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        """`call` returns its one output, or a sequence of several."""
        self._nodes.append(Node("call", _named(inputs), _named(outputs), {"call": call}))

    def function(self, inputs: Sequence[str], outputs: Sequence[str]) -> Function:
        graph = Graph(_named(inputs), tuple(self._nodes), _named(outputs))
        return emit(graph, lambda node: node.args["call"])


def _named(names: Sequence[str]) -> tuple[Tensor, ...]:
    return tuple(Tensor(name, (), "") for name in names)


def names(tensors: Sequence[Tensor]) -> list[str]:
    return [tensor.name for tensor in tensors]


def parts(graph: Graph) -> list[Graph]:
    """Each shard's nodes as a graph, whose outputs are what later shards or the caller need."""
    groups = [tuple(nodes) for _, nodes in itertools.groupby(graph.nodes, lambda node: node.shard)]
    found, needed = [], set(graph.outputs)
    for nodes in reversed(groups):
        made = dict.fromkeys(tensor for node in nodes for tensor in node.outputs)
        taken = tuple(dict.fromkeys(t for node in nodes for t in node.inputs if t not in made))
        # A part with only integer outputs, which the loss ignores, must still run.
        found.append(Graph(taken, nodes, tuple(t for t in made if t in needed) or nodes[-1].outputs))
        needed.update(taken)
    return found[::-1]


class Shards(Placement):
    """A plugin subclasses it, and supplies the first four methods."""

    def find_devices(self, count: int) -> list[Any]:
        """`count` distinct devices, starting from the runtime's own. Raises Unavailable."""
        raise NotImplementedError

    def mover(self, device: Any) -> Function:
        """A function that brings a tensor to the device."""
        raise NotImplementedError

    def on(self, device: Any, part: Graph) -> Function:
        """A part as a function that computes on the device, where its inputs already are."""
        raise NotImplementedError

    def where(self, tensor: Any) -> str:
        """The device that holds a tensor, such as cpu:1 or cuda:0."""
        raise NotImplementedError

    def __init__(self, runtime: Runtime, graph: Graph) -> None:
        super().__init__(runtime, graph)
        self.parts = parts(graph)
        self.devices = self.find_devices(len(self.parts))
        self.calls = [self.on(device, part) for device, part in zip(self.devices, self.parts)]
        # The shard that makes each tensor, or for an input the first that takes it.
        self.homes: dict[str, int] = {}
        for shard, part in enumerate(self.parts):
            for tensor in (*part.inputs, *part.outputs):
                self.homes.setdefault(tensor.name, shard)

    def place(self, array: np.ndarray, tensor: Tensor) -> Any:
        return self.mover(self.devices[self.homes[tensor.name]])(super().place(array, tensor))

    def function(self, outputs: Sequence[Tensor] | None = None) -> Function:
        schedule = Schedule()
        for shard, (part, call) in enumerate(zip(self.parts, self.calls)):
            schedule.add(call, self.brought(schedule, shard), names(part.outputs))
        return schedule.function(names(self.graph.inputs), names(outputs or self.graph.outputs))

    def brought(self, schedule: Schedule, shard: int) -> list[str]:
        """Schedule the transfers that a part needs, and return the names of its inputs on its device."""
        found = []
        for name in names(self.parts[shard].inputs):
            found.append(name if self.homes[name] == shard else f"{name}@shard{shard}")
            if found[-1] != name:
                schedule.add(self.mover(self.devices[shard]), [name], found[-1:])
        return found

    def witness(self, function: Function) -> Function:
        """`function` compiled like the timed one, where compiling could affect device placement."""
        return function

    def describe(self, program: Program) -> None:
        results = self.witness(self.function([part.outputs[0] for part in self.parts]))(*self.inputs())
        devices = [self.where(result) for result in leaves(results)]
        if len(set(devices)) != self.runtime.settings.shards:
            raise Failure(f"shards={self.runtime.settings.shards}, but the parts ran on {', '.join(devices)}")
        program.settings["shards"] = len(devices)
        for shard, (part, device) in enumerate(zip(self.parts, devices)):
            first, last = (node.scope or node.op for node in (part.nodes[0], part.nodes[-1]))
            span = first if first == last else f"{first} to {last}"
            program.details[f"shard {shard}"] = f"{device}: {span}"
        if devices[0].startswith("cpu"):
            program.notes.append(SHARED_CORES)


class ShardsPart(Protocol):
    Shards: type[Shards]
