"""What the kinds whose mathematics is a graph have in common."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from mlbench.checking.references.graph import GraphReference
from mlbench.checking.truth import Truth
from mlbench.core import backends
from mlbench.core.plan import Definition
from mlbench.core.workspace import Workspace
from mlbench.graphs import constants, losses, placement, rnn_impl, work
from mlbench.graphs.builder import MixedDtypes
from mlbench.graphs.operators import OPERATORS
from mlbench.kinds.base import ANY, Kind, Work
from mlbench.kinds.registry import kind_of
from mlbench.worker import FLOATS, Backend, Graph, Job, Settings, layout, trained, values
from mlbench.worker.optimizers import chosen_optimizer

WITH_LOSS = ("eval", "train")


class GraphKind(Kind):
    """A subclass supplies `resolve` and `graph`."""

    applied_settings = dict.fromkeys(
        (
            *("compile", "dtype", "layout", "view", "rnn_impl", "shards", "batches_per_step", "cache"),
            *("weights", "mode", "compile_options"),
        ),
        ANY,
    )

    def graph(self, definition: Definition, settings: Settings, dtype: str) -> Graph:
        """The graph of a resolved definition, with its floats in `dtype`."""
        raise NotImplementedError

    def outline(self, definition: Definition, settings: Settings) -> Graph:
        """The graph for planning. Where inputs with a fixed dtype rule out the settings', another is used."""
        try:
            return self.graph(definition, settings, settings.dtype)
        except MixedDtypes as mixed:
            for dtype in FLOATS:
                try:
                    return self.graph(definition, settings, dtype)
                except MixedDtypes:
                    continue
            raise mixed from None

    def complete(self, graph: Graph, settings: Settings) -> Graph:
        """The graph for the settings' mode. One that has no loss gets one, and its inputs are trained."""
        if settings.mode not in WITH_LOSS or not any(tensor.is_float for tensor in graph.outputs):
            return graph
        if settings.mode == "train":
            graph = replace(graph, weights=tuple(tensor.name for tensor in work.differentiated(graph)))
        return losses.appended(graph)

    def learning_rate(self, definition: Definition, settings: Settings) -> float | None:
        """The rate where the setting gives none. None is the optimizer's own."""
        return None

    def _running(self, definition: Definition, settings: Settings) -> Graph:
        return self.complete(self.graph(definition, settings, settings.dtype), settings)

    def _constants(self, definition: Definition, settings: Settings) -> tuple[str, ...]:
        if settings.weights != "constant":
            return ()
        return constants.weights(self.outline(definition, settings), settings.mode)

    def uses(self, definition: Definition, settings: Settings) -> Collection[str]:
        graph = self.outline(definition, settings)
        last = (node for node in graph.nodes if any(tensor in graph.outputs for tensor in node.outputs))
        matters = {"layout": layout.images(graph), "view": any(OPERATORS[n.op].views(n) for n in last)}
        matters |= {"optimizer": settings.mode == "train", "rnn_impl": rnn_impl.layers(graph)}
        matters |= {"weights": constants.weights(graph, settings.mode)}
        return [key for key, value in matters.items() if value]

    def clash(self, definition: Definition, rival: Definition, settings: Settings) -> str | None:
        if settings.mode == "train" and not isinstance(kind_of(rival), GraphKind):
            return (
                f"in mode=train it updates its inputs, but a `{rival.kind}` does not, so they do different "
                "work. Use mode=grad"
            )
        return None

    def refusal(self, definition: Definition, settings: Settings, backend: Backend) -> str | None:
        try:
            graph = self._running(definition, settings)
        except MixedDtypes as mixed:
            return f"with dtype={settings.dtype}, {mixed.problem}"
        dtypes = {tensor.dtype for node in graph.nodes for tensor in (*node.inputs, *node.outputs)}
        if settings.dtype not in (*dtypes, Settings.dtype):
            return (
                f"no input follows dtype={settings.dtype}: each has a dtype of its own. Leave `dtype` out "
                "of a float input, or use dtype=float32"
            )
        if lacking := lacking_operators(graph, backend):
            return lacking
        if settings.mode == "eval" and not any(tensor.is_float for tensor in graph.outputs):
            return "there is no float output to take a loss of; use mode=infer"
        sources = {"grad": work.differentiated, "train": trained}.get(settings.mode)
        if sources and not sources(graph):
            return "there is nothing to differentiate: no float input leads to a float output; use mode=infer"
        if settings.cache == "cold" and settings.batches_per_step > 1:
            return (
                "the batches of a step share their inputs, so those cannot be cold; use cache=warm or "
                "batches_per_step=1"
            )
        if settings.cache == "cold" and settings.weights == "constant":
            return (
                "cache=cold rotates through copies of the inputs, but constant weights cannot be rotated; "
                "use cache=warm or weights=inputs"
            )
        return placement.refusal(graph, settings.shards) or rnn_impl.refusal(graph, settings, backend)

    def work(self, definition: Definition, settings: Settings) -> Work:
        graph = self.outline(definition, settings)
        items = settings.batch_size or work.items(graph)
        graph = self.complete(graph, settings)
        if settings.mode == "train":
            return Work(
                flops=work.flops(graph, trained(graph)),
                bytes=work.training_traffic(graph, settings.optimizer),
                items=items,
                memory=work.memory(graph, backward=True) + work.state_bytes(graph, settings.optimizer),
            )
        backward = settings.mode == "grad"
        viewed = settings.view and "view" in self.uses(definition, settings)
        return Work(
            flops=work.flops(graph, work.differentiated(graph) if backward else ()),
            # With a view, the traffic depends on the framework.
            bytes=None if viewed else work.traffic(graph, backward),
            items=items,
            memory=work.memory(graph, backward),
        )

    def arrays(self, definition: Definition, settings: Settings) -> Iterator[tuple[str, np.ndarray]]:
        yield from super().arrays(definition, settings)
        if settings.mode in WITH_LOSS:
            for tensor in self._running(definition, settings).inputs[len(definition.inputs) :]:
                yield tensor.name, values.draw(settings.seed, tensor.name, tensor.shape, tensor.dtype)

    def data(self, definition: Definition, settings: Settings) -> Collection[str]:
        fixed = self._constants(definition, settings)
        return [name for name in definition.inputs if name not in fixed]

    def tries_harder_inputs(self, definition: Definition, settings: Settings) -> bool:
        """Scaling the inputs of a product or a copy only scales its outputs."""
        records = (OPERATORS[node.op] for node in self.outline(definition, settings).nodes)
        return not all(record.moves or record.multiplies for record in records)

    def job(self, definition: Definition, workspace: Workspace) -> Job:
        settings = workspace.settings
        graph = placement.placed(self._running(definition, settings), settings.shards)
        graph = rnn_impl.applied(graph, settings, backends.backend(settings.backend))
        graph = replace(graph, constants=self._constants(definition, settings))
        return workspace.job("graph", graph=graph, learning_rate=self.learning_rate(definition, settings))

    def truth(self, definition: Definition, settings: Settings) -> Truth:
        optimizer = chosen_optimizer(settings, self.learning_rate(definition, settings))
        return GraphReference(lambda: self._running(definition, settings), optimizer)


def lacking_operators(graph: Graph, backend: Backend) -> str | None:
    """The refusal of a backend that lacks some of the graph's operators."""
    if backend.operators is None:
        return None
    lacking = sorted({node.op for node in graph.nodes}.difference(backend.operators))
    return f"the {backend.name} backend has no operator {', '.join(lacking)}" if lacking else None
