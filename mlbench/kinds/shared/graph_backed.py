"""What the kinds whose mathematics is a graph have in common."""

from collections.abc import Collection, Iterator
from dataclasses import asdict, replace

import numpy as np

from mlbench import backends
from mlbench.cases import Case, Definition
from mlbench.checking import tolerances, training
from mlbench.checking.verdict import Evidence, Oracle, Verdict
from mlbench.kinds import kind
from mlbench.kinds.base import Entrant, Kind, Trial, Work
from mlbench.worker import Backend, Graph, Job, Settings, values
from mlbench.worker.graph import FLOATS
from mlbench.worker.graphs import layout
from mlbench.worker.kinds.graph import trained
from mlbench.worker.optimizers import OPTIMIZERS, Optimizer
from mlbench.workloads import losses, oracle, placement, rnn_impl, training_oracle, work
from mlbench.workloads.builder import MixedDtypes
from mlbench.workloads.operators import OPERATORS

WITH_LOSS = ("eval", "train")


class GraphBacked(Kind):
    """A subclass supplies `resolve` and `graph`."""

    def graph(self, definition: Definition, settings: Settings, dtype: str) -> Graph:
        """The graph of a resolved definition, with its floats in `dtype`."""
        raise NotImplementedError

    def outline(self, definition: Definition, settings: Settings) -> Graph:
        """The graph in the settings' dtype, or else in one that suits those that the definition fixes."""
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
        """What runs in the settings' mode. Lacking a loss and weights of its own, it trains its inputs."""
        if settings.mode not in WITH_LOSS or not any(tensor.is_float for tensor in graph.outputs):
            return graph
        if settings.mode == "train":
            graph = replace(graph, weights=tuple(tensor.name for tensor in work.differentiated(graph)))
        return losses.appended(graph)

    def optimizer(self, definition: Definition, settings: Settings) -> Optimizer:
        return OPTIMIZERS[settings.optimizer]

    def _running(self, definition: Definition, settings: Settings) -> Graph:
        return self.complete(self.graph(definition, settings, settings.dtype), settings)

    def uses(self, definition: Definition, settings: Settings) -> Collection[str]:
        graph = self.outline(definition, settings)
        last = (node for node in graph.nodes if any(tensor in graph.outputs for tensor in node.outputs))
        matters = {"layout": layout.images(graph), "view": any(OPERATORS[n.op].views(n) for n in last)}
        matters |= {"optimizer": settings.mode == "train", "rnn_impl": rnn_impl.layers(graph)}
        return [key for key, value in matters.items() if value]

    def clash(self, definition: Definition, rival: Definition, settings: Settings) -> str | None:
        if settings.mode == "train" and not isinstance(kind(rival.kind), GraphBacked):
            return f"in mode=train it updates its inputs, and a {rival.kind} does not. Use mode=grad"
        return None

    def refusal(self, definition: Definition, settings: Settings, backend: Backend) -> str | None:
        if settings.loop != "step":
            return f"{definition.kind} benchmarks have no loop={settings.loop}; use loop=step"
        try:
            graph = self._running(definition, settings)
        except MixedDtypes as mixed:
            return f"with dtype={settings.dtype}, {mixed.problem}"
        dtypes = {tensor.dtype for node in graph.nodes for tensor in (*node.inputs, *node.outputs)}
        if settings.dtype not in (*dtypes, Settings(backend.name).dtype):
            return f"no input follows dtype={settings.dtype}: each has a dtype of its own"
        if lacking := lacking_operators(graph, backend):
            return lacking
        if settings.mode == "eval" and not any(tensor.is_float for tensor in graph.outputs):
            return "there is no float output to take a loss of; use mode=infer"
        sources = {"grad": work.differentiated, "train": trained}.get(settings.mode)
        if sources and not sources(graph):
            return "there is nothing to differentiate: no float input leads to a float output; use mode=infer"
        if settings.cache == "cold" and settings.batches_per_step > 1:
            return "the batches of a step share their inputs; use cache=warm or batches_per_step=1"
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
            # Whether a view moves anything is up to the framework.
            bytes=None if viewed else work.traffic(graph, backward),
            items=items,
            memory=work.memory(graph, backward),
        )

    def arrays(self, definition: Definition, settings: Settings) -> Iterator[tuple[str, np.ndarray]]:
        yield from super().arrays(definition, settings)
        if settings.mode in WITH_LOSS:
            for tensor in self._running(definition, settings).inputs[len(definition.inputs) :]:
                yield tensor.name, values.draw(settings.seed, tensor.name, tensor.shape, tensor.dtype)

    def job(self, trial: Trial) -> Job:
        definition, settings = trial.case.definition, trial.settings
        graph = placement.placed(self._running(definition, settings), settings.shards)
        graph = rnn_impl.applied(graph, settings, backends.backend(settings.backend))
        payload = {"optimizer": asdict(self.optimizer(definition, settings))}
        return trial.job("graph", graph=graph, payload=payload if settings.mode == "train" else {})

    def has_reference(self, definition: Definition) -> bool:
        return True

    def oracle(self, trial: Trial) -> Oracle | None:
        definition, settings = trial.case.definition, trial.settings
        graph = self._running(definition, settings)
        arrays = {
            t.name: np.load(trial.arrays[t.name], mmap_mode="r", allow_pickle=False) for t in graph.inputs
        }
        if settings.mode == "train":
            optimizer = self.optimizer(definition, settings)
            return training_oracle.oracle(graph, arrays, settings, optimizer, definition.tolerance)
        return oracle.oracle(graph, arrays, settings, definition.tolerance)

    def agree(self, case: Entrant, found: Evidence, peer: Case, expected: Evidence) -> Verdict:
        if case.settings.mode != "train":
            return super().agree(case, found, peer, expected)
        optimizer = self.optimizer(case.definition, case.settings)
        dtypes = [tolerances.precision(each.settings) for each in (case, peer)]
        return training.agree(found, expected, optimizer, dtypes, case.definition.tolerance)

    def alone(self, case: Entrant, found: Evidence) -> Verdict:
        """For a contender with neither an oracle nor a peer. Its optimizer can be checked all the same."""
        graph = self._running(case.definition, case.settings)
        if case.settings.mode != "train":
            return oracle.unsound(graph, case.settings, found) or super().alone(case, found)
        if flawed := training_oracle.unsound(graph, found):
            return flawed
        optimizer, tolerance = self.optimizer(case.definition, case.settings), case.definition.tolerance
        verdict = training.follows(found, optimizer, tolerances.precision(case.settings), tolerance=tolerance)
        scope = f"{training.updates_scope(verdict)}; its gradients are {self.unchecked(case)}"
        return replace(verdict, scope=scope)

    def unchecked(self, case: Entrant) -> str:
        return "too large for the reference, and no other contender to compare with"


def lacking_operators(graph: Graph, backend: Backend) -> str | None:
    """The refusal of a backend that lacks some of the graph's operators."""
    if backend.operators is None:
        return None
    lacking = sorted({node.op for node in graph.nodes}.difference(backend.operators))
    return f"the {backend.name} backend has no operator {', '.join(lacking)}" if lacking else None
