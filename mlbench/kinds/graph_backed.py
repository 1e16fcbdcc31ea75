"""What the kinds whose mathematics is a graph have in common."""

from collections.abc import Collection

import numpy as np

from mlbench.cases import Case, Definition
from mlbench.checking.verdict import Oracle
from mlbench.kinds.base import Kind, Trial, Work
from mlbench.worker import Backend, Graph, Job, Settings, layout
from mlbench.worker.graph import FLOATS
from mlbench.workloads import oracle, work
from mlbench.workloads.builder import MixedDtypes
from mlbench.workloads.operators import OPERATORS

# The values that these kinds apply, of the settings that they do not apply in full.
APPLIED = {"mode": ("infer", "grad"), "shards": (1,), "batches_per_step": (1,), "loop": ("step",)}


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

    def uses(self, definition: Definition, settings: Settings) -> Collection[str]:
        graph = self.outline(definition, settings)
        last = (node for node in graph.nodes if any(tensor in graph.outputs for tensor in node.outputs))
        matters = {"layout": layout.images(graph), "view": any(OPERATORS[n.op].views(n) for n in last)}
        return [key for key, value in matters.items() if value]

    def refusal(self, definition: Definition, settings: Settings, backend: Backend) -> str | None:
        for key, applied in APPLIED.items():
            if getattr(settings, key) not in applied:
                value, choices = getattr(settings, key), " or ".join(map(str, applied))
                return f"{definition.kind} benchmarks have no {key}={value}; use {key}={choices}"
        try:
            graph = self.graph(definition, settings, settings.dtype)
        except MixedDtypes as mixed:
            return f"with dtype={settings.dtype}, {mixed.problem}"
        if backend.operators is not None:
            lacking = sorted({node.op for node in graph.nodes}.difference(backend.operators))
            if lacking:
                return f"the {backend.name} backend has no operator {', '.join(lacking)}"
        if settings.mode == "grad" and not work.differentiated(graph):
            return "there is nothing to differentiate: no float input leads to a float output; use mode=infer"
        return None

    def work(self, definition: Definition, settings: Settings) -> Work:
        graph = self.outline(definition, settings)
        backward = settings.mode == "grad"
        viewed = settings.view and "view" in self.uses(definition, settings)
        return Work(
            flops=work.flops(graph, backward),
            # Whether a view moves anything is up to the framework.
            bytes=None if viewed else work.traffic(graph, backward),
            items=settings.batch_size or _leading_axis(graph),
            memory=work.memory(graph, backward),
        )

    def job(self, trial: Trial) -> Job:
        return trial.job(
            "graph", graph=self.graph(trial.case.definition, trial.settings, trial.settings.dtype)
        )

    def oracle(self, trial: Trial) -> Oracle | None:
        definition = trial.case.definition
        graph = self.graph(definition, trial.settings, trial.settings.dtype)
        arrays = {
            t.name: np.load(trial.arrays[t.name], mmap_mode="r", allow_pickle=False) for t in graph.inputs
        }
        return oracle.oracle(graph, arrays, trial.settings, definition.tolerance)

    def unchecked(self, case: Case) -> str:
        return "too large for the reference, and no other contender to compare with"


def _leading_axis(graph: Graph) -> int | None:
    tables = {node.inputs[0].name for node in graph.nodes if node.op == "embedding"}
    data = (t for t in graph.inputs if t.name not in tables and t.name not in graph.weights)
    return next((tensor.shape[0] for tensor in data if tensor.shape), None)
